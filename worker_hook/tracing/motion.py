"""How a stopped thread is to go on."""

from __future__ import annotations

import dataclasses
from enum import Enum, auto
from types import FrameType


class Go(Enum):
    STEP = auto()
    NEXT = auto()
    RETURN = auto()
    OUT = auto()  # To the next line of the caller.
    JUMP = auto()
    USER_LINE = auto()  # To the next line of the user's own code, in any frame.
    CALLEE = auto()  # To the first line of what the frame, which is ours, calls.
    CONTINUATION = auto()  # From a breakpoint() in a compiled function to where its variables have names.
    CONTINUE = auto()
    ABORT = auto()


@dataclasses.dataclass
class Motion:
    go: Go
    frame: FrameType | None = None  # The frame that NEXT, RETURN, OUT and JUMP apply to.
    line: int = 0  # For NEXT, the lowest line to stop on; for JUMP, the target.
    lines_only: bool = False  # No stop at calls, returns and exceptions.
    header: str = ""  # For the stop at which it ends.
    my_code: bool = False  # No stop in libraries.

    @property
    def stepping(self) -> bool:
        return self.go not in (Go.CONTINUE, Go.ABORT)
