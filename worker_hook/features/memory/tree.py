"""The result of a walk: the values that have a path, each with all that is counted under it."""

from __future__ import annotations

from collections import Counter

# What is counted beside the bytes in each place.
OBJECTS, GRAPHS, RUNNING_SUMS, ESTIMATES = "objects", "graphs", "running sums", "estimates"
IN_TRACEBACKS, IN_SHARED_MEMORY, IN_PARAMETERS, UNWRITTEN = "tracebacks", "shared", "parameters", "unwritten"
UNREAD = "unread"  # Objects whose contents the walk did not get to.
NO_PLACES = (
    OBJECTS,
    GRAPHS,
    RUNNING_SUMS,
    ESTIMATES,
    IN_TRACEBACKS,
    IN_SHARED_MEMORY,
    IN_PARAMETERS,
    UNWRITTEN,
    UNREAD,
)


class Named:
    """A value that an expression leads to. It does not refer to its parent, so a tree is freed with no collection."""

    __slots__ = (
        "capacity",
        "children",
        "counts",
        "function",
        "identity",
        "is_member",
        "kind",
        "least_share",
        "length",
        "path",
        "thread",
    )

    def __init__(self, path: str, function: str, kind: str = "", thread: str = "") -> None:
        self.path, self.function, self.kind, self.thread = path, function, kind, thread
        self.children: list[Named] = []
        self.counts: Counter[str] = Counter()
        self.identity = 0  # The value's id.
        self.length: int | None = None
        self.capacity: int | None = None
        self.least_share = 0.0  # A child with less of its bytes is not worth a row of its own.
        self.is_member = False  # It is a module's parameter, buffer or module.

    def add(self, name: str, amount: float) -> None:
        self.counts[name] += round(amount)

    def add_up(self, least_bytes: int) -> None:
        """Add each child's counts to this one's, and forget the children that are small."""
        for child in self.children:
            child.add_up(least_bytes)
            self.counts.update(child.counts)
        self.children = [child for child in self.children if child.total >= least_bytes]

    @property
    def total(self) -> int:
        return self.counts[UNWRITTEN] + sum(size for name, size in self.counts.items() if name not in NO_PLACES)

    def child_like(self, other: Named) -> Named:
        """The child that is `other` in this walk, or an empty one.

        A value that several functions have is named after whichever was nearest just then, so its id counts too.
        """
        name = other.path, other.function, other.thread
        same = [child for child in self.children if (child.path, child.function, child.thread) == name]
        same += [child for child in self.children if child.identity == other.identity != 0]
        return same[0] if same else Named(other.path, other.function)
