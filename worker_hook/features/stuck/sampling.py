"""Looks at a process's threads again and again, to tell one that is slow from one that is stuck.

A process does that for itself, and a node agent for a process that it reads from outside.
"""

from __future__ import annotations

import _thread
import os
import re
import time
from collections import Counter, deque
from typing import Callable, NamedTuple

from ....protocol.features.stuck.samples import Place, Sample, SampledThread
from ....protocol.stacks import Frame, Thread
from ...core.inspection import kernel, memory_meter
from . import other_processes

_MOST_THREADS = 64
_MOST_PLACES = 12
_MOST_CHANGED = 8
_MEMORY_READINGS = 12
_BUSY_SHARE = 0.05  # Of one core. On a crowded node, a thread that computes all the time gets little more.
_NATIVE_BUSY_SHARE = 0.2  # Ray's and gloo's own threads take some of a core even at rest.
SHORT_SLEEP_SECONDS = 60.0
_LOOKS_AWAY = 2  # So many looks elsewhere, at the end, say that a thread has left its usual place.
Variables = dict[tuple[str, str], object]  # Plain values by function and name.


class Sighting(NamedTuple):
    ident: int
    native_id: int | None
    thread: Thread
    variables: Variables | None = None


class Changes:
    """Notes which variables take a new value. A number that grows as a clock does is no news."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], tuple[object, float]] = {}
        self._changed: dict[str, None] = {}

    def add(self, variables: Variables) -> None:
        now = time.monotonic()
        for key, value in variables.items():
            first, then = self._first.setdefault(key, (value, now))
            if isinstance(first, float) and isinstance(value, float):
                is_news = value < first or value - first > 2 * (now - then) + 1
            else:
                is_news = value != first
            if is_news:
                self._changed[key[1]] = None

    @property
    def names(self) -> list[str]:
        return sorted(self._changed)[:_MOST_CHANGED]


class _Tally:
    def __init__(self, pid: int, first: Sighting) -> None:
        self.native_id = first.native_id
        self.changes = Changes()
        self._pid, self._last = pid, first.thread
        self._began, self._activity = time.monotonic(), self._read_activity()
        self._bytes = kernel.bytes_moved(pid, self.native_id) if self.native_id else 0
        self._counts: Counter[tuple[object, bool, bool]] = Counter()
        self._frames: dict[object, list[Frame]] = {}
        self._asleep_at: float | None = None  # Its seconds on a core, when it was last found asleep.
        self._latest: deque[object] = deque(maxlen=_LOOKS_AWAY)

    def add(self, sighting: Sighting) -> None:
        thread = sighting.thread
        stack = tuple((frame.file, frame.line, frame.function) for frame in thread.frames)
        is_asleep = self._is_asleep()
        self._frames.setdefault(stack, thread.frames)
        self._counts[stack, is_asleep, thread.holds_gil] += 1
        self._latest.append(stack)
        self._last = thread
        self.changes.add(sighting.variables or {})

    def result(self, looks: int) -> SampledThread:
        commonest = self._counts.most_common(_MOST_PLACES)
        places = [
            Place(self._frames[stack], round(count / looks, 2), is_asleep, holds_gil)
            for (stack, is_asleep, holds_gil), count in commonest
        ]
        found = SampledThread(self._last.name, places, self._last.paused, changed=self.changes.names)
        found.has_left = commonest[0][0][0] not in self._latest
        before, after = self._activity, self._read_activity()
        if before and after and self.native_id:
            seconds = time.monotonic() - self._began
            found.ran = before != after or len(self._frames) > 1
            found.busy = after[0] - before[0] > _BUSY_SHARE * seconds
            moved = kernel.bytes_moved(self._pid, self.native_id) - self._bytes if found.ran else 0
            found.moves_bytes = moved > other_processes.BYTES_PER_SECOND * seconds
            if places[0].asleep and not found.has_left:
                self._add_wait(found, self.native_id)
        return found

    def _add_wait(self, found: SampledThread, native_id: int) -> None:
        # A thread that polls may have woken just now, and then waits for the GIL, which this thread holds.
        for _ in range(3):
            found.waits_on, found.wait = kernel.wait_of(self._pid, native_id)
            if not found.ran or found.waits_on not in ("", "lock"):
                break
            time.sleep(0.001)
        if found.waits_on == "sleep":
            left = kernel.sleep_left(self._pid, native_id)
            found.is_short_sleep = left is not None and left <= SHORT_SLEEP_SECONDS
        elif found.waits_on == "io" and not found.ran and not _waits_for_work(found.places[0].frames):
            found.peers = other_processes.peers_of(self._pid, native_id)

    def _is_asleep(self) -> bool:
        """In the process itself, reading a file is slow beside a busy thread, and reading a clock is not."""
        if self.native_id is None:
            return False
        clock = kernel.cpu_seconds(self._pid, self.native_id) if self._pid == os.getpid() else None
        if clock is None or clock != self._asleep_at:
            is_asleep = kernel.is_asleep(self._pid, self.native_id)
            self._asleep_at = clock if is_asleep else None
            return is_asleep
        return True

    def _read_activity(self) -> tuple[float, int] | None:
        return kernel.activity(self._pid, self.native_id) if self.native_id else None


def only_line_of(thread: SampledThread) -> Frame | None:
    """The user's innermost frame, if the thread's stack never changed."""
    frames = thread.places[0].frames
    if any(place.frames != frames for place in thread.places):
        return None
    return next((frame for frame in reversed(frames) if not frame.library), None)


def _waits_for_work(frames: list[Frame]) -> bool:
    """Whether this is one of a pool's many workers. Finding the other end of a pipe is too slow to do for each."""
    return any(frame.function == "get" and frame.file.endswith("multiprocessing/queues.py") for frame in frames)


