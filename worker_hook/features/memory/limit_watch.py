"""Looks, on the resting thread, at how near the process's memory is to its limit. `near_limit.py` acts on that."""

from __future__ import annotations

import dataclasses
import math
import os
import time

from ....common.memory import report
from ....common.memory.report import Limit
from ...runtime import threads
from ...runtime.fork import PerProcess
from . import limits, relatives
from .nearness import Nearness, Reading

_SEARCH_SECONDS = 60.0  # A limit may change, and a step's processes do.
_MOST_OF_A_CORE = 0.0005
_GROWING_FAST = 0.5  # Seconds between looks. Below this, their cost does not count.


class _Watch:
    def __init__(self) -> None:
        self._gauges: list[limits.Gauge] = []
        self._step: list[int] = []  # Its processes, if Slurm adds those up.
        self._not_counted = 0  # Of their RSS.
        self._searched_at = -math.inf
        self._nearness = Nearness()
        self._saving = threads.OneAtATime()

    def look(self) -> float:
        if time.monotonic() > self._searched_at + _SEARCH_SECONDS:
            self._search()
        began = time.thread_time()
        nearness, limit = self._nearness, self._take_reading()
        seconds_spent = time.thread_time() - began
        if nearness.is_due and self._step and not self._saving.is_busy:
            self._search()
            self._not_counted = relatives.not_counted_by_slurm(self._step)
            limit = self._take_reading()
        if nearness.is_due and not self._saving.is_busy:
            nearness.note_try()
            self._announce(limit)
        seconds = nearness.seconds_to_next_look
        return seconds if seconds < _GROWING_FAST else max(seconds, seconds_spent / _MOST_OF_A_CORE)

    def _take_reading(self) -> Limit:
        readings = filter(None, map(self._read, self._gauges))
        limit, used = min(readings, key=lambda pair: pair[0].bytes - pair[1])
        self._nearness.add(Reading(time.monotonic(), limit.bytes, used, relatives.resident_bytes(os.getpid())))
        return dataclasses.replace(limit, used=used)

    def _search(self) -> None:
        self._searched_at = time.monotonic()
        found = {gauge: limit.kind for gauge in limits.gauges_of(os.getpid()) if (limit := gauge())}
        is_polled = report.SLURM_REQUEST in found.values() and relatives.slurm_kills_by_polling()
        step = relatives.of_slurm_step() if is_polled else []
        if step != self._step:
            self._step, self._not_counted = step, 0
        # At `ulimit -v` Python raises MemoryError, which has a snapshot of its own.
        self._gauges = [gauge for gauge, kind in found.items() if kind != report.ULIMIT]

    def _read(self, gauge: limits.Gauge) -> tuple[Limit, int] | None:
        if (limit := gauge()) is None:
            return None
        if limit.used is not None:
            return limit, limit.used
        sizes = list(map(relatives.resident_bytes, self._step))
        if self._not_counted and not all(sizes):  # One has ended, and no longer shares with the rest.
            self._searched_at = -math.inf
        return (limit, max(0, sum(sizes) - self._not_counted)) if sizes else None

    def _announce(self, limit: Limit) -> None:
        weight, is_urgent = self._nearness.weight, self._nearness.is_urgent

        def announce() -> None:
            from . import near_limit

            near_limit.announce(limit, weight, is_urgent=is_urgent)

        self._saving.start(announce)


_watch = PerProcess(_Watch)


def look() -> float:
    return _watch.value.look()
