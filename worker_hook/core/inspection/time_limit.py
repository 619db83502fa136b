"""Cuts short the job's code that we run only in order to show something, such as a `__repr__` that blocks."""

from __future__ import annotations

import _thread
import contextvars
import time
from typing import Any, Callable, TypeVar

from ...cpython.interrupts import Interrupted, Interrupter
from ...runtime import threads

T = TypeVar("T")
SECONDS = 5.0
_POLL_SECONDS = 0.1


class TooSlow(Exception):
    def __init__(self) -> None:
        super().__init__(f"it was cut short after {SECONDS:g}s")


class _Timeout(Interrupted):
    """Raised inside the slow code, where no `except Exception` stops it."""


def run(function: Callable[[], T]) -> T:
    """Call the function, for at most SECONDS. Raises TooSlow.

    Only the main thread's waits can be interrupted. So any other thread has a background thread run the function, and
    leaves that thread behind if it does not come back.
    """
    return _on_this_thread(function) if threads.is_main() else _on_background_thread(function)


def _on_this_thread(function: Callable[[], T]) -> T:
    interrupter = Interrupter(_thread.get_ident())
    running = _thread.allocate_lock()

    def watch() -> None:
        while not running.acquire(timeout=SECONDS):
            interrupter.fire(_Timeout)

    with running:
        try:
            threads.start(watch)
        except RuntimeError:
            return function()
        try:
            return interrupter.run(function)
        except _Timeout:
            raise TooSlow from None


def _on_background_thread(function: Callable[[], T]) -> T:
    context = contextvars.copy_context()
    running = _thread.allocate_lock()
    interrupters: list[Interrupter] = []
    results: list[Any] = []

    def work() -> None:
        interrupters.append(Interrupter(_thread.get_ident()))
        try:
            results.append(interrupters[0].run(lambda: context.run(function)))
        except BaseException:
            pass
        finally:
            running.release()

    running.acquire()
    try:
        threads.start(work)
    except RuntimeError:
        return function()
    deadline = time.monotonic() + SECONDS
    try:
        while not running.acquire(timeout=_POLL_SECONDS):  # Ctrl-C lands between two waits.
            if time.monotonic() > deadline:
                raise TooSlow
    finally:
        for interrupter in interrupters:
            interrupter.fire(_Timeout)
    # The call may have failed only for being on another thread. If not, it fails again, with the right traceback.
    return results.pop() if results else function()
