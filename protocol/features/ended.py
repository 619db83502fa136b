"""What the far end of a route knows of jobs that do not run: from Slurm, from their logs, and from launchers."""

from dataclasses import dataclass, field
from typing import Optional

from ..codec import Message, message
from ..ls_entry import Entry
from ..messages import Request

RECENT_DAYS = 3


@dataclass
class KilledProcess:
    entry: Entry  # Its job is the launcher's, which outside Slurm may not be its own.
    signal: int
    noted_at: float
    launcher_pid: int
    launched_at: float


@dataclass
class Step:
    id: str  # Such as "batch" or "0".
    state: str
    status: int = 0
    signal: int = 0
    peak_bytes: int = 0  # Of its largest task, as often as Slurm looked.
    peak_node: str = ""
    started_at: Optional[float] = None
    ended_at: Optional[float] = None


@dataclass
class LogFacts:
    """What Slurm itself has written to the job's log. None of the job's own text is taken from there."""

    file: str
    out_of_memory: list[str] = field(default_factory=list)  # The steps' ids. An empty one stands for the whole job.
    failed_node: str = ""
    killed_tasks: str = ""  # Such as "1,3". Only if that is the first that srun has reported.
    killed_on: str = ""
    signal: int = 0


@dataclass
class SlurmRecord:
    """One attempt at a job. One that was requeued has several."""

    id: str  # As squeue shows it: 4711, 4711_3, 4711_[4-9] or 4711+1.
    number: str
    name: str
    state: str
    submitted_at: float = 0.0
    started_at: Optional[float] = None  # While it is pending, when Slurm expects that.
    ended_at: Optional[float] = None
    time_limit: Optional[float] = None
    nodes: str = ""
    status: int = 0
    is_status_exact: bool = True  # sacct gives 9 for both 9 and 137.
    signal: int = 0
    reason: str = ""
    dependency: str = ""
    restarts: int = 0
    cancelled_by: str = ""
    folder: str = ""
    log_pattern: str = ""
    # The rest is there only if one job was asked for.
    steps: list[Step] = field(default_factory=list)
    log: Optional[LogFacts] = None
    down_nodes: dict[str, str] = field(default_factory=dict)  # Those that went down as it ended, with the reasons.


@message
class ListRecords(Request):
    job: str = ""  # One of Slurm's ids. Without one, the recent jobs.


@message
class Records(Message):
    slurm: list[SlurmRecord] = field(default_factory=list)  # Running jobs are among them.
    killed: list[KilledProcess] = field(default_factory=list)
    has_slurm: bool = False
    has_accounting: bool = False
    has_ray: bool = False  # One of its nodes is on this host.
    failure: str = ""  # Why squeue cannot say which jobs run.
    left_out: list[str] = field(default_factory=list)
