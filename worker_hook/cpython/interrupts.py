"""Cuts short an expression that a stopped thread is running, as Ctrl-C would."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import signal
import threading
from typing import Callable, TypeVar

from .. import WATCHES_SIGNALS, done
from ..runtime import threads

T = TypeVar("T")


class Interrupted(KeyboardInterrupt):
    """The user's Ctrl-C, as opposed to a SIGINT or a ray.cancel that is meant for the job."""


Interrupted.__name__ = Interrupted.__qualname__ = "KeyboardInterrupt"
Interrupted.__module__ = "builtins"


class Interrupter:
    """Lets another thread raise an exception in this one, but only inside `run`."""

    def __init__(self, ident: int) -> None:
        self._ident = ident
        self._lock = threading.Lock()
        self._armed = False
        self._uses_signal = False

    @property
    def is_armed(self) -> bool:
        return self._armed

    def run(self, function: Callable[[], T]) -> T:
        was_armed = self._armed
        # In the main thread, a signal also ends a sleep or a read. SIGURG is free if the job has no handler for it.
        before = _signal.getsignal(signal.SIGURG)  # `signal` would hide the hook's own, which equals SIG_DFL.
        reachable = threads.is_main() and signal.SIGURG not in signal.pthread_sigmask(signal.SIG_BLOCK, ())
        borrows_signal = reachable and before == signal.SIG_DFL and WATCHES_SIGNALS not in done
        if borrows_signal:
            signal.signal(signal.SIGURG, _deliver_pending)
        self._uses_signal = reachable and signal.getsignal(signal.SIGURG) is _deliver_pending
        try:
            try:
                self._armed = True
                return function()
            finally:
                self._disarm()
        finally:
            self._armed = was_armed
            if borrows_signal:
                self._uses_signal = False
                if signal.getsignal(signal.SIGURG) is _deliver_pending:
                    _signal.signal(signal.SIGURG, before)

    def shielded(self, function: Callable[[], T]) -> T:
        """Inside `run`, do something that must not be cut short."""
        was_armed = self._armed
        try:
            self._disarm()
            return function()
        finally:
            self._armed = was_armed

    def fire(self, kind: type[BaseException] = Interrupted) -> bool:
        with self._lock:
            if self._armed:
                raise_in(self._ident, kind)
                if self._uses_signal:
                    signal.pthread_kill(self._ident, signal.SIGURG)
            return self._armed

    def _disarm(self) -> None:
        with self._lock:
            self._armed = False
        _deliver_pending()


def raise_in(ident: int, kind: type[BaseException]) -> None:
    """Make that thread raise the exception when it next runs Python code."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(kind))


def _deliver_pending(*_: object) -> None:
    """The interpreter delivers a pending asynchronous exception on entering any Python function."""
