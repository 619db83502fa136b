"""What Python before 3.12 offers only through its C structures: other threads' tracers, and a thread's depth."""

from __future__ import annotations

import sys
import time
from functools import cache, partial
from types import FrameType
from typing import Any, Callable

from ..support.entry_points import entry_point

_UNDISTURBED_SECONDS = 0.2
_FRAMES_FOR_TRACING = 60
# Offsets in PyThreadState. The trace function's object comes two words after the function.
_DEPTH = 32
_TRACE_FUNCTION = 72 if sys.version_info >= (3, 11) else 64
# For sys.settrace: `getattr(frame, "call", None)` gives None, and needs no Python frame.
_IGNORE_CALLS = partial(getattr)


class _FrameCount:
    """Python 3.12 and later count nothing but frames."""

    @property
    def value(self) -> int:
        try:
            sys._getframe(sys.getrecursionlimit() - _FRAMES_FOR_TRACING)
        except ValueError:
            return _FRAMES_FOR_TRACING
        return 0


def depth_gauge() -> tuple[Any, range]:
    """An object whose `value` is in that range while the calling thread is too deep in its stack to be traced."""
    if sys.version_info >= (3, 12):
        return _FrameCount(), range(_FRAMES_FOR_TRACING)
    import ctypes

    gauge = ctypes.c_int.from_address(_api("PyThreadState_Get", 0)() + _DEPTH)
    if sys.version_info >= (3, 11):  # It counts down.
        return gauge, range(-(1 << 31), _FRAMES_FOR_TRACING)
    return gauge, range(sys.getrecursionlimit() - _FRAMES_FOR_TRACING, 1 << 31)


def ignore_calls() -> None:
    """Inside a trace function: keep the events of frames that are traced already, but enter nothing for new ones."""
    if sys.version_info >= (3, 12):
        sys.settrace(_IGNORE_CALLS)
    else:
        _api("PyEval_SetTrace", 2)(_tracer_of(_api("PyThreadState_Get", 0)())[0], None)


class Interception:
    """Puts a C function in the place of other threads' tracers, which passes every event on to them.

    `on_event` returns True to have the thread's own tracer put back, after which `then` is called.
    Never free an instance: a thread may hold its address for as long as that thread is in a C call.
    """

    def __init__(self, on_event: Callable[[FrameType], bool], then: Callable[[FrameType], object]) -> None:
        import ctypes

        pointer = ctypes.c_void_p
        self._kind = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.py_object, ctypes.c_int, pointer)
        self._callback = self._kind(self._on_event)
        self._address = ctypes.cast(self._callback, pointer).value
        self._replaced: dict[int, int | None] = {}  # By thread state.
        self._wants_back, self._then = on_event, then

    def start(self, ident: int) -> bool:
        # A thread that ended while we walk the thread states would leave us a dangling pointer, so no other thread
        # may run meanwhile. Threads ask for the GIL only after the switch interval, so lengthen that, and sleep until
        # the waits that began under the old interval have run out.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(_UNDISTURBED_SECONDS)
        try:
            time.sleep(2 * interval)
            if (state := _state_of(ident)) is None:
                return False
            function, argument = _tracer_of(state)
            if function != self._address:
                self._replaced[state] = function
            return _set_tracer(state, self._address, argument)
        finally:
            sys.setswitchinterval(interval)

    @entry_point
    def _on_event(self, argument: int | None, frame: FrameType, event: int, detail: int | None) -> int:
        state = _api("PyThreadState_Get", 0)()
        theirs, done = self._replaced.get(state), self._wants_back(frame)
        if done:
            self._replaced.pop(state, None)
            _set_tracer(state, theirs, argument)
        if theirs:
            self._kind(theirs)(argument, frame, event, detail)
        if done:
            self._then(frame)
        return 0


def _state_of(ident: int) -> int | None:
    target = sys._current_frames().get(ident)
    state: int | None = _api("PyInterpreterState_ThreadHead", 1)(_api("PyInterpreterState_Get", 0)())
    while state and target is not None:
        frame = _api("PyThreadState_GetFrame", 1)(state)
        _api("Py_DecRef", 1)(frame)
        if frame == id(target):
            return state
        state = _api("PyThreadState_Next", 1)(state)
    return None


def _tracer_of(state: int) -> tuple[int | None, int | None]:
    import ctypes

    function, _, argument = (ctypes.c_void_p * 3).from_address(state + _TRACE_FUNCTION)
    return function, argument


def _set_tracer(state: int, function: int | None, argument: int | None) -> bool:
    _api("Py_IncRef", 1)(argument)  # Python lets go of the old object first, and here that is the same one.
    _api("_PyEval_SetTrace", 3)(state, function, argument)
    _api("Py_DecRef", 1)(argument)
    return _tracer_of(state)[0] == function


@cache
def _api(name: str, pointers: int) -> Any:
    import ctypes

    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * pointers)((name, ctypes.pythonapi))
