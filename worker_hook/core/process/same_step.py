"""Holds the job's thread for a moment, once it has begun a given collective. `protocol/same_step.py` has the idea.

A profile function watches the thread, since it also sees each return from C, where collectives begin.
"""

from __future__ import annotations

import _thread
import contextlib
import sys
import time
from itertools import takewhile
from types import FrameType
from typing import Any

from ....common.errors import RaydbgError
from ....protocol.same_step import HOLD, READ_CLOCK, RELEASE, Clock, Hold
from ... import wrapping
from ...cpython import visits
from ...integrations.torch import collectives_adapter, dynamo_adapter, timeouts_adapter, torch_adapter
from ...runtime import guard, live_frames
from ...runtime.entry_point_registry import entry_point
from ...runtime.fork import PerProcess
from ..inspection import frames, stacks
from .handler import Context, Handler

_POLL_SECONDS = 0.005
_SHARE_OF_TIME_OUT = 0.25  # Of the time for which the other ranks wait in a collective.


class _Watcher:
    """Until it has been told where, it holds the thread wherever that is."""

    def __init__(self, seconds: float) -> None:
        self.ident = stacks.busiest_thread().ident
        self.place = Hold(0.0, seconds)
        self.held_at: Hold | None = None  # The place at which the thread waits.
        self.returning: FrameType | None = None  # A frame that is still on the stack, though it has run to its end.
        self.problem = ""
        self.is_over = False
        self._ends_at = time.monotonic() + seconds
        self._wake = _thread.allocate_lock()
        self._wake.acquire()

    def start(self) -> None:
        if not visits.visit(self.ident, self._begin):
            raise RaydbgError("its thread cannot be reached")

    def move_to(self, place: Hold) -> None:
        self.place = place
        self._ends_at = time.monotonic() + place.seconds_to_arrive + place.seconds_to_stay
        self._wake_thread()

    def end(self) -> None:
        self.is_over = True
        visits.withdraw(self.ident, self._begin)
        self._wake_thread()

    def is_outside(self, frame: FrameType | None) -> bool:
        names = self.place.outside_of
        stack = live_frames.outward(frame) if names else ()
        return not any(
            dynamo_adapter.is_compilers(caller) or (caller.f_code.co_name in names and frames.is_users(caller))
            for caller in stack
        )

    def _wake_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has been woken already.
            self._wake.release()

    def _begin(self, frame: FrameType) -> None:
        profiler = sys.getprofile()
        if profiler is None or type(getattr(profiler, "__self__", None)) is _Watcher:
            sys.setprofile(self._on_event)
        else:
            self.problem = "it runs a profiler of its own"

    @entry_point
    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        has_watched = False
        try:
            with guard.Contained("cannot hold this thread"):
                if event in ("return", "c_return") and not frames.is_ours(frame):
                    self._wait_if_there(frame, is_returning=event == "return")
                has_watched = True
        finally:
            if self.is_over or not has_watched or time.monotonic() > self._ends_at:
                self.is_over = True
                sys.setprofile(None)

    def _wait_if_there(self, frame: FrameType, *, is_returning: bool) -> None:
        give_up_at = None
        while not self.is_over:
            place = self.place
            if place.count and _clock().count(with_subgroups=place.with_subgroups) < place.count:
                return
            if not self.is_outside(frame.f_back if is_returning else frame) or _is_inside_raydbg(frame):
                return
            give_up_at = give_up_at or time.monotonic() + _SHARE_OF_TIME_OUT * timeouts_adapter.shortest()
            self.held_at, self.returning = place, frame if is_returning else None
            try:
                guard.note_handlers()
                seconds = min(self._ends_at, give_up_at) - time.monotonic()
                if not self._wake.acquire(timeout=max(0.0, seconds)):
                    self.is_over = True
            finally:
                self.held_at = self.returning = None


_watcher: PerProcess[_Watcher | None] = PerProcess(lambda: None, lambda parents, _: parents.end() if parents else None)


def release() -> bool:
    """Let the thread run on. False if it has done so already."""
    watcher, _watcher.value = _watcher.value, None
    if watcher is None:
        return False
    was_in_place = not watcher.is_over
    watcher.end()
    return was_in_place


def returning_frame() -> FrameType | None:
    return None if _watcher.value is None else _watcher.value.returning


def _is_inside_raydbg(frame: FrameType) -> bool:
    """Whether our code has called this, as when it answers a signal. A patch's wrapper does not count."""
    callers = takewhile(lambda caller: not frames.is_written_by_user(caller), live_frames.outward(frame))
    return any(frames.is_ours(caller) and caller.f_globals is not vars(wrapping) for caller in callers)


def _clock() -> Clock:
    clock = Clock((torch_adapter.rank_and_world() or (0, 0))[1])
    for name, size, number in collectives_adapter.collectives_begun():
        (clock.of_all_ranks if size == clock.world else clock.of_some_ranks)[name] = number
    return clock


def _watch(seconds: float) -> _Watcher:
    release()
    watcher = _watcher.value = _Watcher(seconds)
    watcher.start()
    return watcher


def _read_clock(seconds: float, context: Context) -> Clock:
    if not _clock().world:
        return Clock()
    if context.stopped_stacks():
        raise RaydbgError("it is paused")
    watcher = _watch(seconds)  # First, so that the thread cannot get ahead of the answer.
    clock = _clock()
    watcher.move_to(Hold(0.0, seconds, clock.count(with_subgroups=True) + 1))
    return clock


def _hold(place: Hold, context: Context) -> Clock:
    watcher = _watcher.value if place.count else _watch(place.seconds_to_stay)
    if watcher is None:
        raise RaydbgError("another command has come between")
    watcher.move_to(place)
    deadline = time.monotonic() + min(place.seconds_to_arrive, context.seconds)
    while watcher.held_at is not place:
        if not place.count and watcher.is_outside(live_frames.of_each_thread().get(watcher.ident)):
            break  # It may be idle. It is held as soon as it runs any Python.
        if watcher.problem or watcher.is_over or time.monotonic() > deadline:
            raise RaydbgError(watcher.problem or "it did not come to the end of a collective in time")
        time.sleep(_POLL_SECONDS)
    return _clock()


HANDLERS: list[Handler[Any, Any]] = [
    Handler(HOLD, _hold),
    Handler(READ_CLOCK, _read_clock),
    Handler(RELEASE, lambda _, context: release()),
]
