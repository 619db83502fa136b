"""What a snapshot's file holds, and how one crosses a pipe. docs/protocol.md describes the format."""

from dataclasses import dataclass, field
from typing import Any, Optional

from ...common import limits
from ...common.formats import format_duration
from ..codec import Message, message
from ..ls_entry import Entry, iso_time
from ..messages import Request
from ..operations import Op

FORMAT = 2
SUFFIX = ".snapshot"
HEADER, STATE, VALUES = "header.json", "state.json", "values.json"  # Members of the zip file, beside arrays' data.

# What a snapshot was saved for.
EXCEPTION, HANG, PAUSE, REQUEST = "exception", "hang", "pause", "request"
MEMORY, TIME_LIMIT = AT_A_LIMIT = "memory", "time_limit"
STILL, COLLECTIVE, RUNNING = "still", "collective", "running"  # What a process was doing at the time limit.

FILE_BYTES = 256 * limits.MIB
JSON_BYTES = 64 * limits.MIB
HEADER_BYTES = 64 * limits.KIB
DATA_BYTES = 64 * limits.MIB  # Of all its arrays.
QUOTA_FILES = 200  # Of the automatic snapshots in one folder.
KEPT_OF_A_KIND = 3  # Of one run, for one cause, on one line.
WILL_RESTART = "torchrun.will_restart"  # A label, of a rank that torchrun starts again if it fails.

# How an array's elements may be stored, in numpy's notation, and the `struct` format of each.
ELEMENTS = {
    "|b1": "?",
    "|i1": "b",
    "|u1": "B",
    "<i2": "h",
    "<u2": "H",
    "<i4": "i",
    "<u4": "I",
    "<i8": "q",
    "<u8": "Q",
    "<f2": "e",
    "<f4": "f",
    "<f8": "d",
    "<c8": "ff",
    "<c16": "dd",
}

# A value is JSON's null, true, false, a number or a string; or a list of one number, its place in values.json.
Value = Any
Node = dict[str, Any]  # An item of values.json.


@dataclass
class Header:
    format: int
    entry: Entry
    cause: str
    happened_at: float
    saved_at: float = 0.0
    run: str = ""  # The same in the processes of one run of a job, and perhaps in those of its next run.
    run_began_at: float = 0.0  # What happened before this was of an earlier run. 0 if `run` is never used again.
    summary: str = ""  # For one at a limit: which limit, how near, and why.
    slot: str = ""  # For one at a limit. Before a time limit it starts with STILL, COLLECTIVE or RUNNING.
    users_place: str = ""  # The innermost line of the user's own code, such as "load (train.py:40)".

    @property
    def is_failure(self) -> bool:
        return self.cause in (EXCEPTION, HANG, *AT_A_LIMIT) or (self.cause == PAUSE and self.entry.reason == "nan")

    @property
    def place(self) -> str:
        return self.users_place or f"{self.entry.function} ({self.entry.where})"

    @property
    def was_survivable(self) -> bool:
        """Whether it is of a child or a task, whose failure the job may have handled."""
        return self.run.endswith(":child")

    @property
    def restart(self) -> str:
        """The run's restart count, such as "restart 2". Empty in a job's first run."""
        labels = self.entry.labels
        counts = [labels.get("slurm.restart_count", ""), labels.get("torchrun.restart_count", "")]
        if self.format == 1 and self.run.count(":") >= 3:  # There `run` ends in the two counts.
            counts = self.run.split(":")[-2:]
        named = zip(("restart", "torchrun's restart"), counts)
        return ", ".join(f"{name} {count}" for name, count in named if count.isdecimal() and count.strip("0"))

    def ago(self, now: float) -> str:
        """The snapshot's age, such as "5h2m ago". It is bounded, since a file may give any time."""
        return f"{format_duration(min(max(0.0, now - self.happened_at), 1e10))} ago"


@dataclass
class Source:
    file: str
    text: str
    warning: str = ""


@dataclass
class Frame:
    file: str
    line: int
    function: str
    first_line: int = 0
    module: str = ""
    library: bool = False
    source: Optional[int] = None  # Its place in `State.sources`.
    variables: Optional[int] = None  # Its place in `State.scopes`. For a module's frame, the same as `globals`.
    globals: Optional[int] = None
    arguments: list[str] = field(default_factory=list)


@dataclass
class Scope:
    names: dict[str, Any]
    is_whole: bool = True


@dataclass
class Stack:
    """A thread's stack, or an exception's traceback. The oldest frame comes first."""

    name: str  # The thread's, or the exception's type.
    frames: list[Frame]
    message: str = ""
    scope: Optional[int] = None  # Where the exception itself is, as "exception".


@dataclass
class State:
    threads: list[Stack]  # The first is the one that the snapshot is about.
    exceptions: list[Stack] = field(default_factory=list)  # Causes come first, and the one that was raised last.
    scopes: list[Scope] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What was left out, or may mislead.
    facts: dict[str, str] = field(default_factory=dict)  # The command, the working folder, Python's version.
    packages: dict[str, str] = field(default_factory=dict)
    default_dtype: str = ""  # torch's, if the job had imported it.
    finding: str = ""  # What the NaN check has said.
    explanation: str = ""  # For an out-of-memory error or a near limit, the table of what held the memory.
    values: Optional[int] = None  # The index in `scopes` of the values that the prompt offers as `$name`.


@dataclass
class Listed:
    """One row of `raydbg snapshots`."""

    header: Header
    path: str
    bytes: int

    @property
    def entry(self) -> Entry:
        return self.header.entry

    def to_json(self) -> dict[str, Any]:
        ours = {"path": self.path, "bytes": self.bytes, "saved_at": iso_time(self.header.saved_at)}
        return {**self.entry.to_json(), **ours, "cause": self.header.cause}


@message
class ListSnapshots(Request):
    pass


@message
class Snapshots(Message):
    listed: list[Listed]
    unreadable: list[str] = field(default_factory=list)  # Why each other file is not listed.


@message
class FetchSnapshot(Request):
    """Answered by a Download with the size, Chunks, and a Download that is done."""

    path: str = ""


SAVE = Op("snapshots.save", int, str)  # Its argument is how many bytes of arrays it may hold, and its result the id.
# A snapshot that is only sent, compressed and in base64. The values along the words of its argument come first.
CAPTURE = Op("snapshots.capture", list[str], str)
CAPTURED_DATA_BYTES = 4 * limits.MIB
