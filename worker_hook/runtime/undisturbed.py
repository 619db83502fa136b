"""Keeps the job's threads from running for a moment, by making the switch interval longer."""

from __future__ import annotations

import _thread
import gc
import sys
import time

from .fork import PerProcess

_NO_COLLECTION = 2**31 - 1  # As the collector's threshold. Unlike `gc.disable`, it cannot be taken for the job's own.


class _State:
    def __init__(self) -> None:
        self.lock = _thread.RLock()  # type: ignore[attr-defined,unused-ignore]
        self.intervals: list[tuple[float, float]] = []  # For each open block: the one before it, and its own.
        self.threshold = 0  # The collector's, before the outermost block.

    def restore_collector(self) -> None:
        if gc.get_threshold()[0] == _NO_COLLECTION:
            gc.set_threshold(self.threshold)

    def after_fork(self, childs_state: _State) -> None:
        """In the child of a fork, restore what the job had before any open block."""
        if self.intervals:
            before, _ = self.intervals[0]
            sys.setswitchinterval(before)
            self.restore_collector()


_state = PerProcess(_State, _State.after_fork)


class Undisturbed:
    """Inside the block no other thread runs Python, for so many seconds, unless the block itself waits for something.

    A thread asks for the GIL only after the switch interval. The waits that began under the old one must run out first.
    No garbage is collected meanwhile, since that could outlast the interval, or run a finalizer that waits.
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
            if len(self._state.intervals) == 1:
                self._state.threshold = gc.get_threshold()[0]
                gc.set_threshold(_NO_COLLECTION)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        before, ours = self._state.intervals[-1]
        if abs(sys.getswitchinterval() - ours) < 1e-5:  # Otherwise the job has set one meanwhile.
            sys.setswitchinterval(before + 1e-7)  # Python rounds down to microseconds.
        if len(self._state.intervals) == 1:
            self._state.restore_collector()
        self._state.intervals.pop()
        self._state.lock.release()
