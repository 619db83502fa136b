"""The value of the `sample` call: what one process did over a few seconds.

It holds no ids, and its numbers are rounded, so that processes which wait at the same place give equal values.
"""

from dataclasses import dataclass, field
from typing import Optional

from ...collective import Collective
from ...operations import Op
from ...stacks import Frame, RayDemand


@dataclass
class Place:
    frames: list[Frame]  # Oldest first.
    share: float  # The fraction of the samples that found the thread here.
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
    wait: str = ""  # `waits_on` in words, such as "reads the pipe /tmp/feed".
    waits_for: Optional[int] = None  # The index of the thread that it waits for.
    wanted: str = ""  # The lock that that thread holds, as the source names it. Empty if it waits for its end.


@dataclass
class Sample:
    threads: list[SampledThread]
    from_inside: bool = True
    collectives: list[Collective] = field(default_factory=list)


SAMPLE = Op("stuck.sample", float, Sample)  # Its argument is for how many seconds.
RESOURCES = Op("stuck.resources", type(None), list[RayDemand])  # Of the Ray cluster that the process is in.
