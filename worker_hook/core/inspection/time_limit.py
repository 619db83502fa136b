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
_GLANCE_SECONDS = 0.1


class TooSlow(Exception):
    def __init__(self) -> None:
        super().__init__(f"it was cut short after {SECONDS:g}s")


class _Cut(Interrupted):
    """Raised inside the slow code, where no `except Exception` stops it."""


def run(function: Callable[[], T]) -> T:
    """Raises TooSlow.

    A wait can be broken into in the main thread only. So any other thread has one of ours run the function, and
    leaves it behind if it does not come back.
    """
    return _here(function) if threads.is_main() else _aside(function)


def _here(function: Callable[[], T]) -> T:
    interrupter, running = Interrupter(_thread.get_ident()), _thread.allocate_lock()

    def watch() -> None:
        while not running.acquire(timeout=SECONDS):
            interrupter.fire(_Cut)

    with running:
        try:
            threads.start(watch)
        except RuntimeError:
            return function()
        try:
            return interrupter.run(function)
        except _Cut:
            raise TooSlow from None


def _aside(function: Callable[[], T]) -> T:
    context, running = contextvars.copy_context(), _thread.allocate_lock()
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
        while not running.acquire(timeout=_GLANCE_SECONDS):  # Ctrl-C lands between two waits.
            if time.monotonic() > deadline:
                raise TooSlow
    finally:
        for each in interrupters:
            each.fire(_Cut)
    # It may have failed only for being on another thread. If not, its error comes again, with the right traceback.
    return results.pop() if results else function()
