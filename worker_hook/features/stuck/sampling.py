"""Looks at a process's threads again and again, to tell one that is slow from one that is stuck.

A process does that for itself, and a node agent for a process that it reads from outside.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from typing import Callable, NamedTuple

from ....protocol.features.stuck.samples import Place, SampledThread
from ....protocol.stacks import Frame, Thread
from ...core.inspection import kernel

_MOST_THREADS = 64
_MOST_PLACES = 12
_BUSY_SHARE = 0.05  # Of one core. On a crowded node, a thread that computes all the time gets little more.


class Sighting(NamedTuple):
    ident: int
    native_id: int | None
    thread: Thread


class _Tally:
    def __init__(self, pid: int, first: Sighting) -> None:
        self._pid, self._native_id, self._last = pid, first.native_id, first.thread
        self._began, self._activity = time.monotonic(), self._read_activity()
        self._counts: Counter[tuple[object, bool, bool]] = Counter()
        self._frames: dict[object, list[Frame]] = {}

    def add(self, thread: Thread) -> None:
        stack = tuple((frame.file, frame.line, frame.function) for frame in thread.frames)
        is_asleep = self._native_id is not None and kernel.is_asleep(self._pid, self._native_id)
        self._frames.setdefault(stack, thread.frames)
        self._counts[stack, is_asleep, thread.holds_gil] += 1
        self._last = thread

    def result(self, looks: int) -> SampledThread:
        places = [
            Place(self._frames[stack], round(count / looks, 2), is_asleep, holds_gil)
            for (stack, is_asleep, holds_gil), count in self._counts.most_common(_MOST_PLACES)
        ]
        found = SampledThread(self._last.name, places, self._last.paused)
        before, after = self._activity, self._read_activity()
        if before and after and self._native_id:
            found.ran = before != after or len(self._frames) > 1
            found.busy = after[0] - before[0] > _BUSY_SHARE * (time.monotonic() - self._began)
            if len(self._frames) == 1 and all(place.asleep for place in places):
                found.waits_on, found.wait = kernel.wait_of(self._pid, self._native_id)
        return found

    def _read_activity(self) -> tuple[float, int] | None:
        return kernel.activity(self._pid, self._native_id) if self._native_id else None


def sample(pid: int, look: Callable[[], list[Sighting]], seconds: float, looks: int) -> dict[int, SampledThread]:
    """Sample the threads, by ident, in the order of `look`. Those with code of the user's are kept before others."""
    tallies: dict[int, _Tally] = {}
    end = time.monotonic() + seconds
    taken = 0
    while True:
        found = look()
        kept = sorted(found, key=lambda sighting: all(frame.library for frame in sighting.thread.frames))[
            :_MOST_THREADS
        ]
        for sighting in filter(kept.__contains__, found):
            if sighting.ident not in tallies and len(tallies) < 2 * _MOST_THREADS:
                tallies[sighting.ident] = _Tally(pid, sighting)
            if sighting.ident in tallies:
                tallies[sighting.ident].add(sighting.thread)
        taken += 1
        left = end - time.monotonic()
        if left <= 0 and taken > 1:
            return {ident: tally.result(taken) for ident, tally in tallies.items()}
        # Uneven gaps, so that the looks do not fall in step with a loop of the job's.
        time.sleep(max(0, min(left, seconds / looks * (0.5 + os.urandom(1)[0] / 255))))
