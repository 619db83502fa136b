"""Decides whether this process belongs to the job for which an item was armed."""

from __future__ import annotations

import os
import sys

from ....protocol import jobs
from ....protocol.armed import ArmedItem
from ....protocol.ls_entry import Entry
from ... import EDITORS, markers
from ..inspection import runs

_SLACK_SECONDS = 0.03  # The kernel rounds the start of a process down to a hundredth of a second.


def is_for(item: ArmedItem, age: float, process: Entry) -> bool:
    """Whether this item, which is `age` seconds old, was armed for this process's run of its job.

    Only Slurm and Ray give each run an id of its own. Otherwise the next run from the same shell, or on the same
    MASTER_PORT, has the same key, and is told apart by when it began.
    """
    if item.awaited_job:
        return item.awaited_job in jobs.selecting_ids(process)
    if process.job not in item.jobs:
        return False
    return bool(jobs.known_ids(process)) or sys.platform != "linux" or _age_of_run() >= age


def began_under(item: ArmedItem, age: float, process: Entry, *, starts_ray_job: bool) -> bool:
    """Whether this process's job is of the editor's project, and has started since the editor armed this item.

    Children and Ray workers have that from their parent. A batch job is as old as its script, not as its newest step,
    unless that step starts a Ray job of its own.
    """
    is_inherited = item.id in os.environ.get(EDITORS, "").split()
    if is_inherited or "ray.job_id" in process.labels:
        return is_inherited
    if not markers.is_of_project(item.project):
        return False
    batch_job = process.labels.get("slurm.job_id") if runs.is_batch() else None
    if batch_job and not starts_ray_job and (item.earlier_jobs is None or batch_job in item.earlier_jobs):
        return False
    return sys.platform == "linux" and _age_of_run() < age + _SLACK_SECONDS


def _age_of_run() -> float:
    return runs.since_boot() - runs.first_process()[1]
