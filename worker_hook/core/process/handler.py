"""How a function answers an operation in a process, whether a broker or a node agent has brought the call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Generic, NamedTuple, TypeVar

from ....common.errors import RaydbgError
from ....protocol import fold
from ....protocol.fold import Outcome
from ....protocol.messages import Call
from ....protocol.operations import Op
from ...runtime import guard

if TYPE_CHECKING:
    from types import FrameType

    from ..pausing.pause import Pause

Argument = TypeVar("Argument")
Result = TypeVar("Result")

OUR_FAULT = "raydbg failed inside the job; its log has the cause"


class Context(NamedTuple):
    seconds: float  # Until the answer is due.
    pause: Pause | None  # The pause that is asked. None if the call is for the process as a whole.
    pauses: Callable[[], list[Pause]]  # Lists this process's pauses, as they are at that moment.

    def stopped_stacks(self) -> dict[int, list[tuple[FrameType, int]]]:
        """The stack of each stopped thread, by the thread's ident."""
        stops = {pause.ident: pause.stop for pause in self.pauses()}
        return {ident: stop.stack for ident, stop in stops.items() if stop is not None}


class Handler(Generic[Argument, Result]):
    """Answers one operation. `function` gets a thread of its own, and raises RaydbgError for a failure."""

    def __init__(self, op: Op[Argument, Result], function: Callable[[Argument, Context], Result]) -> None:
        self.op = op
        self._function = function

    def answer(self, call: Call, context: Context) -> Outcome:
        with guard.Contained("cannot answer a question"):
            try:
                result = self._function(self.op.read_argument(call.argument), context)
            except RaydbgError as error:
                return fold.failure(str(error), error.code)
            return Outcome(self.op.write_result(result))
        return fold.failure(OUR_FAULT)
