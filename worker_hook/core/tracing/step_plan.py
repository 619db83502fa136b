"""How a stopped thread is to resume."""

from __future__ import annotations

import dataclasses
from enum import Enum, auto
from types import FrameType

from ..inspection import frames


class StepKind(Enum):
    STEP = auto()
    NEXT = auto()
    RETURN = auto()
    OUT = auto()  # To the caller.
    JUMP = auto()
    INTERRUPT = auto()  # To the next line that has source, in any frame. With `my_code`, only to one of the user's.
    CALLEE = auto()  # To the first line of what the frame, which is ours, calls.
    CONTINUATION = auto()  # From a breakpoint() in a compiled function to where its variables have names.
    CONTINUE = auto()
    ABORT = auto()


@dataclasses.dataclass
class StepPlan:
    kind: StepKind
    frame: FrameType | None = None  # The frame that NEXT, RETURN, OUT and JUMP apply to.
    line: int = 0  # For NEXT, the lowest line to stop on; for JUMP, the target.
    lines_only: bool = False  # No stop at calls, returns and exceptions.
    after_generator: bool = False  # As in pdb, the end of a generator shows as the StopIteration in its caller.
    header: str = ""  # For the stop at which it ends.
    # The rest are for editors.
    my_code: bool = False  # No stop in libraries, or in generated code.
    shows_exit: bool = False  # OUT stops on the calling line, and any step stops at an error that ends the task.
    keeps_results: bool = False  # Note what `frame`, and the functions that it calls, return.
    passed_lines: range = range(0)  # No stop on these lines of `frame`.
    call: range | None = None  # For STEP: enter only the call that `frame` makes at these offsets.

    @property
    def stepping(self) -> bool:
        return self.kind not in (StepKind.CONTINUE, StepKind.ABORT)

    def may_stop_in(self, frame: FrameType) -> bool:
        return not self.my_code or frames.is_written_by_user(frame)

    def passes(self, frame: FrameType) -> bool:
        """Whether the line that this frame is at is not one to end the step on."""
        if not self.may_stop_in(frame):
            return True
        if frame is self.frame:
            if frame.f_lineno in self.passed_lines:
                return True
            return self.kind is StepKind.NEXT and (frame.f_lineno or 0) < self.line
        return self.call is not None and self.frame is not None and self.frame.f_lasti not in self.call
