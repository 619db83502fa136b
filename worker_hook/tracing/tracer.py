"""Stepping and breakpoints for one thread, shared by the terminal and the editor.

bdb and pydevd each want the thread's tracing for themselves, leave it on, and run call-heavy code a
hundred times slower. This tracer is the only one, so a pause can change hands, and it does only the work
that the current motion needs.
"""

from __future__ import annotations

import bdb
import dataclasses
import sys
import threading
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Callable

from ..inspection import frames
from ..support import guard
from . import visits
from .breakpoints import Breakpoint, Owner, table
from .monitor import monitor
from .motion import Go, Motion
from .stop import Cause, Stop

if TYPE_CHECKING:
    from ..support.guard import GoOn, TraceFunction

_MOST_CODE_OBJECTS = 20_000


class Tracer:
    """`on_stop` blocks while the thread is stopped, and returns what to call as the thread goes on."""

    def __init__(self, on_stop: Callable[[Stop], GoOn], jobs_tracer: TraceFunction) -> None:
        self.owners: tuple[Owner, ...] = ()  # Whose breakpoints stop this thread.
        self.motion = Motion(Go.CONTINUE)
        self._on_stop = on_stop
        self._jobs_tracer = jobs_tracer  # Such as coverage's. The thread gets it back when we stop tracing.
        self._outermost: FrameType | None = None  # The job's first frame on this thread; no step goes beyond it.
        self._mid_line: tuple[FrameType, int, int] | None = None  # The frame, line and offset of a mid-line stop.
        # Code with no breakpoint, by id. Holding the code keeps other code from getting its id.
        self._quiet: dict[int, CodeType] = {}

    @property
    def has_breakpoints(self) -> bool:
        return table.value.has_any(self.owners)

    def resume(self, motion: Motion, frame: FrameType | None, *, mid_line: bool = False) -> None:
        """Set the calling thread going. With `mid_line`, it stopped inside a call, not at a trace event."""
        self.motion = motion
        self._quiet.clear()
        tracing = motion.stepping or self.has_breakpoints
        # Only while tracing: otherwise nothing would let go of the frame and its tensors.
        self._mid_line = (frame, frames.line_of(frame), frame.f_lasti) if frame and mid_line and tracing else None
        stack = [each for each, _ in frames.stack_of(frame)] if frame else []
        self._outermost = stack[0] if stack and motion.stepping else None
        if not tracing or (not motion.stepping and monitor.value.watch(self, [each.f_code for each in stack])):
            self._untrace(frame)
            sys.settrace(self._jobs_tracer)
            return
        for each in stack:
            each.f_trace = self._on_event if motion.stepping or self.covers(each.f_code) else None
        sys.settrace(self._on_any_call if motion.go in (Go.STEP, Go.USER_LINE) else self._on_call)

    def suspend(self, frame: FrameType | None) -> None:
        """Take all tracing off the calling thread, and off `frame` and its callers."""
        sys.settrace(None)
        monitor.value.unwatch(threading.get_ident())
        visits.cancel(threading.get_ident())
        self._untrace(frame)

    def release(self, ident: int) -> None:
        """Stop the thread no more. If another thread calls this, the trace function goes at its next event."""
        self.owners = ()
        self._outermost = self._mid_line = None
        self.motion = Motion(Go.CONTINUE)
        self._quiet.clear()
        monitor.value.unwatch(ident)
        visits.cancel(ident)
        if ident == threading.get_ident() and getattr(sys.gettrace(), "__self__", None) is self:
            self._untrace(sys._getframe())
            sys.settrace(self._jobs_tracer)

    def step_through(self, code: CodeType, scope: dict[str, Any]) -> None:
        """Run `code` on the calling thread, which may be inside a trace function, and stop on its first line."""

        def run() -> None:
            sys._getframe().f_trace = lambda *_: None  # Tells `_on_any_call` that what this frame calls is wanted.
            self.resume(Motion(Go.STEP, lines_only=True), None)
            try:
                exec(code, scope)
            except bdb.BdbQuit:
                pass
            finally:
                self.suspend(sys._getframe())

        sys.call_tracing(run, ())

    def past_return(self, motion: Motion, frame: FrameType) -> Motion:
        """What a motion turns into once `frame` has returned. No step outlives the task's first frame."""
        if not motion.stepping or (motion.frame is not None and motion.frame is not frame):
            return motion
        stack = [each for each, _ in frames.stack_of(frame)]
        if frames.is_suspending(frame) and (motion.go is not Go.STEP or len(stack) < 2):
            return dataclasses.replace(motion, go=Go.NEXT, frame=frame)
        callers = [each for each in stack[:-1] if not motion.my_code or frames.is_users(each)]
        if not callers:
            return Motion(Go.CONTINUE)
        if motion.go is Go.STEP:
            return motion
        return dataclasses.replace(motion, go=Go.NEXT, frame=callers[-1], line=0)

    # What the monitor calls.

    def covers(self, code: CodeType) -> bool:
        return table.value.covers(self.owners, code)

    def wants_line(self, code: CodeType, line: int) -> bool:
        return table.value.may_fire(self.owners, code, line)

    def on_line(self, frame: FrameType) -> None:
        self._on_event(frame, "line", None)

    # The trace functions.

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Runs at every call while breakpoints are set, so the usual case is one look-up."""
        if id(frame.f_code) in self._quiet:
            return None
        with guard.Contained("tracing failed"):
            if not self.has_breakpoints and not self.motion.stepping:
                self.release(threading.get_ident())
            elif self.covers(frame.f_code):
                return self._on_event
            elif len(self._quiet) < _MOST_CODE_OBJECTS:
                self._quiet[id(frame.f_code)] = frame.f_code
        return None

    def _on_any_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Runs at every call while a step may end in the callee."""
        if self.motion.go not in (Go.STEP, Go.USER_LINE):
            return self._on_call(frame, event, argument)
        with guard.Contained("tracing failed"):
            for each in frames.outward(frame):
                if frames.is_ours(each) and each.f_trace is None:
                    return None  # Our own code, or something that it called.
                if each is not frame and each.f_trace is not None:
                    break
            frame.f_trace = self._on_event
        return self._on_event(frame, event, argument)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        go_on = None
        with guard.Contained("stepping failed"):
            try:
                if (stop := self._stop_for(frame, event, argument)) is not None:
                    go_on = self._on_stop(stop)
            except BaseException:
                self.release(threading.get_ident())
                raise
            finally:
                # Before 3.13 the interpreter now copies its snapshot of the variables back into the frame.
                # A fresh one keeps that from undoing what other threads did to shared cells meanwhile.
                frame.f_locals  # noqa: B018
        if go_on is not None:
            go_on()
        return frame.f_trace

    def _stop_for(self, frame: FrameType, event: str, argument: Any) -> Stop | None:
        if self._is_rest_of_line(frame, event):
            return None
        motion = self.motion
        hit: list[Breakpoint] = []
        if event == "line" and motion.go is not Go.JUMP:
            hit = table.value.check(self.owners, frame)
        cause = Cause.BREAKPOINT if hit else self._end_of_step(frame, event, argument)
        if cause is None:
            return None
        stop = Stop(cause, frames.stack_of(frame), breakpoints=hit)
        if cause is Cause.RETURN:
            stop.returned = argument
        elif cause is Cause.EXCEPTION:
            stop.error, stop.is_internal = argument[1], _is_internal(argument)
        if motion.go is Go.JUMP and (failure := stop.jump(motion.line)):
            stop.header = f"*** {failure}"
        return stop

    def _is_rest_of_line(self, frame: FrameType, event: str) -> bool:
        """After a stop inside a call, some Pythons report that call's line once more."""
        if self._mid_line is None or self._mid_line[0] is not frame:
            return False
        (_, line, offset), self._mid_line = self._mid_line, None
        return event == "line" and frame.f_lineno == line and frame.f_lasti > offset

    def _end_of_step(self, frame: FrameType, event: str, argument: Any) -> Cause | None:
        motion = self.motion
        if not motion.stepping:
            return None
        if event == "exception" and guard.raised_by_handler(argument[2]):
            self.resume(Motion(Go.CONTINUE), frame)  # The job is shutting down; a step must not hold that up.
            return None
        here = motion.go is Go.STEP or frame is motion.frame
        if event == "return":
            return self._end_at_return(frame, here)
        if motion.go is Go.USER_LINE:
            return Cause.INTERRUPT if event == "line" and frames.is_users(frame) else None
        if not here or motion.go in (Go.RETURN, Go.OUT) or (motion.my_code and not frames.is_users(frame)):
            return None
        if motion.go is Go.NEXT and (frame.f_lineno or 0) < motion.line:
            return None
        if event == "line":
            return Cause.LINE
        finishes_await = event == "exception" and _is_internal(argument) and frames.can_suspend(frame)
        return None if motion.lines_only or finishes_await else Cause(event)

    def _end_at_return(self, frame: FrameType, here: bool) -> Cause | None:
        motion = self.motion
        if frames.is_suspending(frame):
            if motion.go is Go.STEP and frame is self._outermost:  # Do not step into the event loop beneath it.
                self.motion = dataclasses.replace(motion, go=Go.NEXT, frame=frame)
                return None
            return Cause.RETURN if motion.go is Go.STEP and not motion.lines_only else None
        if here and not motion.lines_only and motion.go is not Go.USER_LINE:
            return Cause.RETURN
        if here or (frame is self._outermost and motion.go is not Go.USER_LINE):
            self.resume(self.past_return(motion, frame), frame)
        return None

    def _untrace(self, frame: FrameType | None) -> None:
        for each in frames.outward(frame):
            if getattr(each.f_trace, "__self__", None) is self:
                each.f_trace = None


def _is_internal(exception_event: Any) -> bool:
    kind, _, traceback = exception_event
    return kind is StopIteration and traceback is None
