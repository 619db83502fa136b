"""Why and where a thread has stopped."""

from __future__ import annotations

import dataclasses
from enum import Enum
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..support import job_warnings

if TYPE_CHECKING:
    from .breakpoints import Breakpoint


class Cause(Enum):
    # The job has called into raydbg, so the thread is in the middle of a line.
    HOOK = "hook"  # breakpoint(), or one of its relatives.
    ARRIVAL = "arrival"  # `get` has reached the caller's ray.get.
    # An exception has unwound the frames, so they can be looked at but not stepped.
    FAILURE = "failure"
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
        return self in (Cause.HOOK, Cause.ARRIVAL)

    @property
    def is_before_line(self) -> bool:
        return self in (Cause.BREAKPOINT, Cause.INTERRUPT, Cause.LINE)


_REASONS = {
    Cause.HOOK: "breakpoint",
    Cause.BREAKPOINT: "breakpoint",
    Cause.INTERRUPT: "interrupt",
    Cause.FAILURE: "exception",
}


@dataclasses.dataclass
class Stop:
    cause: Cause
    stack: list[tuple[FrameType, int]]  # Each frame with its line, oldest first.
    header: str = ""  # A message to show first.
    commands: list[str] = dataclasses.field(default_factory=list)  # Given to breakpoint(), for the prompt to run.
    returned: Any = None  # At a RETURN.
    error: BaseException | None = None  # At a FAILURE or an EXCEPTION.
    is_internal: bool = False  # The EXCEPTION is the StopIteration with which Python ends an `await` or a loop.
    breakpoints: list[Breakpoint] = dataclasses.field(default_factory=list)  # Those that caused a BREAKPOINT.
    in_trace_function: bool = False

    @property
    def frame(self) -> FrameType:
        return self.stack[-1][0]

    @property
    def is_unasked(self) -> bool:
        """No client may be waiting for it: it is at a `breakpoint()`, or at a breakpoint of the whole job."""
        return self.cause is Cause.HOOK or (bool(self.breakpoints) and self.breakpoints[0].on_stop is not None)

    @property
    def failure(self) -> BaseException | None:
        """The exception of a post-mortem."""
        return self.error if self.cause is Cause.FAILURE else None

    def call_off(self, why: str) -> None:
        """Tell its breakpoints that the thread goes on with nobody having seen it."""
        for each in self.breakpoints:
            if each.on_no_stop is not None:
                each.on_no_stop(why)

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
