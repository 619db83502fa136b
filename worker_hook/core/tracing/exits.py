"""What an editor's step shows as functions end: their results, the calling line, and an error that ends the task."""

from __future__ import annotations

import inspect
import sys
from types import FrameType
from typing import Any

from ...runtime import error_set, guard
from ..inspection import frames
from .step_plan import StepKind, StepPlan
from .stop import Cause, Stop

_MOST_RESULTS = 20


class Exits:
    """Follows the returns and errors of one thread's step."""

    def __init__(self) -> None:
        self._results: dict[str, Any] = {}
        self._error: BaseException | None = None  # The error that is on its way out, perhaps through a `finally`.

    def take_results(self) -> dict[str, Any]:
        results, self._results = self._results, {}
        return results

    def forget(self) -> None:
        """Drop the results and the error, which may hold the job's tensors."""
        self._results, self._error = {}, None

    def stop_for(self, plan: StepPlan, frame: FrameType, event: str, argument: Any) -> Stop | None:
        """Note one trace event of a step. Returns a stop if the step ends at this event."""
        if event == "exception":
            self._error = argument[1]
            if self._error is not None and sys.version_info < (3, 12):  # There it is set only once the error is caught.
                self._error.__traceback__ = argument[2]
        elif event == "line" and frame is plan.frame:
            self._error = sys.exc_info()[1]
        elif event == "return" and frames.is_unwinding(frame):
            return self._failure(plan, frame) if frame is plan.frame else None
        elif event == "return" and not frames.is_suspending(frame):
            is_shown = plan.frame in (frame, frame.f_back) and plan.may_stop_in(frame)
            if plan.keeps_results and is_shown and len(self._results) < _MOST_RESULTS:
                self._results[getattr(frame.f_code, "co_qualname", frame.f_code.co_name)] = argument
            callers = frames.stack_of(frame)[:-1] if frame is plan.frame and plan.kind is StepKind.OUT else []
            if callers and callers[-1][0] is frame.f_back and plan.may_stop_in(callers[-1][0]):
                return Stop(Cause.RETURNED, callers)
        return None

    def _failure(self, plan: StepPlan, frame: FrameType) -> Stop | None:
        error = self._error
        if not isinstance(error, Exception) or isinstance(error, StopIteration) or guard.is_abort(error):
            return None
        callers = [caller for caller, _ in frames.stack_of(frame)[:-1]]
        is_generator = frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
        is_task = bool(callers) and frames.is_plumbing(callers[-1]) and not is_generator  # Such as asyncio's.
        stack = frames.trimmed(frames.traceback_entries(error.__traceback__))
        if not stack or (any(map(plan.may_stop_in, callers)) and not is_task):
            return None
        error_set.paused.add(error)
        return Stop(Cause.FAILURE, stack, error=error)
