"""The hook's one resting thread, where Ray or torch run threads anyway.

It waits for a node agent's signal, and now and then does the features' periodic work. A signal handler would not do:
it runs only once the main thread is back from its collective.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import _thread
import contextlib
import math
import os
import sys
import time
from typing import Callable, Optional

from ... import IS_POSIX, OUR_SIGNAL, WAITING_THREAD
from ...runtime import guard, threads
from ...runtime import job_warnings as job_warnings  # Its import mutes Python's warning about a fork beside our thread.
from ...runtime.fork import PerProcess

_LONGEST_WAIT = 3600.0
_WIND_UP_SECONDS = 3.0
# It gives the seconds until it is to be called again, or None for never. What may block belongs on another thread.
PeriodicWork = Callable[[], Optional[float]]


class _Waiter:
    def __init__(self) -> None:
        self.ident = self.native_id = 0
        self.stays_for_good = False  # Otherwise the thread ends with its periodic work.
        self.due: dict[PeriodicWork, float] = {}  # When to call each, on the monotonic clock.
        self.has_answered = False
        self.lock = _thread.allocate_lock()  # Held while the thread starts or ends, and for `due`.
        self._working = _thread.allocate_lock()

    def start_or_nudge(self) -> None:
        if self.ident:
            _signal.pthread_kill(self.ident, OUR_SIGNAL)
            return
        started = _thread.allocate_lock()
        started.acquire()
        threads.start(lambda: self._run(started))
        started.acquire(timeout=5)
        threads.at_exit(self._stop)

    def _stop(self) -> None:
        if self._working.acquire(timeout=_WIND_UP_SECONDS):  # The work may be inside torch.
            self._working.release()
        with self.lock:
            if self.ident:
                _signal.pthread_kill(self.ident, OUR_SIGNAL)

    def _run(self, started: _thread.LockType) -> None:
        self.ident, self.native_id = _thread.get_ident(), _thread.get_native_id()
        started.release()
        while (wait := self._do_periodic_work()) is not None:
            sent = _signal.sigtimedwait([OUR_SIGNAL], wait)
            if sent is not None and sent.si_pid != os.getpid():
                answer_node_agent()

    def _do_periodic_work(self) -> float | None:
        """Do the periodic work. Returns how long to wait, or None if the thread is no longer needed."""
        with self.lock:
            ready = [work for work, moment in self.due.items() if moment <= time.monotonic()]
            for work in ready:
                del self.due[work]
        for work in ready:
            with self._working, guard.Contained("cannot watch this process"):
                if not threads.is_exiting() and (seconds := work()) is not None:
                    with self.lock:
                        self.due.setdefault(work, time.monotonic() + seconds)
        with self.lock:
            with guard.Contained("cannot watch this process"):
                if (self.stays_for_good or self.due) and not (threads.is_exiting() or threads.only_ours_are_left()):
                    return min(max(min(self.due.values(), default=math.inf) - time.monotonic(), 0.0), _LONGEST_WAIT)
            self.ident = 0
            return None


_waiter = PerProcess(_Waiter)


def keep_thread(rank: int | None = None, periodic_work: PeriodicWork | None = None, delay: float = 0.0) -> None:
    """Make sure that the resting thread runs. With no `periodic_work`, it stays for good.

    The thread first calls `periodic_work` after `delay` seconds.
    """
    if not IS_POSIX or sys.platform != "linux" or threads.is_exiting():
        return
    waiter = _waiter.value
    with waiter.lock, contextlib.suppress(RuntimeError, OSError):  # Without the thread, the handler is still there.
        if periodic_work is None:
            waiter.stays_for_good = True
        else:
            waiter.due[periodic_work] = time.monotonic() + delay
        is_new = not waiter.ident
        waiter.start_or_nudge()
        if is_new or rank is not None:
            with open(f"/proc/self/task/{waiter.native_id}/comm", "wb", buffering=0) as name:
                name.write(f"{WAITING_THREAD}{'' if rank is None else rank}".encode())


def answer_node_agent() -> None:
    """Answer the node agent on a new thread. If none listens, the signal was a stray one, and nothing happens."""

    def answer() -> None:
        from . import woken

        woken.serve()

    waiter = _waiter.value
    if not waiter.has_answered:
        waiter.has_answered = True
        threads.at_exit(lambda: None)  # So that Python's exit waits a moment for that thread.
    with contextlib.suppress(RuntimeError):
        threads.start(answer)
