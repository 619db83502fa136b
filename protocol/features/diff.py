"""What `raydbg diff` asks of a process, and what that answers. docs/protocol.md describes the exchange."""

from dataclasses import dataclass, field
from typing import Optional

from ...common.statistics import Statistics
from ..operations import Op

MOST_LEAVES = 50_000
MOST_BLOCKS = 4096  # For block sums, an element range of a tensor is cut into at most this many blocks.


@dataclass
class ElementRange:
    """Some of a tensor's elements, counted as if it were flat."""

    name: str
    start: int
    block: int  # How many elements go into one sum.


@dataclass
class Question:
    expression: str
    token: str  # A process keeps the listing behind its last summary under this.
    updates: Optional[int] = None  # Read the tensors right after the optimizer's step that takes them to this count.
    ranges: list[ElementRange] = field(default_factory=list)


@dataclass
class TrainingStep:
    """When a process has read its tensors."""

    place: str = ""
    step: str = ""  # Such as "step=41", from a variable of the job's.
    updates: int = 0  # How often the typical tensor had been changed in place.
    is_torn: bool = False  # The tensors were changing while they were read.
    was_too_late: bool = False  # The process had passed the step that was asked for, and so has read nothing.


@dataclass
class Summary:
    """Digests of one process's tensors. Ranks that agree give the same text, which the brokers fold."""

    training_step: TrainingStep
    whole: str  # A digest of all that is not sharded.
    # A digest of each set of tensors that are sharded alike, under their `shard`, "|" and a digest of their names.
    shards: dict[str, str] = field(default_factory=dict)


@dataclass
class Leaf:
    name: str
    kind: str  # A tensor's type and shape.
    digest: str = ""
    size: int = 0  # The number of elements. 0 if the leaf is no array.
    text: str = ""  # Its value, if that is one number or the like.
    shard: str = ""
    why_unread: str = ""


@dataclass
class Listing:
    leaves: list[Leaf]


@dataclass
class Sums:
    statistics: Statistics  # Of the whole tensor.
    sums: list[float]  # Of each block's finite elements. Where a block has several, each has a weight from 1 to 2.


@dataclass
class BlockSums:
    training_step: TrainingStep
    parts: list[Sums]  # One for each element range.


SUMMARY = Op("diff.summary", Question, Summary)
LISTING = Op("diff.listing", Question, Listing)
BLOCK_SUMS = Op("diff.block_sums", Question, BlockSums)
