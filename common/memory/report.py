"""One process's memory. All sizes are bytes."""

from dataclasses import dataclass, field
from typing import Optional

# Where a holder's bytes are, if not on a device such as "cuda:0".
HOST, OBJECT_STORE = "host", "object_store"
OTHER_VARIABLES = "(other variables)"  # The path of a row that is no one variable is in brackets.
# The kinds of limit.
CGROUP, SLURM, SLURM_REQUEST, RAY, NODE, ULIMIT = "cgroup", "slurm", "slurm_request", "ray", "node", "ulimit"


@dataclass
class Growth:
    per_second: float = 0.0
    is_steady: bool = False  # It rose in each third of the sample.
    is_below_peak: bool = False  # It has been higher before, so the rise may be part of a long swing.

    @property
    def steady_rate(self) -> float:
        return self.per_second if self.is_steady else 0.0


@dataclass
class Limit:
    kind: str
    bytes: int
    used: Optional[int]  # By all that share it. None if that is the sum of the processes that have this limit.
    name: str = ""  # Tells it from the others of its kind on one host.


@dataclass
class Device:
    name: str
    allocated: int  # To tensors.
    reserved: int  # By torch's allocator, which keeps freed blocks.
    peak: int  # The most that was allocated.
    fragmented: int  # Free, but inside blocks that are partly in use.
    total: int
    retries: int = 0  # How often the allocator had to give back its free blocks to find room.
    growth: Growth = field(default_factory=Growth)


@dataclass
class SharedMemory:
    """/dev/shm, which all of a host or a container shares."""

    bytes: int
    used: int
    growth: Growth = field(default_factory=Growth)
    files: str = ""  # A pattern for the largest family of this user's files there.
    file_count: int = 0
    file_bytes: int = 0
    are_files_new: bool = False  # Some were written during the sample.


@dataclass
class Holder:
    path: str  # An expression.
    bytes: int
    growth_per_second: float = 0.0
    place: str = HOST
    function: str = ""  # Whose variable the path starts with. Empty for a global or an actor.
    what: str = ""  # Such as "list of 1,200".
    thread: str = ""  # Of that function, unless it is the main one.
    is_estimate: bool = False
    is_partial: bool = False  # Some of it was not read, so it may be far larger.
    objects: int = 0
    graphs: int = 0  # Tensors that have an autograd graph.
    is_running_sum: bool = False  # A tensor whose graph is a long chain of additions.
    in_tracebacks: int = 0  # Bytes that only the frames of a traceback lead to.
    in_shared_memory: int = 0
    unwritten: int = 0  # Allocated beyond `bytes`, but never written, so that it takes no memory yet.
    room: Optional[int] = None  # How much more it can take, if it has a bound.


@dataclass
class Report:
    pss: int
    files: int = 0  # The part of `pss` that is libraries and mapped files, which the kernel can drop.
    age: float = 0.0  # Of the process, in seconds.
    growth: Growth = field(default_factory=Growth)
    copying: Growth = field(default_factory=Growth)  # Of the pages that a forked child shared with its parent.
    limits: list[Limit] = field(default_factory=list)
    shared_memory: Optional[SharedMemory] = None
    devices: list[Device] = field(default_factory=list)
    holders: Optional[list[Holder]] = None  # The largest first. None if the variables were not read.
    notes: list[str] = field(default_factory=list)  # What could not be seen.
