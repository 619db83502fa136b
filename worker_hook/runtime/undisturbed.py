"""Keeps the job's threads from running for a moment, by making the switch interval longer."""

from __future__ import annotations

import _thread
import sys
import time

from .fork import PerProcess


class _State:
    def __init__(self) -> None:
        self.lock = _thread.RLock()  # type: ignore[attr-defined,unused-ignore]
        self.intervals: list[tuple[float, float]] = []  # For each open block: the one before it, and its own.

    def after_fork(self, childs_state: _State) -> None:
        """In the child of a fork, restore the switch interval that the job had before any open block."""
        if self.intervals:
            before, _ = self.intervals[0]
            sys.setswitchinterval(before)


_state = PerProcess(_State, _State.after_fork)


class Undisturbed:
    """Inside the block no other thread runs Python, for so many seconds, unless the block itself waits for something.

    A thread asks for the GIL only after the switch interval. The waits that began under the old one must run out first.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self._state = seconds, _state.value

    def __enter__(self) -> None:
        self._state.lock.acquire()
        before = sys.getswitchinterval()
        self._state.intervals.append((before, max(before, self._seconds)))
        try:
            sys.setswitchinterval(max(before, self._seconds))
            time.sleep(2 * min(before, self._seconds))
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        before, ours = self._state.intervals[-1]
        if abs(sys.getswitchinterval() - ours) < 1e-5:  # Otherwise the job has set one meanwhile.
            sys.setswitchinterval(before + 1e-7)  # Python rounds down to microseconds.
        self._state.intervals.pop()
        self._state.lock.release()
