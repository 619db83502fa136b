"""Errors that a user sees. Each text says what happened, then what to do."""

from __future__ import annotations

from enum import Enum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CUT_SHORT = "no answer before the deadline, so it was interrupted, and its work is unfinished; give a longer --deadline"


class ErrorCode(str, Enum):
    """What kind of failure it is. Code branches on this, and never on an error's text."""

    FAILED = "failed"  # No other code fits.
    BAD_INPUT = "bad_input"
    UNREACHABLE = "unreachable"
    NO_BROKER = "no_broker"  # No broker is running, or a process has reached none.
    NO_MATCH = "no_match"  # Nothing matches the selector.
    NO_ANSWER = "no_answer"  # The process is there, and has not answered in time.
    AMBIGUOUS = "ambiguous"  # The selector matches several pauses or jobs, and the command takes one.
    COMMAND_FAILED = "command_failed"  # A command of a script.
    TIMEOUT = "timeout"  # The user's --timeout has run out.
    NOT_YET = "not_yet"  # The thread has been asked to pause, and runs only a library's code so far.
    ENDED = "ended"  # The process, or the broker, has ended.
    # The codes below close a stream.
    GONE = "gone"  # No such entry.
    HELD = "held"  # Someone else is attached.
    STOLEN = "stolen"  # Someone else took the session over.
    CLEARED = "cleared"  # The stream's logpoint, or its editor's breakpoints, were cleared for good.
    WORKER_LOST = "worker_lost"  # The process closed its link, most likely by ending.
    LINK_LOST = "link_lost"  # A link on the way broke. The pause may well be there still.
    REFUSED = "refused"


class RaydbgError(Exception):
    """The request failed, or nothing matched."""

    exit_status = 1
    code = ErrorCode.FAILED

    def __init__(self, text: str = "", code: ErrorCode | None = None, details: dict[str, Any] | None = None) -> None:
        """`details` are what `--json` adds to the text and the code."""
        super().__init__(text)
        self.details = details or {}
        if code is not None:
            self.code = code


class BadInput(RaydbgError, ValueError):
    """Something that the user typed cannot be understood."""

    exit_status = 2
    code = ErrorCode.BAD_INPUT


class Unreachable(RaydbgError):
    """No broker was reached, or it refused. `hop` names the step that failed."""

    exit_status = 3
    code = ErrorCode.UNREACHABLE

    def __init__(self, text: str, hop: str = "record", code: ErrorCode | None = None) -> None:
        super().__init__(text, code)
        self.hop = hop


class Interrupted(KeyboardInterrupt):
    """A command has been ended part of the way. `details` say how far it got, as those of a RaydbgError do."""

    def __init__(self, details: dict[str, Any]) -> None:
        self.details = details


class ProtocolError(RaydbgError):
    """The peer broke the protocol. The link cannot continue."""
