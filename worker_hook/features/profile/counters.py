"""What the kernel has counted for a process between two moments: its threads' time on cores, and any throttling."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from ....common.formats import format_ranks
from ....protocol.features.profile import Cores, Recording, Usage
from ...core.inspection import cgroups, kernel

_BUSY = 0.2  # Of the time, running or ready to.
_COMMUNICATES = re.compile(r"gloo|nccl", re.IGNORECASE)  # In the name of a process group's thread.
_GPU_IN_USE = re.compile(r"/dev/(nvidia-uvm|kfd)$", re.MULTILINE)


class Quota(NamedTuple):
    cores: float
    period: float  # In seconds.
    throttled_periods: int


class Counters:
    """Starts counting as it is made."""

    def __init__(self, pid: int, proc: Path = Path("/proc")) -> None:
        self._pid, self._proc = pid, proc
        self._quotas = quotas_of(pid, proc)
        self._began = time.monotonic()
        self._first = self._read_tasks()
        self._last = self._first
        self._seconds = 0.0
        self._names: dict[int, str] = {}
        self._allowed: set[int] = set()
        self._uses_gpu = bool(_GPU_IN_USE.search(kernel.read(pid, pid, "maps")))

    def stop(self) -> None:
        self._last, self._seconds = self._read_tasks(), time.monotonic() - self._began
        self._names = {task: kernel.read(self._pid, task, "comm") for task in self._last}
        for task in self._last:  # OpenMP may have bound each thread to one core.
            with contextlib.suppress(OSError):
                self._allowed |= os.sched_getaffinity(task)

    def usage_of(self, task: int) -> Usage | None:
        """None unless the thread was there at both moments, and the kernel keeps such figures."""
        if task not in self._first or task not in self._last:
            return None
        running, queued = self._change_of(task)
        return Usage(self._seconds, running, queued, unknown=max(0.0, self._seconds - running - queued))

    def add_to(self, recording: Recording) -> None:
        ready = {task: sum(self._change_of(task)) / self._seconds for task in self._last}
        communicating = {task for task, name in self._names.items() if _COMMUNICATES.search(name)}
        busy = [task for task, share in ready.items() if share >= _BUSY and task not in communicating]
        cores = recording.cores = Cores(format_ranks(self._allowed), round(sum(ready.values()), 2), len(busy))
        for name, quota in quotas_of(self._pid, self._proc).items():
            periods = quota.throttled_periods - self._quotas.get(name, quota).throttled_periods
            if (share := min(1.0, periods * quota.period / self._seconds)) > cores.throttled:
                cores.quota, cores.throttled = quota.cores, round(share, 2)
        recording.uses_gpu, recording.has_process_group = self._uses_gpu, bool(communicating)

    def _change_of(self, task: int) -> tuple[float, float]:
        (running, queued), (ran_before, queued_before) = self._last[task], self._first.get(task, (0.0, 0.0))
        return running - ran_before, queued - queued_before

    def _read_tasks(self) -> dict[int, tuple[float, float]]:
        found = {task: kernel.run_and_queue_seconds(self._pid, task) for task in kernel.tasks_of(self._pid)}
        return {task: seconds for task, seconds in found.items() if seconds is not None}


def quotas_of(pid: int, proc: Path) -> dict[str, Quota]:
    """The limits on CPU time of the cgroups above the process, by name."""
    found = {}
    for folder, name, version in cgroups.above(pid, "cpu", proc):
        files = ["cpu.max"] if version == "cgroup2" else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        figures = " ".join(cgroups.read(folder / file) for file in files).split()
        if len(figures) == 2 and all(map(str.isdecimal, figures)):
            quota, period = map(int, figures)
            throttled = cgroups.counts_in(folder / "cpu.stat").get("nr_throttled", 0)
            found[name] = Quota(quota / period, period / 1e6, throttled)
    return found
