"""Armed items: the breakpoints, logpoints and checks of a whole job. docs/protocol.md describes the exchange."""

from dataclasses import dataclass, field
from typing import Any, Optional

from ..common import formats, limits, locations
from ..common.errors import BadInput
from .codec import Message, message, to_json
from .messages import Request
from .operations import Op
from .selectors import Selector

# The states of an armed item in one process.
SET = "set"
WAITING = "waiting"  # The file is there, and has not been imported.
COMPILED = "compiled"  # Its code does not run as Python.
MISSING = "missing"  # No such file or function, so far.
AMBIGUOUS = "ambiguous"
NO_CODE = "no code"  # On that line, or any after it.
MUTED = "muted"
DONE = "done"  # It has had all its hits.
OFF = "off"  # An expression failed or was too slow, or nobody came to a stop.
STATES = (SET, DONE, MUTED, OFF, COMPILED, WAITING, AMBIGUOUS, NO_CODE, MISSING)  # The furthest along comes first.

EDITOR_MARKERS = "armed", "editors"  # In RAYDBG_HOME: the folder that tells new processes that an editor is attached.
ITEM_LABEL = "raydbg.breakpoint"  # In the entry of a pause at an armed item: that item's id.

# The kinds of what can be armed.
BREAKPOINT = "breakpoint"
LOGPOINT = "logpoint"
EDITOR = "editor"  # All the breakpoints and exception filters of one editor.
FROM_SETTING = "RAYDBG_BREAK"
NAN = "nan"  # The NaN check.
NAN_FROM_SETTING = "RAYDBG_NAN"
RELOAD = "reload"  # It is only listed. `raydbg reload --undo` takes it back.
PAUSE_REQUEST = "pause"
LOST_SESSION = "session"  # The breakpoints of a prompt whose client has lost its link.

FULL, FAST = "full", "fast"  # The levels of the NaN check.


@dataclass
class ArmedItem:
    id: str
    location: str
    jobs: list[str]  # The jobs' keys.
    on: str = "all"  # A selector.
    condition: str = ""
    message: Optional[str] = None  # If there is a message, the item is a logpoint.
    hits: int = 0  # For each process. 0 is no limit.
    age: float = 0.0  # Seconds since it was set.
    seconds_left: Optional[float] = None  # A logpoint has none, since it ends with its stream.
    lines_per_second: float = 1.0  # For each process.
    job_name: str = ""  # As `raydbg jobs` shows it.
    who: str = ""
    # Only for an editor's item: its `set...` requests, by their subjects. `location` then only sums them up.
    requests: Optional[dict[str, Any]] = None
    # An editor's item reaches jobs that start later. The broker notes the earlier Slurm jobs; None if it cannot.
    earlier_jobs: Optional[list[str]] = None
    project: list[str] = field(default_factory=list)  # Which later jobs are the editor's. See `projects.py`.
    awaited_job: str = ""  # A Slurm job that had not started when the item was set. `project` names it too.
    ends_with_client: bool = False  # For a breakpoint. A logpoint and an editor's item always do.
    nan: str = ""  # If a level is given, the item is the NaN check, and `location` only says what that looks at.

    @property
    def kind(self) -> str:
        if self.nan:
            return NAN
        if self.requests is not None:
            return EDITOR
        return BREAKPOINT if self.message is None else LOGPOINT

    @property
    def noun(self) -> str:
        return "NaN check" if self.nan else self.kind

    @property
    def needs_client(self) -> bool:
        """Whether the item ends with the stream on which it was set."""
        return self.ends_with_client or self.kind not in (BREAKPOINT, NAN)

    def check(self) -> None:
        """Raise BadInput for an invalid item. The client and the job check expressions: their Pythons may be newer."""
        Selector(self.on)
        if self.nan not in ("", FULL, FAST):
            raise BadInput("the NaN check has only the levels full and fast")
        if self.kind not in (EDITOR, NAN):
            locations.parse(self.location)
        if self.kind != EDITOR and len(to_json(self)) > limits.FRAME_BYTES // (limits.ARMED_ITEMS + 1):
            raise BadInput(f"the {self.kind} is too large; shorten its expressions, or name fewer jobs")
        if not (self.id.isascii() and self.id.isalnum() and len(self.id) <= 32):
            raise BadInput("a breakpoint's id is not a short word")
        if not self.needs_client and not 0 < (self.seconds_left or 0) <= limits.ARMED_SECONDS:
            days = limits.ARMED_SECONDS // 86400
            raise BadInput(f"a {self.noun} lasts more than 0s and at most {days}d; change --for")


def nan_check(item_id: str, level: str) -> ArmedItem:
    return ArmedItem(item_id, "every operation" if level == FULL else "modules and gradients", [], nan=level)


def parse_nan_level(text: str) -> str:
    """Parse the value of RAYDBG_NAN."""
    if (word := formats.unwrap(text).lower()) in (FULL, FAST):
        return word
    try:
        return FULL if formats.parse_switch(text) else ""
    except ValueError:
        raise BadInput(f"{text[:50]!r} is not a level of the check; write 1, fast or 0") from None


@dataclass
class Report:
    """What a process says of one of its armed items."""

    id: str
    state: str
    kind: str = BREAKPOINT
    location: str = ""  # As it was asked for.
    file: str = ""
    line: int = 0  # The line on which the item was set.
    text: str = ""  # Of that line.
    digest: str = ""  # Of the file's text, as it runs.
    detail: str = ""
    hits: int = 0


# The argument of each of these operations is a list of ids. An empty one means all that is armed in the process.
ARM = Op("arm", list[str], list[Report])  # These items are for the process, whatever their selectors say of it.
REPORT = Op("report", list[str], list[Report])
DISARM = Op("disarm", list[str], list[Report])  # Takes back what no broker holds, and reports on that.


@message
class ArmedList(Message):
    """All the items that are armed. Any other has ended."""

    items: list[ArmedItem]


@message
class SetItem(Request):
    item: Optional[ArmedItem] = None


@message
class ListItems(Request):
    pass


@message
class ClearItems(Request):
    ids: list[str] = field(default_factory=list)


@dataclass
class Line:
    text: str
    ago: float  # Seconds before it was sent.


@message
class Logged(Message):
    """One process's news of one logpoint."""

    id: str
    process: str
    lines: list[Line] = field(default_factory=list)
    dropped: int = 0
    state: str = ""  # DONE or OFF, with the last lines.
    detail: str = ""
    host: str = ""
    pid: int = 0
    rank: Optional[int] = None
