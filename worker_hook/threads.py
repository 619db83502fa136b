"""Reaches into another thread: to have it start tracing, or to interrupt an expression that it runs."""

from __future__ import annotations

import signal
import sys
import threading
import time
from types import FrameType
from typing import Any, Callable, TypeVar

from . import frames, guard, monitor

T = TypeVar("T")
_visits: dict[int, Callable[[FrameType], None]] = {}
_trampoline: Any = None  # Kept for good: a thread may hold its address for as long as it is in a C call.
_UNDISTURBED_SECONDS = 0.2


class Interrupted(KeyboardInterrupt):
    """The user's Ctrl-C, as against a SIGINT or a ray.cancel that is meant for the job."""


Interrupted.__name__ = Interrupted.__qualname__ = "KeyboardInterrupt"
Interrupted.__module__ = "builtins"


def visit(ident: int, action: Callable[[FrameType], None]) -> bool:
    """Have a running thread call `action` when it next runs Python code."""
    if sys.version_info >= (3, 12):
        return monitor.visit(ident, action)
    else:
        _visits[ident] = action
        return _set_c_tracer(ident)


def _set_c_tracer(ident: int) -> bool:
    import ctypes

    global _trampoline
    pointer = ctypes.c_void_p

    def first_event(_: int, frame: FrameType, event: int, argument: int) -> int:
        with guard.Contained("cannot interrupt this thread"):
            if not frames.is_ours(frame):
                sys.settrace(None)
                _visits.pop(threading.get_ident(), lambda frame: None)(frame)
        return 0

    def function(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))

    if _trampoline is None:
        _trampoline = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.py_object, ctypes.c_int, pointer)(first_event)
    first = function("PyInterpreterState_ThreadHead", pointer, pointer)
    following = function("PyThreadState_Next", pointer, pointer)
    frame_of = function("PyThreadState_GetFrame", pointer, pointer)
    release = function("Py_DecRef", None, pointer)
    set_trace = function("_PyEval_SetTrace", ctypes.c_int, pointer, pointer, pointer)
    interpreter = function("PyInterpreterState_Get", pointer)()
    # A thread that ended during the walk would leave us a dangling pointer. With a long switch interval,
    # once the waits that began under the short one have run out, no other thread runs until we are done.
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
                return bool(set_trace(state, ctypes.cast(_trampoline, pointer), None) == 0)
            state = following(state)
        return False
    finally:
        sys.setswitchinterval(interval)


class Interrupter:
    """Lets the link thread raise Interrupted in a paused thread, but only inside `run`."""

    def __init__(self, ident: int) -> None:
        self._ident = ident
        self._lock = threading.Lock()
        self._armed = False
        self._signal = False

    def run(self, function: Callable[[], T]) -> T:
        outer = self._armed
        # In the main thread a signal also ends a sleep or a read. SIGURG does nothing unless handled.
        borrow = threading.current_thread() is threading.main_thread()
        borrow = borrow and signal.getsignal(signal.SIGURG) is signal.SIG_DFL
        if borrow:
            signal.signal(signal.SIGURG, _let_it_land)
            self._signal = True
        try:
            try:
                self._armed = True
                return function()
            finally:
                self._disarm()
        finally:
            self._armed = outer
            if borrow:
                self._signal = False
                if signal.getsignal(signal.SIGURG) is _let_it_land:
                    signal.signal(signal.SIGURG, signal.SIG_DFL)

    def shielded(self, function: Callable[[], T]) -> T:
        """Inside `run`, do something that must not be cut short."""
        outer = self._armed
        try:
            self._disarm()
            return function()
        finally:
            self._armed = outer

    def fire(self) -> bool:
        import ctypes

        with self._lock:
            if self._armed:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._ident), ctypes.py_object(Interrupted))
                if self._signal:
                    signal.pthread_kill(self._ident, signal.SIGURG)
            return self._armed

    def _disarm(self) -> None:
        with self._lock:
            self._armed = False
        _let_it_land()


def _let_it_land(*_: object) -> None:
    """The interpreter delivers a pending asynchronous exception on entering any Python function."""
