"""Stepping and breakpoints for one thread, shared by the terminal and the editor.

bdb and pydevd each want the thread's tracing for themselves, leave it on, and run call-heavy code a
hundred times slower. This tracer is the only one, so a pause can change hands, and it does only the work
that the current motion needs.
"""

from __future__ import annotations

import dataclasses
import sys
import threading
from collections.abc import Collection
from enum import Enum, auto
from types import CodeType, FrameType
from typing import Any, Callable, Protocol

from . import frames, guard, monitor

_MOST_CODE_OBJECTS = 20_000


class Go(Enum):
    STEP = auto()
    NEXT = auto()
    RETURN = auto()
    OUT = auto()  # To the next line of the caller.
    JUMP = auto()
    USER_LINE = auto()  # To the next line of the user's own code, in any frame.
    CONTINUE = auto()
    ABORT = auto()


@dataclasses.dataclass
class Motion:
    go: Go
    frame: FrameType | None = None
    line: int = 0  # For NEXT, the lowest line to stop on; for JUMP, the target.
    lines_only: bool = False  # No stop at calls, returns and exceptions.
    my_code: bool = False  # No stop in libraries.

    @property
    def stepping(self) -> bool:
        return self.go not in (Go.CONTINUE, Go.ABORT)


class Breakpoints(Protocol):
    def __bool__(self) -> bool: ...
    def lines(self, file: str) -> Collection[int]: ...
    def hit(self, frame: FrameType) -> bool: ...


OnStop = Callable[[FrameType, str, Any], Callable[[], None]]


class Tracer:
    """`on_stop` blocks while the thread is stopped, and returns what to call as the thread goes on."""

    def __init__(self, on_stop: OnStop, earlier: Any) -> None:
        self.breakpoints: Breakpoints | None = None
        self.motion = Motion(Go.CONTINUE)
        self._on_stop = on_stop
        self._earlier = earlier  # The job's own trace function, such as coverage's.
        self._outermost: FrameType | None = None
        self._mid_line: tuple[FrameType, int, int] | None = None
        self._quiet: set[int] = set()
        self._quiet_code: list[CodeType] = []

    def resume(self, motion: Motion, frame: FrameType | None, *, mid_line: bool = False) -> None:
        """Set the calling thread going. With `mid_line`, it stopped in a call, not at a trace event."""
        self.motion = motion
        self._quiet.clear()
        self._quiet_code.clear()
        self._mid_line = (frame, frames.line_of(frame), frame.f_lasti) if frame and mid_line else None
        stack = [each for each, _ in frames.stack_of(frame)] if frame else []
        self._outermost = stack[0] if stack and motion.stepping else None
        if not motion.stepping and not self.breakpoints:
            self._mid_line = None  # It would keep the frame's tensors alive.
        if not motion.stepping and (not self.breakpoints or monitor.watch(self, stack)):
            self._untrace(frame)
            sys.settrace(self._earlier)
            return
        for each in stack:
            each.f_trace = self._on_event if motion.stepping or self.covers(each.f_code) else None
        sys.settrace(self._on_any_call if motion.go in (Go.STEP, Go.USER_LINE) else self._on_call)

    def suspend(self, frame: FrameType | None) -> None:
        """Take all tracing off the calling thread."""
        sys.settrace(None)
        monitor.unwatch(threading.get_ident())
        self._untrace(frame)

    def release(self, ident: int) -> None:
        """Stop for nothing more. From another thread, the trace function goes at its next event."""
        self.breakpoints = self._outermost = self._mid_line = None
        self.motion = Motion(Go.CONTINUE)
        self._quiet.clear()
        monitor.unwatch(ident)
        if ident == threading.get_ident() and getattr(sys.gettrace(), "__self__", None) is self:
            self._untrace(sys._getframe())
            sys.settrace(self._earlier)

    def covers(self, code: CodeType) -> bool:
        lines = self.breakpoints.lines(code.co_filename) if self.breakpoints else ()
        return bool(lines) and not frames.lines_of(code).isdisjoint(lines)

    def stop_at_breakpoint(self, frame: FrameType) -> None:
        """For the monitor: this line may have a breakpoint."""
        self._on_event(frame, "line", None)

    def _untrace(self, frame: FrameType | None) -> None:
        for each in frames.outward(frame):
            if getattr(each.f_trace, "__self__", None) is self:
                each.f_trace = None

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Runs at every call while breakpoints are set, so the usual case is one look-up."""
        if id(frame.f_code) in self._quiet:
            return None
        with guard.Contained("tracing failed"):
            if not self.breakpoints and not self.motion.stepping:
                self.release(threading.get_ident())
            elif self.covers(frame.f_code):
                return self._on_event
            elif len(self._quiet) < _MOST_CODE_OBJECTS:
                self._quiet.add(id(frame.f_code))
                self._quiet_code.append(frame.f_code)
        return None

    def _on_any_call(self, frame: FrameType, event: str, argument: Any) -> Any:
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
                if cause := self._cause(frame, event, argument):
                    go_on = self._on_stop(frame, cause, argument)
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

    def _cause(self, frame: FrameType, event: str, argument: Any) -> str | None:
        """Why to stop at this event, if at all."""
        motion = self.motion
        if self._mid_line is not None and self._mid_line[0] is frame:
            (_, line, offset), self._mid_line = self._mid_line, None
            if event == "line" and frame.f_lineno == line and frame.f_lasti > offset:
                return None  # The rest of the line that we stopped on.
        if event == "line" and self.breakpoints and motion.go is not Go.JUMP and self.breakpoints.hit(frame):
            return "breakpoint"
        if not motion.stepping:
            return None
        if event == "exception" and guard.raised_by_handler(argument[2]):
            self.resume(Motion(Go.CONTINUE), frame)  # The job is shutting down; a step must not hold that up.
            return None
        here = motion.go is Go.STEP or frame is motion.frame
        if event == "return":
            return self._cause_at_return(frame, here)
        if motion.go is Go.USER_LINE:
            return "interrupt" if event == "line" and frames.is_users(frame) else None
        if not here or motion.go in (Go.RETURN, Go.OUT) or (motion.my_code and not frames.is_users(frame)):
            return None
        if motion.go is Go.NEXT and (frame.f_lineno or 0) < motion.line:
            return None
        if event == "line":
            return event
        finishes_await = event == "exception" and argument[0] is StopIteration and argument[2] is None
        return None if motion.lines_only or (finishes_await and frames.can_suspend(frame)) else event

    def _cause_at_return(self, frame: FrameType, here: bool) -> str | None:
        motion = self.motion
        if frames.is_suspending(frame):
            if motion.go is Go.STEP and frame is self._outermost:  # Not into the event loop beneath the task.
                self.motion = dataclasses.replace(motion, go=Go.NEXT, frame=frame)
                return None
            return "return" if motion.go is Go.STEP and not motion.lines_only else None
        if here and not motion.lines_only and motion.go is not Go.USER_LINE:
            return "return"
        if here or (frame is self._outermost and motion.go is not Go.USER_LINE):
            self.resume(self.past_return(motion, frame), frame)
        return None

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
