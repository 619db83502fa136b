"""Notices that a rank has stopped making progress in torch.distributed. `hang_report.py` takes over from there.

It runs on the waiting thread, a few times in each time-out. A healthy job pays for reading some counters and no more.
`stalls.py` makes the decisions. This module reads the clock and the counters for it, and acts on what it decides.
"""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING, Callable

from ...core.process import current, waking
from ...integrations.torch import collectives_adapter, timeouts_adapter, torch_adapter
from ...integrations.torch.peers import peers
from ...runtime import live_frames, settings, threads
from ...runtime.fork import PerProcess
from .stalls import Action, Stalls, has_thread_in_call, tick_seconds

if TYPE_CHECKING:
    from .hang_report import Hang

_OTHER_DEBUGGERS = ("trace_dispatch", "do_wait_suspend")  # Where pdb and debugpy hold a thread.


class _Watchdog:
    def __init__(self) -> None:
        self.set_ups = self.open_set_ups = 0
        self._stalls = Stalls()
        self._hang: Hang | None = None
        self._background, self._updating = threads.OneAtATime(), threads.OneAtATime()

    def tick(self) -> float | None:
        if not (self.open_set_ups or timeouts_adapter.process_groups()):
            return None
        time_out = timeouts_adapter.shortest()
        hang_seconds = settings.hang(time_out)
        # No frame is kept in a variable: it would keep the job's values alive after its function has returned.
        is_in_call = any(collectives_adapter.calls_of(frame) for _, frame in threads.of_the_job())
        counters, marks = collectives_adapter.progress()
        self._stalls.look(time.monotonic(), counters, marks, is_in_call=is_in_call, set_ups=self.set_ups)
        is_paused = self._is_paused()
        updates_peers = not self.open_set_ups and (is_armed() or peers.value.needs_updates)
        if updates_peers:
            self._updating.start(lambda: peers.value.update(is_armed=is_armed(), is_paused=is_paused))
        seconds = tick_seconds(hang_seconds=hang_seconds, time_out=time_out, updates_peers=updates_peers)
        since = self._stalls.since
        action = self._stalls.action(
            time.monotonic(), hang_seconds=hang_seconds, time_out=time_out, is_paused=is_paused
        )
        if action is Action.NOTE_PAUSE:
            self._in_background(self._note_pause)
        elif action is Action.FOLLOW_WAIT:
            self._in_background(lambda: self._follow(since, seconds))
        elif not self._background.is_busy:
            self._hang = None
            if action is Action.SEE_IF_MISSED:
                self._in_background(self._see_if_missed)
        return seconds

    def _is_paused(self) -> bool:
        debugger = current.existing_debugger()
        if debugger is not None and debugger.has_stopped_thread():
            return True
        running = (frame for _, innermost in threads.of_the_job() for frame in live_frames.outward(innermost))
        return any(frame.f_code.co_name in _OTHER_DEBUGGERS for frame in running)

    def _in_background(self, work: Callable[[], None]) -> None:
        """Run `work` on a background thread: the store may not answer, and node agents must still be heard."""
        if self._background.is_busy and self._hang is not None:
            self._hang.on_silent_store()
        self._background.start(work)

    def _note_pause(self) -> None:
        from . import hang_report

        self._hang = None
        with contextlib.suppress(RuntimeError):  # The store has gone just now.
            hang_report.note_pause()

    def _see_if_missed(self) -> None:
        """Save a snapshot if the others have reported a hang. That of the rank that has not arrived tells the most."""
        from . import hang_report

        with contextlib.suppress(RuntimeError):
            if not self.open_set_ups and hang_report.save_if_reported(self._stalls.still_seconds(time.monotonic())):
                self._stalls.forget_stillness()

    def _follow(self, since: float, seconds: float) -> None:
        from .hang_report import Hang

        if self._hang is None or self._hang.since != since:
            self._hang = Hang(since, seconds, is_set_up=bool(self.open_set_ups))
        marks = self._stalls.marks_from(since)
        if not self._hang.step(is_in_call=has_thread_in_call(marks)):
            self._stalls.clear(marks)


_watchdog = PerProcess(_Watchdog)


def is_armed() -> bool:
    """Whether a thread of this process is paused, or something is armed that may pause one of the job's."""
    debugger = current.existing_debugger()
    return debugger is not None and bool(debugger.pauses() or (debugger.armed_items and debugger.armed_items.may_pause))


def on_set_up(change: int) -> None:
    watchdog = _watchdog.value
    watchdog.set_ups += 1
    watchdog.open_set_ups += change
    if watchdog.open_set_ups or timeouts_adapter.process_groups():
        waking.keep_thread((torch_adapter.rank_and_world() or [None])[0], watchdog.tick)
