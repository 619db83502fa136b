"""The core's messages. `armed.py`, `node_agent.py` and `features/` add their own."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Optional

from ..common import limits
from ..common.errors import ErrorCode
from ..common.shards import Measured
from .codec import Message, message
from .ls_entry import Entry
from .version import PROTOCOL_VERSION

SUBPROTOCOL = f"raydbg.v{PROTOCOL_VERSION}"


@message
class Fault(Message):
    code: ErrorCode
    text: str = ""


# On stream 0.


@message
class Hello(Message):
    key: str = ""
    who: str = ""
    version: str = ""


@message
class Welcome(Message):
    broker: str
    host: str = ""
    version: str = ""
    chain: list[str] = field(default_factory=list)
    uplink_problem: str = ""
    seen_as: str = ""  # The dialler's host and port, as the broker sees them.
    seconds_left: dict[str, float] = field(default_factory=dict)  # Until Slurm ends a job, by the job's id.
    paused_ago: dict[str, float] = field(default_factory=dict)  # Seconds since a job last had a pause, by its key.
    has_armed_items: bool = False  # If so, a process is sent the armed items next.


@message
class Goodbye(Message):
    text: str = ""


@message
class Announce(Message):
    entries: list[Entry]
    now: float
    new: bool = False  # Asks for an Admission.


@message
class Withdraw(Message):
    ids: list[str]


@message
class Admission(Message):
    id: str
    outcome: str  # listed, capped, muted or taken


class SkipReason(str, Enum):
    """Why a thread has passed a breakpoint without stopping. Users see the values."""

    MUTED = "muted"
    CAPPED = "capped"  # RAYDBG_MAX_PAUSES threads were paused there already.
    TIMED_OUT = "timed out"  # Nobody came to an earlier stop there.
    RANK = "rank"  # RAYDBG_RANKS leaves this rank out.

    def __str__(self) -> str:
        return self.value


@dataclass
class Skip:
    job: str
    file: str
    line: int
    why: SkipReason
    hits: int = 0
    ended: bool = False  # A job-wide mute that is still in force, though no process of its job is in sight.


@message
class Skips(Message):
    skips: list[Skip]


@message
class Rule(Message):
    job: str
    file: str
    line: int
    muted: bool = True


@message
class Rekey(Message):
    token: str


# Requests, each of which opens a stream, and their answers.


@message
class Request(Message):
    broker: str = ""  # On a pipe: which of the far end's brokers is meant.


@message
class Scan(Request):
    pass


@dataclass
class Problem:
    hop: str
    text: str
    code: ErrorCode = ErrorCode.UNREACHABLE


@message
class Brokers(Message):
    brokers: list[Welcome]
    problems: list[Problem]


@message
class List(Request):
    selector: str = "all"
    running: bool = False
    follow: bool = False


@message
class Listing(Message):
    now: float
    entries: list[Entry] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    complete: bool = False
    skips: list[Skip] = field(default_factory=list)


@message
class Call(Request):
    """A request to run an operation, made by `Op.call`. Brokers pass its argument on unread."""

    op: str = ""
    argument: str = "null"  # As JSON.
    selector: str = "all"
    ids: Optional[list[str]] = None  # Stands in for the selector.
    running: bool = False
    deadline: float = 10.0
    brief: bool = False  # Name only a few ids of each group.
    who: str = ""
    by_process: bool = False  # Ask each process once. The ids, here and in the answer, are those of processes.
    together: dict[str, str] = field(default_factory=dict)  # For `eval`, by job: the ranks that get the expression.


@dataclass
class JobShare:
    """One job's part of a group."""

    key: str
    known_as: list[str]
    count: int
    ranks: str
    first_id: str


@dataclass
class Group:
    """The entries that gave one answer."""

    value: Optional[str] = None
    error: Optional[str] = None
    count: int = 0
    ids: list[str] = field(default_factory=list)
    ranks: str = ""
    jobs: list[JobShare] = field(default_factory=list)  # Only brokers fill it in.
    code: Optional[ErrorCode] = None  # The kind of its error.
    name: str = ""  # If it is one running process: its program and pid, which users know better than its id.
    cut: bool = False  # The value is only the start of the answer. The client fills it in.


@message
class Answers(Message):
    groups: list[Group]


@message
class SetRule(Request):
    rule: Optional[Rule] = None


@message
class Control(Request):
    action: str = ""  # stop or rekey


@message
class Attach(Request):
    id: str = ""
    mode: str = "terminal"  # terminal, observe or editor
    who: str = ""
    client: str = ""
    steal: bool = False
    seen: int = 0
    echo: bool = True  # Copy to the prompt what the job prints during a step.
    interactive: bool = False  # A person reads this: show context, and replay earlier output.
    whole_process: bool = False  # An editor takes the process's other pauses too.
    unattended: bool = False  # The commands come from a pipe, so the time-out runs between them.
    stops_at_error: bool = False  # A command that fails drops the rest of its line, after `;;`.
    max_chars: int = limits.OUTPUT_CHARS  # Of one command's output.
    editor: str = ""  # The id of the editor's armed item. Its sessions in one process share their breakpoints.


# In a session.


@message
class Attached(Message):
    entry: Entry
    accepted: Optional[int] = None  # None: the pause does not know this client, or no longer does.


@message
class Command(Message):
    seq: int
    line: Optional[str]  # None is end of file, for a nested prompt.
    together: str = ""  # The ranks of this job that get the same line.


@message
class Complete(Message):
    seq: int
    text: str


@message
class Completions(Message):
    seq: int
    start: int
    matches: list[str]


@message
class Interrupt(Message):
    pass


@message
class Detach(Message):
    pass


@message
class Output(Message):
    text: str
    style: str = "plain"  # plain, source, context, stack, traceback, error, warning, note, cut, command, link or label
    serial: int = 0


@message
class Prompt(Message):
    text: str
    kind: str = "command"  # command, python or text
    after: int = 0  # The last command that this client sent and that is now done.


@message
class Stopped(Message):
    entry: Entry


@message
class Running(Message):
    stepping: bool = False


@message
class Follow(Message):
    """The next stop is in another process: the entry that this selector will match."""

    selector: str


@message
class Download(Message):
    format: str  # npy or pickle
    size: Optional[int] = None
    done: bool = False
    part: str = ""  # Which part of the value it is, unless it is the whole.


@message
class Measurements(Message):
    """What `info` has found of sharded tensors, so that a group's prompt can join it with that of other ranks."""

    module: str  # The name of the module's class. Empty for one tensor, or a container of them.
    tensors: list[Measured]


@message
class Ended(Message):
    reason: str  # finished, quit or detached
    text: str = ""


@message
class Dap(Message):
    body: dict[str, Any]
