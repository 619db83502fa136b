"""Notices that a rank has stopped making progress in torch.distributed. `hang_report.py` takes over from there.

It runs on the waiting thread, a few times in each time-out. A healthy job pays for reading some counters and no more.
"""

from __future__ import annotations

import contextlib
import math
import time
from typing import TYPE_CHECKING, Callable

from ...core.process import current, waking
from ...integrations.torch import collectives_adapter, timeouts_adapter, torch_adapter
from ...integrations.torch.peers import peers
from ...runtime import live_frames, settings, threads
from ...runtime.fork import PerProcess

if TYPE_CHECKING:
    from .hang_report import Hang

_TICKS = 12  # In the time that a collective may wait before it is reported.
_SHORTEST_TICK, _LONGEST_TICK = 0.1, 5.0
_LONGEST_TICK_WITH_GRACE = 2.0
_LONGEST_UNSUSPECTED = 60.0  # A rank that has waited less than this is not yet counted among those that wait.
_OTHER_DEBUGGERS = ("trace_dispatch", "do_wait_suspend")  # Where pdb and debugpy hold a thread.


class _InCall(str):
    """The mark of a thread that is in torch.distributed while no counter moves. It spells those counters out."""


class _Watchdog:
    def __init__(self) -> None:
        self.set_ups = self.open_set_ups = 0
        self._since: dict[object, float] = {}  # When each mark of no progress was first seen.
        self._cleared: set[object] = set()  # The marks behind which nothing was waiting.
        self._hang: Hang | None = None
        self._is_busy = self._is_updating = False
        self._counters: object = None
        self._still_since = math.inf  # When they last moved.

    def tick(self) -> float | None:
        if not (self.open_set_ups or timeouts_adapter.process_groups()):
            return None
        shortest = timeouts_adapter.shortest()
        soonest = min(settings.hang(shortest), shortest)
        seconds = min(max(soonest / _TICKS, _SHORTEST_TICK), _LONGEST_TICK)
        # No frame is kept in a variable: it would keep the job's values alive after its function has returned.
        is_in_call = any(collectives_adapter.calls_of(frame) for _, frame in threads.of_the_job())
        since = self._stalled_since(is_in_call=is_in_call)
        is_paused = self._is_paused()
        if not self.open_set_ups and (is_armed() or peers.value.needs_updates):
            seconds = min(seconds, _LONGEST_TICK_WITH_GRACE)
            self._update_peers(is_paused=is_paused)
        if is_paused:
            self._aside(self._note_pause)
        elif time.monotonic() - since > min(soonest / 4, _LONGEST_UNSUSPECTED):
            self._aside(lambda: self._follow(since, seconds))
        elif not self._is_busy:
            self._hang = None
            if time.monotonic() - self._still_since > settings.hang(shortest):
                self._aside(self._see_if_missed)
        return seconds

    def _stalled_since(self, *, is_in_call: bool) -> float:
        """Infinite unless a group's oldest call stays the same, or this thread's call with nothing else going on."""
        state, marks = collectives_adapter.progress()
        if is_in_call:
            marks.add(_InCall((state, self.set_ups)))
        now = time.monotonic()
        if state != self._counters:
            self._counters, self._still_since = state, now
        self._since = {mark: self._since.get(mark, now) for mark in marks}
        self._cleared &= marks
        return min((moment for mark, moment in self._since.items() if mark not in self._cleared), default=math.inf)

    def _is_paused(self) -> bool:
        debugger = current.existing_debugger()
        if debugger is not None and debugger.has_stopped_thread():
            return True
        running = (each for _, innermost in threads.of_the_job() for each in live_frames.outward(innermost))
        return any(each.f_code.co_name in _OTHER_DEBUGGERS for each in running)

    def _aside(self, work: Callable[[], None]) -> None:
        """The store may not answer, and scouts must still be heard."""

        def run() -> None:
            try:
                work()
            finally:
                self._is_busy = False

        if self._is_busy:
            if self._hang is not None:
                self._hang.on_silent_store()
            return
        self._is_busy = True
        try:
            threads.start(run)
        except RuntimeError:
            self._is_busy = False

    def _update_peers(self, *, is_paused: bool) -> None:
        def run() -> None:
            try:
                peers.value.update(is_armed=is_armed(), is_paused=is_paused)
            finally:
                self._is_updating = False

        if not self._is_updating:
            self._is_updating = True
            try:
                threads.start(run)
            except RuntimeError:
                self._is_updating = False

    def _note_pause(self) -> None:
        from . import hang_report

        self._hang = None
        with contextlib.suppress(RuntimeError):  # The store has gone just now.
            hang_report.note_pause()

    def _see_if_missed(self) -> None:
        """The rank that has not arrived is the one whose snapshot tells the most."""
        from . import hang_report

        with contextlib.suppress(RuntimeError):
            if not self.open_set_ups and hang_report.save_if_reported(time.monotonic() - self._still_since):
                self._still_since = math.inf

    def _follow(self, since: float, tick_seconds: float) -> None:
        from .hang_report import Hang

        if self._hang is None or self._hang.since != since:
            self._hang = Hang(since, tick_seconds, is_set_up=bool(self.open_set_ups))
        marks = {mark for mark, moment in self._since.items() if moment == since}
        if not self._hang.step(is_in_call=any(isinstance(each, _InCall) for each in marks)):
            self._cleared |= marks


_watchdog = PerProcess(_Watchdog)


def is_armed() -> bool:
    """Whether a thread of this process is paused, or something stands that may pause one of the job's."""
    debugger = current.existing_debugger()
    return debugger is not None and bool(debugger.pauses() or (debugger.armed_items and debugger.armed_items.may_pause))


def on_set_up(change: int) -> None:
    watchdog = _watchdog.value
    watchdog.set_ups += 1
    watchdog.open_set_ups += change
    if watchdog.open_set_ups or timeouts_adapter.process_groups():
        waking.keep_thread((torch_adapter.rank_and_world() or [None])[0], watchdog.tick)
