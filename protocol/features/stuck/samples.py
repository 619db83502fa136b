"""The value of the `sample` call: what one process did over a few seconds.

It holds no ids, and its numbers are rounded, so that processes which wait at the same place give equal values.
"""

from dataclasses import dataclass, field
from typing import Optional

from ...stacks import Frame


@dataclass
class Place:
    frames: list[Frame]  # Oldest first.
    share: float  # Of the looks, those that found the thread here.
    asleep: bool = False
    holds_gil: bool = False


@dataclass
class SampledThread:
    name: str
    places: list[Place]  # The commonest first.
    paused: bool = False
    ran: bool = True  # The kernel gave it a core at least once.
    busy: bool = False  # It computed for much of the time.
    waits_on: str = ""  # What the kernel says of a thread that never ran: io, lock or sleep.
    wait: str = ""  # The same in words, such as "reads the pipe /tmp/feed".
    waits_for: Optional[int] = None  # The index of the thread that it waits for.
    wanted: str = ""  # The lock that that thread holds, as the source names it. Empty if it waits for its end.


@dataclass
class Collective:
    """Where a rank stands in one process group: its oldest unfinished collective, or else its last one."""

    group: str
    members: str  # Such as 0-3.
    number: int = 0  # They count from 1 in each group.
    op: str = ""
    inputs: str = ""  # Such as "Float[4, 8]".
    back_end: str = ""
    is_done: bool = True
    waited: float = 0.0
    usual_gap: float = 0.0  # A time between two collectives that this rank has seen again and again.
    has_moved: bool = False  # Others began or ended during the sample.


@dataclass
class Sample:
    threads: list[SampledThread]
    from_inside: bool = True
    collectives: list[Collective] = field(default_factory=list)
