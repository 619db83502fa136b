"""Runs what the link thread must not: calls to Ray, and anything else that may block or run the job's code."""

from __future__ import annotations

from collections import deque
from typing import Callable

from ...runtime import guard, threads


class BackgroundThreads:
    """Each piece of work gets a thread that ends with it, so one that hangs holds up no other."""

    def __init__(self) -> None:
        self._pending: deque[Callable[[], None]] = deque()

    def start(self, work: Callable[[], None]) -> None:
        """Run `work` on a new thread, without the lock. Where no thread can start, it waits for `run_pending`."""
        try:
            threads.start(lambda: _run(work))
        except RuntimeError:
            self._pending.append(work)

    def run_pending(self) -> None:
        """Run the work for which no thread could start. A paused thread calls this while it waits."""
        while True:
            try:
                work = self._pending.popleft()
            except IndexError:
                return
            _run(work)


def _run(work: Callable[[], None]) -> None:
    with guard.Contained("work beside the link failed"):
        work()