class Sampler:
    def __init__(self, pid: int) -> None:
        self.threads: dict[int, SampledThread] = {}  # By ident, in the order of `look`.
        self._pid = pid
        self._tallies: dict[int, _Tally] = {}
        self._family = other_processes.Family(pid)
        self._began = time.monotonic()
        self._cpu_before = self._cpu_of_threads()
        self._has_grown = False
        self._looks = 0

    def note_variables(self, sightings: list[Sighting]) -> None:
        """Take in the variables of a look that does not count towards the threads' places."""
        for sighting in sightings:
            if (tally := self._tally_of(sighting)) is not None:
                tally.changes.add(sighting.variables or {})
                if sighting.ident in self.threads:
                    self.threads[sighting.ident].changed = tally.changes.names

    def watch(self, look: Callable[[], list[Sighting]], seconds: float, looks: int) -> None:
        """Fill in `threads`. Those with code of the user's are kept before others."""
        end = time.monotonic() + seconds
        seen: dict[int, _Tally] = {}
        taken = 0
        meter = memory_meter.Meter(self._pid, seconds, _MEMORY_READINGS)
        while True:
            found = look()
            meter.read(is_last=time.monotonic() >= end)
            users_first = sorted(found, key=lambda sighting: all(frame.library for frame in sighting.thread.frames))
            kept = {sighting.ident for sighting in users_first[:_MOST_THREADS]}
            for sighting in found:
                if sighting.ident in kept and (tally := self._tally_of(sighting)) is not None:
                    seen[sighting.ident] = tally
                    tally.add(sighting)
            taken += 1
            left = end - time.monotonic()
            if left <= 0 and taken > 1:
                self._has_grown, self._looks = meter.sees_growth(), taken
                self.threads = {ident: tally.result(taken) for ident, tally in seen.items()}
                return
            # Uneven gaps, so that the looks do not fall in step with a loop of the job's.
            time.sleep(max(0, min(left, seconds / looks * (0.5 + os.urandom(1)[0] / 255))))

    def result(self, *, from_inside: bool) -> Sample:
        """The threads, with all that the kernel says of the process and of those around it."""
        sample = Sample(list(self.threads.values()), from_inside, has_grown=self._has_grown, looks=self._looks)
        peers = [pid for thread in sample.threads for pid in thread.peers]
        sample.programs, sample.deaths = self._family.describe(peers)
        in_python = {tally.native_id for tally in self._tallies.values()} | {_thread.get_native_id()}
        enough = _NATIVE_BUSY_SHARE * (time.monotonic() - self._began)
        sample.has_busy_native_thread = any(
            seconds - self._cpu_before.get(task, 0.0) > enough
            for task, seconds in self._cpu_of_threads().items()
            if task not in in_python
        )
        if any(thread.waits_on == "lock" and not thread.ran for thread in sample.threads):
            sample.has_openmp = bool(re.search(r"/lib(g|i)?omp", kernel.read(self._pid, self._pid, "maps")))
        return sample

    def _tally_of(self, sighting: Sighting) -> _Tally | None:
        if sighting.ident not in self._tallies and len(self._tallies) < 2 * _MOST_THREADS:
            self._tallies[sighting.ident] = _Tally(self._pid, sighting)
        return self._tallies.get(sighting.ident)

    def _cpu_of_threads(self) -> dict[int, float]:
        return {task: kernel.cpu_seconds(self._pid, task) or 0.0 for task in kernel.tasks_of(self._pid)}
