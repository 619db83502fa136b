"""Tells the troubles that a job has outlived, as when its script went on to another step. Nothing here does I/O."""

from __future__ import annotations

from ....protocol.features import snapshots
from ....protocol.features.ended import SlurmRecord
from ....protocol.features.snapshots import Header
from .past_jobs import PastJob

_STEP = "slurm.step_id"
_LONGEST_WIND_UP = 120.0  # Seconds from the end of a job's last step to its own.


def snapshot(job: PastJob, header: Header) -> bool:
    """Whether the job has started something new since the process of this snapshot ended."""
    if header.cause == snapshots.EXCEPTION and snapshots.WILL_RESTART in header.entry.labels:
        return True
    if job.slurm is None or header.cause not in (snapshots.EXCEPTION, snapshots.MEMORY):
        return False
    own_step = header.entry.labels.get(_STEP, "")
    if own_step.isdecimal():
        return step(job, own_step)
    if any(later.run_began_at > header.happened_at for later in _failures(job)):
        return True
    return header.cause == snapshots.EXCEPTION and _starts_a_step(job, header.happened_at)


def step(job: PastJob, step_id: str) -> bool:
    """Whether the job went on after this step. Without sacct, only a snapshot of a later step can show that."""
    if job.slurm is None or not step_id.isdecimal():
        return False
    ended_at = next((known.ended_at for known in job.slurm.steps if known.id == step_id), None)
    if ended_at is None:
        steps = [later.entry.labels.get(_STEP, "") for later in _failures(job)]
        return any(later.isdecimal() and int(later) > int(step_id) for later in steps)
    if any(later.run_began_at >= ended_at and later.entry.labels.get(_STEP) != step_id for later in _failures(job)):
        return True
    return any(start >= ended_at for later, start in _starts(job.slurm).items() if later > int(step_id))


def long_ago(job: PastJob, step_id: str) -> bool:
    steps = job.slurm.steps if job.slurm else []
    ends = [known.ended_at for known in steps if known.id == step_id and known.ended_at]
    return any(end < (job.ended_at or 0) - _LONGEST_WIND_UP for end in ends)


def _starts_a_step(job: PastJob, since: float) -> bool:
    """Slurm's times are whole seconds."""
    return job.slurm is not None and any(start >= int(since) for start in _starts(job.slurm).values())


def _starts(record: SlurmRecord) -> dict[int, float]:
    return {int(known.id): known.started_at for known in record.steps if known.id.isdecimal() and known.started_at}


def _failures(job: PastJob) -> list[Header]:
    return [found.header for found in job.snapshots if found.header.is_failure and not found.header.was_survivable]
