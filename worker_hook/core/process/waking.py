"""The hidden thread that waits for a node agent's signal, where Ray or torch.distributed run threads anyway.

A signal handler would not do there: it runs only once the main thread is back from its collective.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import _thread
import contextlib
import os
import sys
from typing import Callable

from ... import IS_POSIX, OUR_SIGNAL, WAITING_THREAD
from ...runtime import guard, threads
from ...runtime import job_warnings as job_warnings  # Its import mutes Python's warning about a fork beside our thread.
from ...runtime.fork import PerProcess

_LONGEST_WAIT = 3600.0


class _Waiter:
    def __init__(self) -> None:
        self.ident = self.native_id = 0
        self.stays_for_good = False  # Otherwise the thread ends with its periodic work.
        self.periodic_work: Callable[[], float | None] | None = None
        self.has_answered = False
        self.lock = _thread.allocate_lock()  # Held while the thread starts or ends.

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
            wait = None
            with guard.Contained("cannot watch for a hang"):
                if not (threads.is_exiting() or threads.only_ours_are_left()):
                    wait = _LONGEST_WAIT if self.stays_for_good else None
                    if self.periodic_work is not None:
                        wait = self.periodic_work() or wait
            if wait is None:
                self.ident = 0
            return wait


_waiter = PerProcess(_Waiter)


def keep_thread(rank: int | None = None, periodic_work: Callable[[], float | None] | None = None) -> None:
    """Make sure that the waiting thread runs. With no `periodic_work`, it stays for good.

    The thread calls `periodic_work` at once, and again after as many seconds as that returns, until it returns None.
    """
    if not IS_POSIX or sys.platform != "linux" or threads.is_exiting():
        return
    waiter = _waiter.value
    with waiter.lock, contextlib.suppress(RuntimeError, OSError):  # Without the thread, the handler is still there.
        if periodic_work is None:
            waiter.stays_for_good = True
        else:
            waiter.periodic_work = periodic_work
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
