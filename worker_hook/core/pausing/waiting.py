"""The loop in which a stopped thread waits: it does the work that it is given, until something says how to resume."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Callable, Protocol

from ....protocol.armed import ITEM_LABEL
from ....protocol.ls_entry import Entry
from ....protocol.messages import SkipReason
from ....transport.reactor import Reactor
from ...runtime import guard
from .. import events
from ..tracing.step_plan import StepKind, StepPlan
from ..tracing.stop import Cause, Stop
from . import notices, timed_out
from .deadlines import Deadlines
from .skips import skips
from .work_queue import WorkQueue

_MOST_FAULTS = 20
_AFTER_A_FAULT_SECONDS = 0.05


class StoppedPause(Protocol):
    """What the loop needs of its `Pause`."""

    deadlines: Deadlines
    work_queue: WorkQueue
    was_attended: bool

    @property
    def reactor(self) -> Reactor: ...
    @property
    def entry(self) -> Entry: ...
    @property
    def session(self) -> object: ...
    @property
    def admission(self) -> str | None: ...
    @property
    def link_problem(self) -> str | None: ...

    def wait(self, done: Callable[[], object], timeout: float) -> bool: ...
    def restart_clock(self) -> None: ...
    def obey_peer_limit(self) -> None: ...
    def run_on_alone(self) -> StepPlan: ...


class Waiting:
    """One stop's wait. It runs on the stopped thread, without the lock."""

    def __init__(self, pause: StoppedPause, stop: Stop) -> None:
        self._pause = pause
        self._stop = stop
        self._notice = notices.WaitingNotice(stop, known=pause.session is not None)

    def until_told_to_resume(self) -> StepPlan | None:
        """Wait, and return how to resume. None means that the user wants pdb in the process's own terminal."""
        for _ in range(_MOST_FAULTS):
            with guard.Contained("a fault of raydbg's disturbed a pause"):
                return self._loop()
            time.sleep(_AFTER_A_FAULT_SECONDS)
        raise RuntimeError("the same pause failed again and again")

    def _loop(self) -> StepPlan | None:
        pause, deadlines, notice = self._pause, self._pause.deadlines, self._notice
        while True:
            admission, problem = pause.admission, pause.link_problem
            if admission in (SkipReason.MUTED, SkipReason.CAPPED):
                return self._pass_over(SkipReason(admission))
            is_listed = admission is not None or pause.session is not None
            if notice.prefers_local_pdb(pause.entry, is_listed, problem):
                return None
            notice.update(pause.entry, is_listed, problem, deadlines.resume_at - time.monotonic())
            if deadlines.peer_limit.is_reached:
                return self._give_way_to_peers()
            if pause.work_queue.waiting:
                if (plan := pause.work_queue.run_next()) is not None:
                    return plan
                if pause.session is not None:
                    pause.restart_clock()
            elif time.monotonic() >= deadlines.unattended_at:
                self._tell_features()
            elif time.monotonic() >= deadlines.timeout_at:
                return self._time_out()
            elif pause.session is None and notice.was_answered_with_enter():
                return None
            else:
                seconds = min(deadlines.resume_at, deadlines.unattended_at) - time.monotonic()
                pause.wait(partial(self._has_news, admission, problem), min(seconds, notice.poll_seconds))

    def _has_news(self, admission: str | None, problem: str | None) -> bool:
        pause = self._pause
        return bool(pause.work_queue.waiting) or (pause.admission, pause.link_problem) != (admission, problem)

    def _tell_features(self) -> None:
        """Tell the features that this pause is unattended."""
        self._pause.deadlines.unattended_at = math.inf
        limit = self._pause.deadlines.peer_limit
        seconds = limit.deadline + limit.seconds_to_save - time.monotonic()
        events.pause_unattended(self._pause.entry, self._stop, seconds)

    def _pass_over(self, reason: SkipReason) -> StepPlan:
        entry = self._pause.entry
        with self._pause.reactor:
            if self._stop.is_unrequested:
                skips.value.mute(entry.site, reason)
            self._stop.cancel(reason)
            skips.value.count_hit(entry.site, reason, None)
        if reason is SkipReason.CAPPED:
            notices.capped(entry)
        return StepPlan(StepKind.CONTINUE)

    def _time_out(self) -> StepPlan:
        self._skip_from_now_on()
        notices.timed_out(self._pause.entry, skipping=self._stop.is_unrequested)
        return self._pause.run_on_alone()

    def _give_way_to_peers(self) -> StepPlan:
        with self._pause.reactor:
            self._pause.obey_peer_limit()
        self._tell_features()
        if not self._pause.was_attended:
            self._skip_from_now_on()
        guard.say(notices.peers_cannot_wait(self._pause.entry))
        return self._pause.run_on_alone()

    def _skip_from_now_on(self) -> None:
        """Skip this breakpoint here and in the job's later processes. An armed one goes by its id, others by line."""
        entry, stop = self._pause.entry, self._stop
        is_known_by_line = stop.cause in (Cause.HOOK, Cause.CHECK)
        with self._pause.reactor:
            if is_known_by_line:
                skips.value.mute(entry.site, SkipReason.TIMED_OUT)
            stop.cancel(SkipReason.TIMED_OUT)
        if is_known_by_line:
            timed_out.note(entry.job, entry.site)
        elif stop.is_unrequested and ITEM_LABEL in entry.labels:
            timed_out.note(entry.job, entry.labels[ITEM_LABEL])
