"""One rank's part of a tensor that is spread over ranks, and how what is known of the parts is joined."""

from dataclasses import dataclass, field
from math import prod
from typing import Optional

from .statistics import Statistics

UNKNOWN_SHARD = "?"  # Marks a shard for which nothing says which other ranks hold the same one.


@dataclass
class Shard:
    shape: list[int]  # Of this rank's part.
    placements: list[str] = field(default_factory=list)  # As torch prints them, one for each axis of the mesh.
    mesh: list[int] = field(default_factory=list)  # The mesh's shape.
    axes: list[str] = field(default_factory=list)  # The names of the mesh's axes, if it has any.
    coordinate: list[int] = field(default_factory=list)  # This rank's place in the mesh.
    offset: Optional[list[int]] = None  # Where the part starts in the whole. None if it is not one block of it.

    @property
    def is_partial(self) -> bool:
        """Whether the ranks' values are still to be reduced, so that none of them is the tensor's."""
        return any("Partial" in placement for placement in self.placements)

    @property
    def layout(self) -> str:
        if not self.placements:
            return "placements not saved"
        sizes = [f"{name}={size}" for name, size in zip(self.axes, self.mesh)] or map(str, self.mesh)
        return f"placements=({', '.join(self.placements)}) mesh=({', '.join(sizes)})"

    @property
    def block(self) -> str:
        """The shard's position in the whole tensor, such as "[8:16, 0:4]"."""
        if self.offset is None or not self.shape:
            return f"of shape {tuple(self.shape)}"
        return f"[{', '.join(f'{start}:{start + size}' for start, size in zip(self.offset, self.shape))}]"

    @property
    def name(self) -> str:
        return f"this rank's {'unreduced values' if self.is_partial else 'shard'} {self.block}"


@dataclass
class Measured:
    """What one rank knows of one tensor."""

    name: str
    shape: list[int]  # Of the whole.
    statistics: Optional[Statistics]  # Of this rank's part.
    shard: Shard
    first_nan: Optional[list[int]] = None  # In the whole.
    first_inf: Optional[list[int]] = None
    is_trained: bool = False
    is_gradient: bool = False  # This is the gradient of the parameter called `name`.


def block_of(shape: list[int], cuts: list[tuple[int, int, int]]) -> tuple[list[int], list[int]]:
    """The offset and shape that are left after these cuts, as by `torch.chunk`.

    Each cut is an axis, the number of pieces, and which piece is kept.
    """
    offset, sizes = [0] * len(shape), list(shape)
    for axis, pieces, kept in cuts:
        piece = -(-sizes[axis] // pieces)
        start = min(kept * piece, sizes[axis])
        offset[axis] += start
        sizes[axis] = min(piece, sizes[axis] - start)
    return offset, sizes


def join(parts: list[Measured]) -> Optional[Statistics]:
    """Join the statistics of these ranks' shards. `seen` says how much of the whole they cover; replicas count once.

    None if that cannot be told: a part is unreduced, unread or at an unknown place, or replicas disagree.
    """
    blocks: dict[tuple[int, ...], Statistics] = {}
    for part in parts:
        shard, known = part.shard, part.statistics
        if shard.offset is None or shard.is_partial or known is None or part.shape != parts[0].shape:
            return None
        if known.seen and blocks.setdefault((*shard.offset, *shard.shape), known) != known:
            return None
    joined = Statistics(
        seen=sum(known.seen for known in blocks.values()),
        nan=sum(known.nan for known in blocks.values()),
        inf=sum(known.inf for known in blocks.values()),
        min=min((known.min for known in blocks.values() if known.min is not None), default=None),
        max=max((known.max for known in blocks.values() if known.max is not None), default=None),
    )
    return joined if joined.seen <= prod(parts[0].shape) else None
