"""The one way to reach a thread that is running: have it call a function before it next runs Python code.

Python 3.12 and later do this with sys.monitoring. Before that, only the C API can trace another thread.
"""

from __future__ import annotations

import sys
import threading
import time
from functools import cache
from types import FrameType
from typing import Any, Callable

from ..inspection import frames
from ..support import guard
from ..support.fork import PerProcess
from .monitor import monitor

Action = Callable[[FrameType], None]
_UNDISTURBED_SECONDS = 0.2


class _Visits:
    def __init__(self) -> None:
        self.pending: dict[int, list[Action]] = {}  # By thread.

    def is_waiting(self) -> bool:
        return bool(self.pending)

    def arrive(self, frame: FrameType) -> bool:
        """Run the calling thread's actions, unless it is inside raydbg. True if there were any."""
        ident = threading.get_ident()
        if ident not in self.pending or frames.is_ours(frame):
            return False
        for action in self.take(ident):
            action(frame)
        return True

    def take(self, ident: int) -> list[Action]:
        if actions := self.pending.pop(ident, []):
            monitor.value.refresh()
        return actions


_visits = PerProcess(_Visits)


def visit(ident: int, action: Action) -> bool:
    """Have that thread call `action` with its frame. False if the thread cannot be reached."""
    _visits.value.pending.setdefault(ident, []).append(action)
    reached = monitor.value.admit(_visits.value) if sys.version_info >= (3, 12) else _set_c_tracer(ident)
    if not reached:
        cancel(ident)
    return reached


def cancel(ident: int) -> None:
    _visits.value.take(ident)


@cache  # It must never be freed: a thread may hold its address for as long as that thread is in a C call.
def _c_tracer() -> Any:
    import ctypes

    def on_first_event(_: int, frame: FrameType, event: int, argument: int) -> int:
        with guard.Contained("cannot interrupt this thread"):
            if not frames.is_ours(frame):
                sys.settrace(None)
                _visits.value.arrive(frame)
        return 0

    pointer = ctypes.c_void_p
    return ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.py_object, ctypes.c_int, pointer)(on_first_event)


def _set_c_tracer(ident: int) -> bool:
    import ctypes

    def function(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))

    pointer = ctypes.c_void_p
    tracer = ctypes.cast(_c_tracer(), pointer)
    first = function("PyInterpreterState_ThreadHead", pointer, pointer)
    following = function("PyThreadState_Next", pointer, pointer)
    frame_of = function("PyThreadState_GetFrame", pointer, pointer)
    release = function("Py_DecRef", None, pointer)
    set_trace = function("_PyEval_SetTrace", ctypes.c_int, pointer, pointer, pointer)
    interpreter = function("PyInterpreterState_Get", pointer)()
    # A thread that ended while we walk the thread states would leave us a dangling pointer, so no other thread
    # may run meanwhile. Threads ask for the GIL only after the switch interval, so lengthen that, and sleep until
    # the waits that began under the old interval have run out.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_UNDISTURBED_SECONDS)
    try:
        time.sleep(2 * interval)
        target = sys._current_frames().get(ident)
        state = first(interpreter)
        while state and target is not None:
            frame = frame_of(state)
            release(frame)
            if frame == id(target):
                return bool(set_trace(state, tracer, None) == 0)
            state = following(state)
        return False
    finally:
        sys.setswitchinterval(interval)
