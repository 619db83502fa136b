"""The hidden thread that waits for a scout's signal, in a process where Ray or torch.distributed run threads anyway.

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
from ...runtime import job_warnings as job_warnings  # It holds back Python's warning about a fork beside our thread.
from ...runtime.fork import PerProcess

_LONGEST_WAIT = 3600.0


class _Waiter:
    def __init__(self) -> None:
        self.ident = self.native_id = 0
        self.is_wanted = False  # For good, and not only for as long as there is a chore.
        self.chore: Callable[[], float | None] | None = None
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
        while (wait := self._do_chore()) is not None:
            sent = _signal.sigtimedwait([OUR_SIGNAL], wait)
            if sent is not None and sent.si_pid != os.getpid():
                answer_node_agent()

    def _do_chore(self) -> float | None:
        """How long to wait now. None if the thread is no longer needed."""
        with self.lock:
            wait = None
            with guard.Contained("cannot watch for a hang"):
                if not (threads.is_exiting() or threads.only_ours_are_left()):
                    wait = _LONGEST_WAIT if self.is_wanted else None
                    wait = (self.chore and self.chore()) or wait
            if wait is None:
                self.ident = 0
            return wait


_waiter = PerProcess(_Waiter)


def keep_thread(rank: int | None = None, chore: Callable[[], float | None] | None = None) -> None:
    """The thread calls `chore` now, and again after as many seconds as that returns. It ends when that returns None.

    With no chore it stays for good.
    """
    if not IS_POSIX or sys.platform != "linux" or threads.is_exiting():
        return
    waiter = _waiter.value
    with waiter.lock, contextlib.suppress(RuntimeError, OSError):  # Without the thread, the handler is still there.
        waiter.chore, waiter.is_wanted = chore or waiter.chore, waiter.is_wanted or chore is None
        is_new = not waiter.ident
        waiter.start_or_nudge()
        if is_new or rank is not None:
            with open(f"/proc/self/task/{waiter.native_id}/comm", "wb", buffering=0) as name:
                name.write(f"{WAITING_THREAD}{'' if rank is None else rank}".encode())


def answer_node_agent() -> None:
    """If there is none, the signal was a stray one, and nothing happens."""

    def answer() -> None:
        from . import woken

        woken.serve()

    waiter = _waiter.value
    if not waiter.has_answered:
        waiter.has_answered = True
        threads.at_exit(lambda: None)
    with contextlib.suppress(RuntimeError):
        threads.start(answer)
