"""Decides when memory is near enough to its limit for a snapshot, and whose that should be. Nothing here does I/O."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

BYTES_TO_SAVE = 80_000_000  # What the few processes that save at once may take together, with a margin.
_NEAR_SHARE, _LEAST_NEAR_BYTES, _MOST_NEAR_BYTES = 0.1, 250e6, 8e9  # Of the room that is left.
_NEAR_SECONDS = 5.0  # Until the limit, at the present rate.
_LEAST_USED, _URGENT_USED = 0.5, 0.75  # Shares of the limit.
_RATE_SECONDS = 2.0
_FAST_RATE = 1e9  # Bytes a second. The looks come often enough for a job that suddenly grows so fast.
_SHORTEST_WAIT, _WAIT_WHILE_STEADY, _LONGEST_WAIT = 0.25, 1.0, 5.0
_RENEWED_AT = 2 / 3  # Of the room that there was at the last snapshot.
_STALE_SECONDS = 600.0
_SLOT_SECONDS = 120.0  # After this long with no renewal, any process may take a slot over.
_HEAVIER = 1.2
_WEIGHED_SECONDS = 60.0


class Reading(NamedTuple):
    at: float  # In seconds.
    limit: int
    used: int  # By all that share the limit.
    own: int

    @property
    def room(self) -> int:
        return self.limit - self.used


class Nearness:
    def __init__(self) -> None:
        self._readings: deque[Reading] = deque()
        self._last_try: Reading | None = None

    def add(self, reading: Reading) -> None:
        if self._readings and self._readings[-1].limit != reading.limit:
            self._readings.clear()
        self._readings.append(reading)
        while len(self._readings) > 2 and self._readings[1].at < reading.at - _RATE_SECONDS:
            self._readings.popleft()

    @property
    def rate(self) -> float:
        first, last = self._readings[0], self._readings[-1]
        return max(0.0, (last.used - first.used) / (last.at - first.at)) if last.at > first.at else 0.0

    @property
    def weight(self) -> float:
        """How much this process has to do with it: its size in a minute, at its present rate."""
        first, last = self._readings[0], self._readings[-1]
        rate = (last.own - first.own) / (last.at - first.at) if last.at > first.at else 0.0
        return last.own + max(0.0, rate) * _WEIGHED_SECONDS

    @property
    def is_urgent(self) -> bool:
        return self._readings[-1].used >= _URGENT_USED * self._readings[-1].limit

    @property
    def seconds_to_next_look(self) -> float:
        room = self._readings[-1].room
        if room < 3 * _NEAR_SECONDS * self.rate:
            return _SHORTEST_WAIT
        return min(max((room - self._near_bytes) / _FAST_RATE, _WAIT_WHILE_STEADY), _LONGEST_WAIT)

    @property
    def is_due(self) -> bool:
        """Whether to save now. A job that is past a limit which Slurm only polls has nothing more to lose."""
        now, before = self._readings[-1], self._last_try
        if now.room > self._near_bytes or 0 <= now.room < BYTES_TO_SAVE:
            return False
        if before is None or before.limit != now.limit:
            return True
        has_grown = now.room < _RENEWED_AT * before.room if before.room > 0 else now.used > _HEAVIER * before.used
        return has_grown or (now.at > before.at + _STALE_SECONDS and self.rate > 0)

    def note_try(self) -> None:
        self._last_try = self._readings[-1]

    @property
    def _near_bytes(self) -> float:
        limit = self._readings[-1].limit
        steady = min(max(_NEAR_SHARE * limit, _LEAST_NEAR_BYTES), _MOST_NEAR_BYTES)
        return min(max(steady, self.rate * _NEAR_SECONDS), (1 - _LEAST_USED) * limit)


class Claimant(NamedTuple):
    """The process that has a slot."""

    process: str
    weight: float
    since: float


def slot_for(challenger: Claimant, claimants: Sequence[Claimant | None]) -> int | None:
    """The slot that it has, or else a free one, or else that of a process which is clearly lighter."""

    def weight_of(claimant: Claimant | None) -> float:
        if claimant is None:
            return -1.0
        if claimant.process == challenger.process:
            return -math.inf
        return claimant.weight if claimant.since > challenger.since - _SLOT_SECONDS else 0.0

    weights = list(map(weight_of, claimants))
    return weights.index(min(weights)) if _HEAVIER * min(weights) < challenger.weight else None
