"""Why and where a thread has stopped."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from enum import Enum
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

from ....common.errors import RaydbgError
from ....protocol.messages import SkipReason
from ....protocol.operations import RetryOptions
from ...runtime import job_warnings
from ..inspection import frames

if TYPE_CHECKING:
    from .breakpoint import Breakpoint, BreakpointListener


class Cause(Enum):
    # The thread is in the middle of a line.
    HOOK = "hook"  # breakpoint(), or one of its relatives.
    ARRIVAL = "arrival"  # `get` has reached the caller's ray.get.
    CHECK = "check"  # A feature's check, such as that for NaNs, has found something in a call that the line is making.
    RETURNED = "returned"  # A call that the line has made is over.
    UNHANDLED = "unhandled"  # Under raydbg.retry, an exception that nothing will handle is about to leave the frame.
    # An exception has unwound the frames, so they can be looked at but not stepped.
    FAILURE = "failure"
    RAISED = "raised"  # An exception is on its way through the frame, and an editor's filter wants that.
    # A line is about to run.
    BREAKPOINT = "breakpoint"  # One from the table of breakpoints.
    INTERRUPT = "interrupt"  # Ctrl-C, or `raydbg pause`.
    # A step has ended at the trace event of this name.
    LINE = "line"
    CALL = "call"
    RETURN = "return"
    EXCEPTION = "exception"

    @property
    def reason(self) -> str:
        """The `reason` of the pause's entry."""
        return _REASONS.get(self, "step")

    @property
    def is_mid_line(self) -> bool:
        return self in (Cause.HOOK, Cause.ARRIVAL, Cause.CHECK, Cause.RETURNED, Cause.UNHANDLED)

    @property
    def is_before_line(self) -> bool:
        return self in (Cause.BREAKPOINT, Cause.INTERRUPT, Cause.LINE)


_REASONS = {
    Cause.HOOK: "breakpoint",
    Cause.BREAKPOINT: "breakpoint",
    Cause.INTERRUPT: "interrupt",
    Cause.FAILURE: "exception",
    Cause.RAISED: "exception",
    Cause.UNHANDLED: "exception",
}


@dataclasses.dataclass
class Stop:
    cause: Cause
    stack: list[tuple[FrameType, int]]  # Each frame with its line, oldest first.
    header: str = ""  # A message to show first.
    commands: list[str] = dataclasses.field(default_factory=list)  # Given to breakpoint(), for the prompt to run.
    returned: Any = None  # At a RETURN.
    error: BaseException | None = None  # At a FAILURE, an UNHANDLED, a RAISED or an EXCEPTION.
    raised_in: list[tuple[FrameType, int]] = dataclasses.field(default_factory=list)  # The frames beneath the stop.
    is_internal: bool = False  # The EXCEPTION is the StopIteration with which Python ends an `await` or a loop.
    breakpoints: list[Breakpoint] = dataclasses.field(default_factory=list)  # What caused a BREAKPOINT.
    results: dict[str, Any] = dataclasses.field(default_factory=dict)  # Of the calls that a step has passed, by name.
    values: dict[str, Any] = dataclasses.field(default_factory=dict)  # The prompt has each under its name with a `$`.
    in_trace_function: bool = False
    reason: str = ""  # For the pause's entry. By default it is that of the cause.
    note: str = ""  # What a CHECK has found. Unlike a header, it also goes into the job's log and into a snapshot.
    retry: Callable[[RetryOptions], str] | None = None  # At an UNHANDLED. See `try_again`.

    def __post_init__(self) -> None:
        self.reason = self.reason or self.cause.reason

    @classmethod
    def at(cls, hit: Sequence[Breakpoint], frame: FrameType, error: BaseException | None = None) -> Stop:
        """Make the stop for these breakpoints, which a trace function has hit."""
        cause = Cause.BREAKPOINT if error is None else Cause.RAISED
        return cls(cause, frames.stack_of(frame), error=error, breakpoints=list(hit), in_trace_function=True)

    @property
    def frame(self) -> FrameType:
        return self.stack[-1][0]

    @property
    def listener(self) -> BreakpointListener | None:
        """The listener of the breakpoint that caused this stop. A prompt's breakpoint has none."""
        return self.breakpoints[0].listener if self.breakpoints else None

    @property
    def is_unrequested(self) -> bool:
        """True at a `breakpoint()`, a check, or a breakpoint of the whole job, where perhaps no client is waiting."""
        return self.cause in (Cause.HOOK, Cause.CHECK) or self.listener is not None

    @property
    def failure(self) -> BaseException | None:
        """The exception that nothing handles."""
        return self.error if self.cause in (Cause.FAILURE, Cause.UNHANDLED) else None

    def try_again(self, options: RetryOptions) -> str:
        """Arrange for what has failed to run again as the thread resumes, and say what that is."""
        if self.retry is not None:
            return self.retry(options)
        if self.failure is None:
            raise RaydbgError("nothing has failed here; `continue` lets it run on")
        raise RaydbgError("its stack has unwound; only a job under `python -m raydbg.retry` pauses before that")

    def cancel(self, reason: SkipReason) -> None:
        """Tell this stop's breakpoints that the thread resumes with nobody having seen the stop."""
        for breakpoint in self.breakpoints:
            breakpoint.cancel_stop(reason)

    def jump(self, line: int) -> str:
        """Make `line` the next to run. Returns why that failed, if it did."""
        try:
            if not self.cause.is_before_line:
                raise ValueError("no line of this frame is about to run")
            with job_warnings.ignored():  # Python warns that it binds skipped variables to None.
                self.frame.f_lineno = line  # type: ignore[misc]
        except ValueError as error:
            return f"Jump failed: {error}"
        self.stack[-1] = self.frame, line
        return ""
