"""The value of the `sample` call: what one process did over a few seconds.

These are plain facts, which the client judges. Numbers are rounded, so that like processes tend to give equal values.
"""

from dataclasses import dataclass, field
from typing import Optional

from ...collective import Collective
from ...operations import Op
from ...stacks import Frame, RayDemand


@dataclass(eq=False)  # So that it can be a cache's key.
class Place:
    frames: list[Frame]  # Oldest first.
    share: float  # The fraction of the samples that found the thread here.
    asleep: bool = False
    holds_gil: bool = False


@dataclass
class Loop:
    """The innermost loop around a thread's wait, as its source shows it."""

    has_exit: bool  # Its test, a `break` or a `return` can end it.
    only_looks: bool  # It does nothing but sleep, and see whether it may end.
    is_bare: bool = False  # It does not even assign what a call has given.
    condition: str = ""  # The test of a `while`.
    target: str = ""  # What it looks at, such as "the file /data/a, which does not exist".


@dataclass
class SampledThread:
    """A thread, or with `coroutines` some asyncio tasks that await at the same place."""

    name: str
    places: list[Place]  # The commonest first.
    paused: bool = False
    pool: str = ""  # The name of the ThreadPoolExecutor to which it belongs.
    coroutines: int = 0
    call: str = ""  # The method of a Ray actor that the oldest of those tasks serves, with its arguments.
    # What it did.
    ran: bool = True  # The kernel gave it a core at least once.
    busy: bool = False  # It computed for much of the time.
    moves_bytes: bool = False  # It read or wrote more than a heartbeat or a log would.
    has_left: bool = False  # By the end of the sample, it was no longer at its commonest place.
    changed: list[str] = field(default_factory=list)  # Some of its variables that have changed.
    # What it waits for.
    waits_on: str = ""  # What the kernel says of a thread that is asleep: io, lock, sleep or stopped.
    wait: str = ""  # `waits_on` in words, such as "reads the pipe /tmp/feed".
    is_short_sleep: bool = False  # It sleeps, and will wake within a minute.
    source: str = ""  # The user's line, if the thread was never seen anywhere else.
    rank_test: str = ""  # A test of the rank around that line or a caller's, such as "`if rank == 0` at job.py:9".
    handling: str = ""  # The exception that the user's code is handling, with where it was raised.
    loop: Optional[Loop] = None
    has_server: bool = False  # A frame of the user's has a server among its variables.
    wanted: str = ""  # The lock, queue, event or future, as the source names it.
    waits_for: list[int] = field(default_factory=list)  # By index: who holds that lock, or whose end it waits for.
    shared_with: list[int] = field(default_factory=list)  # By index: who else uses that object, and so may wake it.
    children: list[int] = field(default_factory=list)  # By pid: the processes whose end it waits for.
    peers: list[int] = field(default_factory=list)  # By pid: who has the other end of its pipe, or its file's lock.


@dataclass
class Program:
    """A descendant of the process, or a process that it waits for, as the kernel shows it. It may not be Python."""

    pid: int
    name: str
    parent: int  # 0 for a child of the sampled process.
    is_working: bool = False  # It computed, or moved bytes.
    waits_on: str = ""
    wait: str = ""
    peers: list[int] = field(default_factory=list)


@dataclass
class Death:
    who: str  # Such as "thread loader", or "child ffmpeg (pid 7)".
    how: str  # Such as "died of KeyError: 'x' at job.py:3 in load", or "was killed by SIGKILL".


@dataclass
class Sample:
    threads: list[SampledThread]
    from_inside: bool = True
    collectives: list[Collective] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    deaths: list[Death] = field(default_factory=list)
    has_busy_native_thread: bool = False  # A thread that runs no Python computed.
    has_openmp: bool = False
    looks: int = 15  # How often the threads were looked at.
    has_grown: bool = False  # Its memory rose steadily.
    is_recorder_off: bool = False  # It has made collectives, and torch's flight recorder has none of them.


SAMPLE = Op("stuck.sample", float, Sample)  # Its argument is for how many seconds.
RESOURCES = Op("stuck.resources", type(None), list[RayDemand])  # Of the Ray cluster that the process is in.
