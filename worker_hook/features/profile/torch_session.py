"""Starts and stops torch's profiler on one of the job's threads, at the request of a thread of ours.

No hook on optimizers is used: adding or removing one can fail a step that is going through its hooks just then.
"""

from __future__ import annotations

import _thread
import math
import os
import sys
import time
from collections import deque
from functools import cache
from types import FrameType
from typing import Any, Callable

from ...core.inspection import frames
from ...cpython import visits
from ...integrations.torch import profiler_adapter
from ...runtime import guard, live_frames, threads
from ...runtime.entry_point_registry import entry_point
from ...runtime.fork import PerProcess

JOBS_OWN = "the job uses torch's profiler itself"
FINISHED = "its time was over"
_FAULT = "cannot use torch's profiler"
_REVISIT_SECONDS = 0.5  # A pause takes a pending visit away.
_GIVING_WAY_SECONDS = 30.0
_LONGEST_STOP_SECONDS = 1.0  # Of CPU time, for about 200,000 events.
_of_this_thread = _thread._local()
current: PerProcess[list[Session]] = PerProcess(list)  # At most one.


class Session:
    """A thread of ours calls `switch`, and at last `close`. The job's thread does the work."""

    def __init__(self, ident: int) -> None:
        self.ident = ident
        self.results: deque[Any] = deque()  # One for each time that it was stopped.
        self.only_scripts = True  # What the next start records: at first only the calls of TorchScript.
        self.why_ended = ""  # Once this is set, it starts no more.
        self._lock = _thread.RLock()  # type: ignore[attr-defined,unused-ignore]
        self._is_on = False  # Or it may be: a signal handler can raise at any point of a start or a stop.
        self._is_due = False  # The job's thread has yet to switch.
        self._undo: list[Callable[[], None]] = []

    @property
    def is_on(self) -> bool:
        with self._lock:
            return self._is_on

    def switch(self, seconds: float) -> bool:
        """Have the thread stop the profiler, and start it anew unless this has ended. False if not done in time."""
        with self._lock:
            self._is_due = True
        give_up_at, visit_at = time.monotonic() + seconds, 0.0
        while self._is_due and (now := time.monotonic()) < give_up_at and not threads.is_exiting():
            if now >= visit_at:
                if self.ident not in live_frames.of_each_thread():
                    break
                visit_at = now + _REVISIT_SECONDS
                visits.withdraw(self.ident, self._arrive)
                visits.visit(self.ident, self._arrive)
            time.sleep(0.005)
        return not self._is_due

    def end(self, why: str, seconds: float) -> bool:
        """From any thread. False if the profiler is still on after so long."""
        with self._lock:
            self.why_ended = self.why_ended or why
            if not self._is_on or _thread.get_ident() == self.ident:
                self._switch_now()
                return True
        return self.switch(seconds)

    def close(self) -> None:
        """A thread that is blocked with the profiler on is visited until it runs again."""
        if self.end(FINISHED, 0.0):
            visits.withdraw(self.ident, self._arrive)
        elif not threads.is_exiting():
            threads.start(self._end_eventually)

    def stop_for_now(self) -> None:
        """On the job's thread."""
        with self._lock:
            self._switch_now(may_start=False)

    def _end_eventually(self) -> None:
        self.end(FINISHED, math.inf)
        self.results.clear()

    def _arrive(self, frame: FrameType) -> None:
        """Leave the slow work to a profile function, since a visit may swallow what a signal handler raises."""
        if not self._is_due:
            return
        if sys.getprofile() is None:
            sys.setprofile(self._on_event)
        elif sys.getprofile() != self._on_event and profiler_adapter.is_between_operators(frame):
            with self._lock:
                self._switch_now()

    @entry_point
    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        with guard.Contained(_FAULT):
            place = frame.f_back if event == "call" else frame  # A function that is called has done nothing yet.
            if not self._is_due:
                sys.setprofile(None)
            elif place is not None and frames.is_users(place) and profiler_adapter.is_between_operators(place):
                sys.setprofile(None)
                with self._lock:
                    self._switch_now()

    def _switch_now(self, *, may_start: bool = True) -> None:
        try:
            with guard.Contained(_FAULT) as contained:
                if self._is_on:
                    self._stop()
                if may_start and not self.why_ended:
                    self._start()
            self.why_ended = self.why_ended or contained.fault or ""
        finally:
            self._is_due = False
            if self.why_ended and not self._is_on:
                self._leave()

    def _stop(self) -> None:
        began = time.thread_time()
        if profiler_adapter.is_on_for_this_thread():
            self.results.append(profiler_adapter.stop())
        self._is_on = False
        if time.thread_time() - began > _LONGEST_STOP_SECONDS:
            self.why_ended = self.why_ended or "it makes events too quickly"

    def _start(self) -> None:
        if profiler_adapter.is_jobs_own_in_use() or profiler_adapter.is_on_for_this_thread():
            self.why_ended = JOBS_OWN
            return
        if not self._undo:
            _watch_forks()
            self._undo += profiler_adapter.before_jobs_own_starts(lambda: self.end(JOBS_OWN, _GIVING_WAY_SECONDS))
            threads.at_exit(_end_for_exit)
        if not hasattr(_of_this_thread, "watcher"):
            _of_this_thread.watcher = _ThreadEnd()
        self._is_on = True
        profiler_adapter.start(only_scripts=self.only_scripts)

    def _leave(self) -> None:
        while self._undo:
            self._undo.pop()()
        if self in current.value:
            current.value.remove(self)
        if not current.value:
            threads.not_at_exit(_end_for_exit)


def _on_this_thread() -> list[Session]:
    return [session for session in current.value if session.ident == _thread.get_ident()]


def _end_for_exit() -> None:
    """A process that exits with the profiler on crashes."""
    for session in _on_this_thread():
        session.end("the process ended", 0.0)


class _ThreadEnd:
    """A thread-local object, which Python frees as its thread ends."""

    def __del__(self) -> None:
        if not sys.is_finalizing():
            for session in _on_this_thread():
                session.end("its thread ended", 0.0)


@entry_point
def _before_fork() -> None:
    """A child would record for ever."""
    for session in _on_this_thread():
        session.stop_for_now()


@cache
def _watch_forks() -> None:
    os.register_at_fork(before=_before_fork)
