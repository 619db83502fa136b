"""Starts and stops torch's profiler on one of the job's threads, at the request of a thread of ours.

No hook on optimizers is used: adding or removing one can fail a step that is going through its hooks just then.
"""

from __future__ import annotations

import _thread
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
_FAULT = "cannot use torch's profiler"
_REVISIT_SECONDS = 0.5  # A pause takes a pending visit away.
_GIVING_WAY_SECONDS = 30.0
_of_this_thread = _thread._local()
current: PerProcess[list[Session]] = PerProcess(list)  # At most one.


class Session:
    def __init__(self, ident: int) -> None:
        self.ident = ident
        self.is_on = False
        self.results: deque[Any] = deque()  # One for each time that it was stopped.
        self.why_ended = ""  # Once this is set, it starts no more.
        self._is_wanted = False
        self._is_due = False
        self._undo: list[Callable[[], None]] = []

    def switch(self, *, on: bool, seconds: float) -> bool:
        """Have the thread stop the profiler, and with `on` start it anew. False if it has not done so in time."""
        self._is_wanted, self._is_due = on, True
        give_up_at, visit_at = time.monotonic() + seconds, 0.0
        while self._is_due and (now := time.monotonic()) < give_up_at:
            if self.ident not in live_frames.of_each_thread() or threads.is_exiting():
                break
            if now >= visit_at:
                visit_at = now + _REVISIT_SECONDS
                visits.withdraw(self.ident, self._arrive)
                visits.visit(self.ident, self._arrive)
            time.sleep(0.005)
        return not self._is_due

    def abandon(self) -> None:
        """Call this last. A thread that still has the profiler on stops it when it next runs."""
        self.why_ended = self.why_ended or "it was too late"
        if not self.is_on:
            self._is_due = False
            visits.withdraw(self.ident, self._arrive)
            self._leave()

    def end_now(self, why: str) -> None:
        """On the job's thread, before something that cannot be done with the profiler on."""
        self.why_ended = self.why_ended or why
        if _thread.get_ident() == self.ident:
            self._switch_now()

    def _arrive(self, frame: FrameType) -> None:
        """Leave the slow work to a profile function, since a visit may swallow what a signal handler raises."""
        if not self._is_due:
            return
        if sys.getprofile() is None:
            sys.setprofile(self._on_event)
        elif sys.getprofile() != self._on_event and profiler_adapter.is_between_operators(frame):
            self._switch_now()

    @entry_point
    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        with guard.Contained(_FAULT):
            if not self._is_due:
                sys.setprofile(None)
            elif frames.is_users(frame) and profiler_adapter.is_between_operators(frame):
                sys.setprofile(None)
                self._switch_now()

    def _switch_now(self) -> None:
        try:
            with guard.Contained(_FAULT) as contained:
                if self.is_on:
                    self.is_on = False
                    self.results.append(profiler_adapter.stop())
                if self._is_wanted and not self.why_ended:
                    self._start()
            self.why_ended = self.why_ended or contained.fault or ""
        finally:
            self._is_due = False
            if not self.is_on:
                self._leave()

    def _start(self) -> None:
        if profiler_adapter.is_jobs_own_in_use() or profiler_adapter.is_on_for_this_thread():
            self.why_ended = JOBS_OWN
            return
        if not self._undo:
            _watch_forks()
            self._undo += profiler_adapter.before_jobs_own_starts(self._give_way)
            threads.at_exit(_end_for_exit)
            vars(_of_this_thread).setdefault("watcher", _ThreadEnd())
        try:
            profiler_adapter.start()
        finally:  # A signal handler may have raised just after the start.
            self.is_on = profiler_adapter.is_on_for_this_thread()

    def _give_way(self) -> None:
        self.end_now(JOBS_OWN)
        if self.is_on:
            self.switch(on=False, seconds=_GIVING_WAY_SECONDS)

    def _leave(self) -> None:
        while self._undo:
            self._undo.pop()()
        threads.not_at_exit(_end_for_exit)
        if self in current.value:
            current.value.remove(self)


def _end_on_this_thread(why: str) -> None:
    for session in list(current.value):
        if session.ident == _thread.get_ident():
            session.end_now(why)


def _end_for_exit() -> None:
    """A process that exits with the profiler on crashes."""
    _end_on_this_thread("the process ended")


class _ThreadEnd:
    """A thread-local object, which Python frees as its thread ends."""

    def __del__(self) -> None:
        _end_on_this_thread("its thread ended")


@cache
def _watch_forks() -> None:
    """A child would record for ever."""
    os.register_at_fork(before=entry_point(lambda: _end_on_this_thread("the process forked, as a DataLoader does")))
