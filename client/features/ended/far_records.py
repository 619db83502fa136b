"""Gathers what the host at the end of a route knows of jobs that do not run."""

from __future__ import annotations

import psutil

from ....protocol.features.ended import Records, SlurmRecord
from ....storage import killed_processes
from . import job_log, slurm_records

_MOST_RECORDS = 500


def gather(job: str) -> Records:
    """`job` is one of Slurm's ids, or empty for all that are recent."""
    found = Records(killed=killed_processes.load(), has_ray=_has_ray())
    job = job if slurm_records.ID.fullmatch(job) else ""
    try:
        queued = slurm_records.from_squeue()
    except OSError as error:
        found.failure = f"squeue failed ({error})"
        return found
    if queued is None:
        return found
    try:
        accounted = slurm_records.from_sacct(job)
    except OSError as error:
        accounted = None
        found.left_out.append(f"Slurm's accounting, since sacct failed ({error})")
    found.has_slurm, found.has_accounting = True, accounted is not None
    records = slurm_records.joined(queued, accounted or [])
    records = [record for record in records if not job or slurm_records.is_named(record, job)]
    if len(records) > _MOST_RECORDS:
        found.left_out.append(f"{len(records) - _MOST_RECORDS:,} of Slurm's jobs; name one with job=")
        records = sorted(records, key=lambda record: _interest_of(record, is_named=bool(job)))[-_MOST_RECORDS:]
    found.slurm = sorted(records, key=lambda record: record.submitted_at)
    if job and len({record.number for record in records}) == 1:
        for record in [record for record in found.slurm if record.ended_at and record.nodes][-1:]:
            record.log = job_log.read(record)
            record.down_nodes = slurm_records.down_nodes(record) if record.state == "NODE_FAIL" else {}
    return found


def _interest_of(record: SlurmRecord, *, is_named: bool) -> tuple[bool, bool, float]:
    return record.ended_at is None, is_named and record.state != "COMPLETED", record.ended_at or 0.0


def _has_ray() -> bool:
    return any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"]))
