"""Runs what the link thread must not: calls to Ray, and anything else that may block or run the job's code."""

from __future__ import annotations

from collections import deque
from typing import Callable

from ...runtime import guard, threads


class BackgroundThreads:
    """Each piece of work gets a thread that ends with it, so one that hangs holds up no other."""

    def __init__(self) -> None:
        self._stranded: deque[Callable[[], None]] = deque()

    def start(self, work: Callable[[], None]) -> None:
        """`work` runs without the lock. Where no thread can start, it waits for `run_stranded`."""
        try:
            threads.start(lambda: _run(work))
        except RuntimeError:
            self._stranded.append(work)

    def run_stranded(self) -> None:
        """For a paused thread to call while it waits."""
        while True:
            try:
                work = self._stranded.popleft()
            except IndexError:
                return
            _run(work)


def _run(work: Callable[[], None]) -> None:
    with guard.Contained("work beside the link failed"):
        work()
