"""Tells one run of a program from the next, where both have the same job key, as when one shell has started them."""

from __future__ import annotations

import contextlib
import math
import os
import time

from ....protocol import jobs
from ....protocol.ls_entry import Entry
from ... import STARTED_AT_NS
from . import kernel

_PARENT, _START = 1, 19  # Among the fields of `kernel.stat`.
_CLOCK_BOOTTIME = 7  # Some builds of Python have no name for it.
RESTART_COUNTS = {"slurm.restart_count": "SLURM_RESTART_COUNT", "torchrun.restart_count": "TORCHELASTIC_RESTART_COUNT"}


def key_of(process: Entry) -> tuple[object, ...]:
    """What the processes of this run have in common, and no other run has. An array's tasks count as one run."""
    labels = process.labels
    if "ray.job_id" in labels:
        return (process.job,)
    restarts = [os.environ.get(name) for name in RESTART_COUNTS.values()]
    if is_batch() or (jobs.number_in(os.environ, "SLURM_STEP_NUM_TASKS") or 0) > 1:
        return whole_job(process), labels.get("slurm.cluster"), labels.get("slurm.step_id"), *restarts
    return process.job, process.host, first_process(), *restarts


def whole_job(process: Entry) -> str:
    """The key of the process's job, or of the array that this is a task of."""
    return process.job if "ray.job_id" in process.labels else process.labels.get("slurm.array_job_id", process.job)


def has_restarts_left() -> bool:
    """Whether torchrun starts this rank again if it fails."""
    most, so_far = (jobs.number_in(os.environ, f"TORCHELASTIC_{name}") for name in ("MAX_RESTARTS", "RESTART_COUNT"))
    return (so_far or 0) < (most or 0)


def is_batch() -> bool:
    return os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_JOB_ID" in os.environ


def age() -> float:
    """The seconds since this process started, or the one that it was forked from."""
    return (time.perf_counter_ns() - STARTED_AT_NS) / 1e9


def began_at() -> float:
    return time.time() - age()


def age_of(pid: int) -> float:
    """The seconds since that process started. Infinite if it has ended, or if the system does not say."""
    fields = kernel.stat(pid, pid)
    return since_boot() - _start_in(fields) if fields else math.inf


def since_boot() -> float:
    return time.clock_gettime(_CLOCK_BOOTTIME)


def _start_in(fields: list[str]) -> float:
    return int(fields[_START]) / os.sysconf("SC_CLK_TCK")


def first_process() -> tuple[int, float]:
    """The pid and start time, since boot, of the oldest ancestor that is Python with the hook on, as a launcher is."""
    pid = os.getpid()
    first = pid, math.inf
    while fields := kernel.stat(pid, pid):
        if pid == os.getpid() or _has_the_hook(pid):
            first = pid, _start_in(fields)
        pid = int(fields[_PARENT])
    return first


def _has_the_hook(pid: int) -> bool:
    with contextlib.suppress(OSError):
        if os.readlink(f"/proc/{pid}/exe") == os.readlink("/proc/self/exe"):
            variables = kernel.read(pid, pid, "environ")
            return any(sign in variables for sign in ("PYTHONBREAKPOINT=raydbg", "RAYDBG_RETRY=", "RAYDBG_WATCH="))
    return False
