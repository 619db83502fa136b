"""The operations of `raydbg profile`. Their values are plain facts, which the client judges."""

from dataclasses import dataclass, field
from typing import Optional

from ..operations import Op

NO_STACK = -1


@dataclass
class RecordOptions:
    seconds: float
    timeline: list[str] = field(default_factory=list)  # The processes whose stacks are wanted in the order of time.
    torch: list[str] = field(default_factory=list)  # The processes that are to run torch's profiler too.
    with_idle_workers: bool = False  # Also record the Ray workers that get a task meanwhile.


@dataclass
class Location:
    function: str
    file: str
    line: int
    library: bool
    qualified_name: str = ""  # With its class, where Python knows that.
    source: str = ""  # Only of the user's lines at which a stack ends.


@dataclass
class StackTable:
    """Each stack once. Stack `i` is the stack `callers[i]`, and then the location `innermost[i]`."""

    # Each is a `Location` as JSON. Most nodes send the same ones, which then need to be parsed only once.
    locations: list[str] = field(default_factory=list)
    callers: list[int] = field(default_factory=list)
    innermost: list[int] = field(default_factory=list)


@dataclass
class Usage:
    """How a thread's time was spent, by the kernel's account. All figures are seconds."""

    seconds: float = 0.0
    running: float = 0.0
    queued: float = 0.0  # It was ready to run, and had no core.
    # The rest of the time it was asleep. These say on what, if the thread was polled.
    gil: float = 0.0
    openmp: float = 0.0  # For its own helper threads.
    lock: float = 0.0
    sleep: float = 0.0
    io: float = 0.0
    unknown: float = 0.0


@dataclass
class ThreadRecording:
    name: str
    is_main: bool
    stacks: list[int]
    seconds: list[float]  # In each of those stacks.
    starts: list[float] = field(default_factory=list)  # For a timeline: when each began, after the recording did.
    usage: Optional[Usage] = None
    ident: int = 0  # The same for one thread in all recordings.
    task: int = 0  # The kernel's number for it, if that is known.


@dataclass
class Cores:
    """What a process may use of its node's cores, and what it asks of them."""

    allowed: str = ""  # Such as 0-7.
    wanted: float = 0.0  # How many of its threads ran or were ready to, on average.
    busy_threads: int = 0
    quota: float = 0.0  # In cores, of the cgroup that throttled it most. 0 for none.
    throttled: float = 0.0  # The share of that cgroup's periods in which the quota ran out.


@dataclass
class Operators:
    """The events of torch's profiler, as columns. Times are microseconds."""

    began: float = 0.0  # By the node's clock.
    seconds: float = 0.0
    names: list[str] = field(default_factory=list)
    tracks: list[str] = field(default_factory=list)  # Threads, and a GPU's streams.
    name_of: list[int] = field(default_factory=list)
    track_of: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    durations: list[int] = field(default_factory=list)
    ended_early: str = ""  # Why.


@dataclass
class Recording:
    process: str
    pid: int
    began: float  # By the node's clock.
    seconds: float
    looks: float
    threads: list[ThreadRecording]
    from_inside: bool = False
    cores: Cores = field(default_factory=Cores)
    collecting: Optional[float] = None  # Seconds in garbage collection. None if that could not be seen.
    sees_gil: bool = False  # Waits for the GIL could be told from those for other locks.
    was_paused: bool = False
    uses_gpu: bool = False
    has_process_group: bool = False
    operators: Optional[Operators] = None
    why_no_operators: str = ""
    # Of a process that was not asked for, since it began or got work after the processes were listed.
    name: str = ""
    parent: str = ""  # Empty for a Ray worker.


@dataclass
class Recordings:
    """A node's answer for all its processes, or a process's for itself."""

    table: StackTable
    processes: list[Recording]


@dataclass
class TorchOptions:
    seconds: float
    most_events: int


RECORD = Op("profile.record", RecordOptions, Recordings)
TORCH = Op("profile.torch", TorchOptions, Operators)
