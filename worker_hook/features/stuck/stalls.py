"""The watchdog's decisions: how often to look, whether this rank has stalled, and what to do about that.

Nothing here reads a clock, a setting or torch. The watchdog passes in the time and torch's counters.
"""

from __future__ import annotations

import enum
import math

_TICKS = 12  # In the time that a collective may wait before it is reported.
_SHORTEST_TICK, _LONGEST_TICK = 0.1, 5.0
_LONGEST_TICK_WITH_GRACE = 2.0
_LONGEST_UNSUSPECTED = 60.0  # A rank that has waited less than this is not yet counted among those that wait.


class Action(enum.Enum):
    NOTHING = enum.auto()
    NOTE_PAUSE = enum.auto()  # Tell the other ranks that this one is paused, so that they wait longer.
    FOLLOW_WAIT = enum.auto()  # This rank waits, and may have to report a hang.
    SEE_IF_MISSED = enum.auto()  # This rank has long begun no call, so the others may have reported a hang.


class _InCall(str):
    """The mark of a thread that is in torch.distributed while no counter moves. It spells those counters out."""


def tick_seconds(*, hang_seconds: float, time_out: float, updates_peers: bool) -> float:
    """The time until the next look. A wait is reported after `hang_seconds`, and fails after `time_out`."""
    seconds = min(max(min(hang_seconds, time_out) / _TICKS, _SHORTEST_TICK), _LONGEST_TICK)
    return min(seconds, _LONGEST_TICK_WITH_GRACE) if updates_peers else seconds


class Stalls:
    """Remembers since when a rank has made no progress. A mark stands for one call that is under way."""

    def __init__(self) -> None:
        self.since = math.inf  # When the oldest stall began, as of the last look. Infinite if there was none.
        self._first_seen: dict[object, float] = {}  # By mark.
        self._cleared: set[object] = set()  # The marks behind which nothing was waiting.
        self._counters: object = None
        self._still_since = math.inf  # When the counters last moved.

    def look(self, now: float, counters: object, marks: set[object], *, is_in_call: bool, set_ups: int) -> None:
        """A stall is a group whose oldest call stays the same, or a thread in a call with nothing else going on."""
        if is_in_call:
            marks = {*marks, _InCall((counters, set_ups))}
        if counters != self._counters:
            self._counters, self._still_since = counters, now
        self._first_seen = {mark: self._first_seen.get(mark, now) for mark in marks}
        self._cleared &= marks
        moments = [moment for mark, moment in self._first_seen.items() if mark not in self._cleared]
        self.since = min(moments, default=math.inf)

    def action(self, now: float, *, hang_seconds: float, time_out: float, is_paused: bool) -> Action:
        if is_paused:
            return Action.NOTE_PAUSE
        if now - self.since > min(hang_seconds / 4, time_out / 4, _LONGEST_UNSUSPECTED):
            return Action.FOLLOW_WAIT
        if self.still_seconds(now) > hang_seconds:
            return Action.SEE_IF_MISSED
        return Action.NOTHING

    def marks_from(self, moment: float) -> set[object]:
        """The marks that were first seen at that moment."""
        return {mark for mark, first_seen in self._first_seen.items() if first_seen == moment}

    def clear(self, marks: set[object]) -> None:
        """Nothing was waiting behind these marks, so they count as no stall."""
        self._cleared |= marks

    def still_seconds(self, now: float) -> float:
        """For how long no counter has moved."""
        return now - self._still_since

    def forget_stillness(self) -> None:
        """This rank has seen the others' report. It looks for another only after its counters have moved again."""
        self._still_since = math.inf


def has_thread_in_call(marks: set[object]) -> bool:
    return any(isinstance(mark, _InCall) for mark in marks)
