"""Whether this process is of the job that a point was set for."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from ....protocol import jobs
from ....protocol.ls_entry import Entry
from ....protocol.points import Point
from ... import EDITORS
from ...inspection import kernel

_CLOCK_BOOTTIME = 7  # Some builds of Python have no name for it.
_SLACK_SECONDS = 0.03  # The kernel rounds the start of a process down to a hundredth of a second.
_PARENT, _START = 1, 19  # Among the fields of `kernel.stat`.


def is_for(point: Point, age: float, process: Entry) -> bool:
    """`age` is the point's, in seconds.

    Only Slurm and Ray give each run an id of its own. Otherwise the next run from the same shell, or on the same
    MASTER_PORT, has the same key, and is told apart by when it began.
    """
    if process.job not in point.jobs:
        return False
    return bool(jobs.known_ids(process)) or sys.platform != "linux" or _age_of_run() >= age


def began_under(point: Point, age: float, process: Entry, *, starts_ray_job: bool) -> bool:
    """Whether this process's job has started since an editor set this point.

    The workers of a Ray job have that from their driver. A batch job is as old as its script, not as its newest step,
    unless that step starts a Ray job of its own.
    """
    if "ray.job_id" in process.labels:
        return point.id in os.environ.get(EDITORS, "").split()
    batch_job = process.labels.get("slurm.job_id") if os.environ.get("ENVIRONMENT") == "BATCH" else None
    if batch_job and not starts_ray_job and (point.earlier_jobs is None or batch_job in point.earlier_jobs):
        return False
    return sys.platform == "linux" and _age_of_run() < age + _SLACK_SECONDS


def _age_of_run() -> float:
    """That of this process's oldest ancestor which is Python with the hook on, as a launcher is."""
    pid, start = os.getpid(), float("inf")
    while fields := kernel.stat(pid, pid):
        if pid == os.getpid() or _has_the_hook(pid):
            start = int(fields[_START]) / os.sysconf("SC_CLK_TCK")
        pid = int(fields[_PARENT])
    return time.clock_gettime(_CLOCK_BOOTTIME) - start


def _has_the_hook(pid: int) -> bool:
    with contextlib.suppress(OSError):
        if os.readlink(f"/proc/{pid}/exe") == os.readlink("/proc/self/exe"):
            variables = kernel.read(pid, pid, "environ")
            return "PYTHONBREAKPOINT=raydbg" in variables or "RAYDBG_WATCH=" in variables
    return False
