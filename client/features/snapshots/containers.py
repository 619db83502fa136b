"""Stand-ins for containers and strings that cannot be rebuilt as Python's own types, mostly as they were cut."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import operator
import reprlib
from collections.abc import Iterator
from typing import Any

from .nodes import NO_ROOM, Node
from .stand_ins import SAVED_HINT, NotSaved, StandIn, brief, is_a, refusals

_REPR_CHARS, _MOST_SHOWN = 2000, 20
_SAME_IN_COLLECTIONS = ("__len__", "__contains__", "get")  # For a key that is there, they do what dict's do.
_SIMPLE = (str, int, float, bool, bytes, type(None))


class SavedSet(set):  # type: ignore[type-arg]
    """A whole set that goes through its items in the job's order, which depends on that process's hashes."""

    order: list[Any]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return set

    def __iter__(self) -> Iterator[Any]:
        is_unchanged = set.__eq__(self, set(self.order))
        return iter(self.order) if is_unchanged else set.__iter__(self)

    def __repr__(self) -> str:
        return f"{{{repr(list(self))[1:-1]}}}" if self else "set()"

    def pop(self) -> Any:
        for item in self:
            self.remove(item)
            self.order = self.order[1:]
            return item
        return set.pop(self)


class SavedFrozenSet(frozenset):  # type: ignore[type-arg]
    order: list[Any]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return frozenset

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)

    def __repr__(self) -> str:
        return f"frozenset({{{repr(self.order)[1:-1]}}})"


class SavedItems(StandIn):
    """A stand-in for a container that was cut, or whose keys compare by the job's code. Its length is the true one."""

    _saved_base: Any  # The built-in type that the container is, or derives from.
    _saved_head: Any = ()
    _saved_tail: Any = ()

    @property
    def _saved_is_all(self) -> bool:
        return len(self._saved_head) == self._saved_node.length

    def _saved_check(self, name: str) -> None:
        """Refuses unless the job's class has left this method as it is."""
        kinds = self._saved_class(), self._saved_base
        own, usual = (inspect.getattr_static(kind, name, None) for kind in kinds)
        if own is not usual and not (self._saved_node.type.startswith("collections.") and name in _SAME_IN_COLLECTIONS):
            raise NotSaved(f"that needs {self._saved_node.name}.{name}, which is the job's code; {SAVED_HINT}")

    def _saved_lack(self) -> str:
        node, head, tail = self._saved_node, len(self._saved_head), len(self._saved_tail)
        units = {"str": "characters", "bytes": "bytes", "bytearray": "bytes"}.get(node.kind, "items")
        whole = f"this {node.name}'s {node.length:,} {units}"
        if self._saved_is_all:
            return f"that needs more of this {node.name}, or of what is in it, than its data; {SAVED_HINT}"
        if not head:
            return f"none of {whole} was saved: {node.why or NO_ROOM}"
        part = f"{head:,}" if node.kind in ("dict", "set", "frozenset") else f"the first {head:,}"
        last = f" and the last {tail:,}" if tail else ""
        return f"only {part}{last} of {whole} were saved; the rest was cut"

    def _saved_data(self) -> Any:
        return self._saved_head

    def _saved_pairs(self) -> Iterator[tuple[Any, Any]]:
        """The items that were saved, each with its key or its index."""
        yield from enumerate(self._saved_head)
        yield from enumerate(self._saved_tail, self._saved_node.length - len(self._saved_tail))

    def _saved_shown(self) -> str:
        return brief(self._saved_head, _REPR_CHARS)

    @reprlib.recursive_repr()
    def _saved_description(self) -> str:
        if self._saved_is_all:
            return f"<{self._saved_node.name} of {self._saved_shown()}>"
        return f"{self._saved_shown()} <{self._saved_lack()}>" if self._saved_head else f"<{self._saved_lack()}>"

    def __len__(self) -> int:
        self._saved_check("__len__")
        return self._saved_node.length

    def __bool__(self) -> bool:
        self._saved_check("__bool__")
        return len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        self._saved_check("__iter__")
        yield from self._saved_head
        if not self._saved_is_all:
            self._saved_refuse()

    def __contains__(self, item: Any) -> bool:
        self._saved_check("__contains__")
        if self._saved_node.text is not None:
            return item in self._saved_head or self._saved_refuse()
        if self._saved_node.kind in ("set", "frozenset", "dict"):
            return _index_of_key(item, self._saved_head) is not None or self._saved_refuse()
        is_in_head = item in self._saved_head
        if is_in_head or self._saved_is_all:
            return is_in_head
        return (type(item) in _SIMPLE and item in self._saved_tail) or self._saved_refuse()


def _index_of_key(wanted: Any, keys: list[Any]) -> int | None:
    """The index of the key that the job would surely find for `wanted`, or None."""
    for index, key in enumerate(keys):
        with refusals(), contextlib.suppress(NotSaved):
            if key is wanted or (is_a(wanted, (*_SIMPLE, tuple)) and hash(key) == hash(wanted) and key == wanted):
                return index
    return None


class SavedSequence(SavedItems):
    def __getitem__(self, key: Any) -> Any:
        self._saved_check("__getitem__")
        head, tail, indexes = self._saved_head, self._saved_tail, range(self._saved_node.length)
        if hasattr(type(key), "__index__"):
            if not -len(indexes) <= operator.index(key) < len(indexes):
                return self._saved_base()[len(indexes)]  # This raises the type's own IndexError.
            if (index := indexes[key]) < len(head):
                return head[index]
            return tail[index - len(indexes)] if index >= len(indexes) - len(tail) else self._saved_refuse()
        if type(key) is not slice or self._saved_node.kind == "deque":
            self._saved_refuse()
        items = [self[index] for index in indexes[key]]
        return "".join(items) if self._saved_base is str else self._saved_base(items)


class SavedMapping(SavedItems):
    """A stand-in for a mapping. `_saved_head` has its keys, and `_saved_items` its values."""

    _saved_items: list[Any]

    def _saved_pairs(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._saved_head, self._saved_items)

    def _saved_data(self) -> Any:
        return list(self._saved_pairs())

    def _saved_shown(self) -> str:
        shown = itertools.islice(self._saved_pairs(), _MOST_SHOWN)
        pairs = [f"{brief(key, 200)}: {brief(value, 200)}" for key, value in shown]
        if len(self._saved_head) > _MOST_SHOWN:
            pairs.append("...")
        return f"{{{', '.join(pairs)}}}"

    def _saved_find(self, key: object) -> Any:
        index = _index_of_key(key, self._saved_head)
        return self._saved_refuse() if index is None else self._saved_items[index]

    def _saved_view(self, method: str, items: Any) -> SavedItems:
        self._saved_check(method)
        node = Node("view", f"dict_{method}", why=self._saved_node.why, length=self._saved_node.length)
        view = SavedView(node, self._saved_values)
        view._saved_head = list(items)
        return view

    def __getitem__(self, key: object) -> Any:
        self._saved_check("__getitem__")
        return self._saved_find(key)

    def get(self, key: object, default: object = None) -> Any:
        self._saved_check("get")
        return self._saved_find(key)

    def keys(self) -> SavedItems:
        return self._saved_view("keys", self._saved_head)

    def values(self) -> SavedItems:
        return self._saved_view("values", self._saved_items)

    def items(self) -> SavedItems:
        return self._saved_view("items", self._saved_pairs())


class SavedView(SavedItems):
    """The keys, values or items of a mapping."""

    def _saved_check(self, name: str) -> None:
        if name == "__contains__":
            self._saved_refuse()

    def _saved_class(self) -> Any:
        self._saved_refuse()
