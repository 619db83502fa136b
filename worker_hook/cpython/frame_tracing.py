"""Puts our trace function on a frame beside the job's own, such as coverage's, which then misses no event."""

from __future__ import annotations

import sys
from functools import partial
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Callable

from ..runtime import live_frames
from ..runtime.entry_point_registry import entry_point
from . import code_objects, variables

if TYPE_CHECKING:
    from ..runtime.guard import TraceFunction

OnEvent = Callable[[FrameType, str, Any], Any]
COPIES_BACK = sys.version_info < (3, 11)  # See `result_for`.


class _Both:
    def __init__(self, ours: OnEvent, theirs: TraceFunction) -> None:
        self.ours, self.theirs = ours, theirs

    @entry_point
    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self.theirs is not None:
            frame.f_trace = self.theirs
            self.theirs = self.theirs(frame, event, argument) or frame.f_trace
            frame.f_trace = self
        return self.ours(frame, event, argument)


class _OursAlone(partial):  # type: ignore[type-arg]
    """Like `_Both`, for a frame on which the job has no trace function. It saves one Python call at each line."""

    ours, theirs = partial.func, None


_KINDS = (_Both, _OursAlone)


def start(frame: FrameType, ours: OnEvent) -> None:
    theirs = _theirs(frame)
    frame.f_trace = _OursAlone(ours) if theirs is None else _Both(ours, theirs)
    frame.f_trace_lines = True


def start_without_lines(frame: FrameType, ours: OnEvent) -> None:
    start(frame, ours)
    frame.f_trace_lines = _theirs(frame) is not None


def is_on(frame: FrameType) -> bool:
    return type(frame.f_trace) in _KINDS


def stop(innermost: FrameType | None, ours: OnEvent) -> None:
    """Take that trace function of ours off this frame and its callers."""
    for frame in live_frames.outward(innermost):
        both: Any = frame.f_trace
        if type(both) in _KINDS and both.ours == ours:
            frame.f_trace = both.theirs


def leave(frame: FrameType) -> None:
    """Take any trace function of ours off this frame alone."""
    frame.f_trace = _theirs(frame)


def pass_call_on(theirs: Callable[..., Any], frame: FrameType) -> TraceFunction:
    """Tell the job's tracer of a call, and return the tracer that the job has afterwards."""
    ours = sys.gettrace()
    frame.f_trace = _theirs(frame)
    frame.f_trace = theirs(frame, "call", None) or frame.f_trace
    if (now := sys.gettrace()) is ours:
        return theirs
    sys.settrace(ours)  # Coverage's tracer takes the thread back at each call.
    return now


def needs_result(code: CodeType) -> bool:
    """Whether even a call's event must end in `result_for`, since the frame may share cells with other threads."""
    is_resumed_with_cells = code.co_cellvars and code.co_flags & code_objects.SUSPENDABLE
    return COPIES_BACK and bool(is_resumed_with_cells or code.co_freevars not in ((), ("__class__",)))


def result_for(frame: FrameType) -> Any:
    """What a trace function returns, once it is done with an event of `frame`.

    Before 3.11, Python then copies the frame's dict of variables back into the frame, which would undo what other
    threads did to shared cells meanwhile. Where the dict has to stay, a fresh copy is the next best thing. If no
    further event will refresh it, it is dropped afterwards.
    """
    if not COPIES_BACK or variables.take_copy_away(frame):
        return frame.f_trace
    frame.f_locals  # noqa: B018
    if frame.f_trace is not None:
        return frame.f_trace
    frame.f_trace = _DropsCopyWhenReplaced(frame)
    return getattr


class _DropsCopyWhenReplaced:
    """Drops the frame's dict when freed. Python frees it, by replacing `f_trace`, just after copying the dict back."""

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame

    def __call__(self, *_: object) -> None:
        pass

    def __del__(self) -> None:
        self._frame.f_trace = None
        variables.drop_copy(self._frame)


def _theirs(frame: FrameType) -> TraceFunction:
    function: Any = frame.f_trace
    theirs: TraceFunction = function.theirs if type(function) in _KINDS else function
    return theirs
