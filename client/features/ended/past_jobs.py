"""Joins Slurm's and Ray's records with the snapshots and the launchers' notes, job by job. Nothing here does I/O."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence

from ....protocol import jobs
from ....protocol.features import snapshots
from ....protocol.features.ended import KilledProcess, Records, SlurmRecord
from ....protocol.features.snapshots import Listed
from ....protocol.ls_entry import Entry
from ....protocol.node_agent import RayJob, RayTables
from ....transport import slurm

RUNNING, PENDING, COMPLETED, FAILED, ENDED = "running", "pending", "completed", "failed", "ended"
_RAYS_STATES = {"SUCCEEDED": COMPLETED, "STOPPED": "cancelled", "KILLED": FAILED}
_CLOCK_SLACK = 60.0  # Between a node and the controller.
_NEXT_ATTEMPT_SLACK = 10.0


@dataclasses.dataclass
class PastJob:
    """A job that has ended or is pending. A running one of Slurm's is there too, so that its snapshots are known."""

    id: str
    name: str
    state: str  # One of the words above, or another of Slurm's in lower case. ENDED if nothing says how.
    started_at: float | None
    ended_at: float | None
    known_as: Entry  # For a selector to match.
    slurm: SlurmRecord | None = None
    ray: RayJob | None = None
    snapshots: list[Listed] = dataclasses.field(default_factory=list)  # The oldest first.
    killed: list[KilledProcess] = dataclasses.field(default_factory=list)
    earlier: PastJob | None = None  # The attempt before a requeue.

    @property
    def has_run(self) -> bool:
        return self.ended_at is not None and self.started_at is not None

    @property
    def has_died(self) -> bool:
        return self.has_run and self.state not in (COMPLETED, ENDED)


def join(
    records: Records, clusters: Iterable[RayTables], listed: Sequence[Listed], running: Iterable[Entry]
) -> list[PastJob]:
    """Each job's last attempt, the newest last."""
    listed = sorted(listed, key=lambda snapshot: snapshot.header.happened_at)
    by_id: dict[str, PastJob] = {}
    attempts = [_of_slurm(record, listed, records.killed) for record in records.slurm]
    for attempt in attempts:
        earlier = by_id.get(attempt.id)
        attempt.earlier = earlier if earlier and earlier.has_run and attempt.state == PENDING else None
        by_id[attempt.id] = attempt
    of_ray = [_of_ray(job, tables.cluster, listed) for tables in clusters for job in tables.other_jobs]
    known = {key for job in (*attempts, *of_ray) for key in map(id, [*job.snapshots, *job.killed])}
    rest = _known_by_files_alone(
        [snapshot for snapshot in listed if id(snapshot) not in known],
        [killed for killed in records.killed if id(killed) not in known],
    )
    for job in rest:
        if (last := by_id.get(job.id)) and last.slurm and last.slurm.restarts and not last.earlier:
            last.earlier = job
    live = {entry.job for entry in running}
    rest = [job for job in rest if job.known_as.job not in live and job.id not in by_id]
    return sorted([*by_id.values(), *of_ray, *rest], key=lambda job: job.ended_at or math.inf)


def _of_slurm(record: SlurmRecord, listed: Sequence[Listed], killed: Sequence[KilledProcess]) -> PastJob:
    state = record.state.lower()
    if record.state in slurm.NOT_ENDED:
        state = PENDING if record.state in slurm.PENDING else RUNNING
    started_at = record.started_at if record.nodes and state != PENDING else None
    labels = {"slurm.job_id": record.number, "slurm.array_job_id": record.id.partition("+")[0].partition("_")[0]}
    job = PastJob(record.id, record.name, state, started_at, record.ended_at, Entry("", job=record.id, labels=labels))
    job.slurm = record

    def is_its(entry: Entry, moment: float) -> bool:
        """Slurm uses an id again after a requeue, and on another cluster."""
        is_in_time = (started_at or math.inf) - _NEXT_ATTEMPT_SLACK < moment < (job.ended_at or math.inf) + _CLOCK_SLACK
        return is_in_time and entry.labels.get("slurm.job_id") == record.number

    job.snapshots = [snapshot for snapshot in listed if is_its(snapshot.entry, snapshot.header.happened_at)]
    job.killed = [note for note in killed if is_its(note.entry, note.noted_at)]
    return job


def _of_ray(record: RayJob, cluster: str, listed: Sequence[Listed]) -> PastJob:
    known_as = Entry("", job=f"{record.id}@{cluster}")
    known_as.labels = {"ray.job_id": record.id, "ray.submission_id": record.submission}
    state = _RAYS_STATES.get(record.state, record.state.lower())
    started_at = None if state == PENDING else record.started_at
    job = PastJob(jobs.name_of(known_as), record.name, state, started_at, record.ended_at, known_as, ray=record)
    job.snapshots = [snapshot for snapshot in listed if snapshot.entry.job == known_as.job]
    last_seconds = (job.ended_at or 0) - _CLOCK_SLACK
    if state == ENDED and any(
        _ends_a_job(found) and found.header.happened_at > last_seconds for found in job.snapshots
    ):
        job.state = FAILED
    return job


def _ends_a_job(snapshot: Listed) -> bool:
    may_go_on = snapshot.header.was_survivable or snapshots.WILL_RESTART in snapshot.entry.labels
    return snapshot.header.cause == snapshots.EXCEPTION and not may_go_on


def _known_by_files_alone(listed: Sequence[Listed], killed: Sequence[KilledProcess]) -> list[PastJob]:
    found: list[PastJob] = []
    last_runs: dict[str, PastJob] = {}
    for snapshot in listed:
        header = snapshot.header
        if not header.is_failure or header.was_survivable:
            continue
        job = last_runs.get(header.entry.job)
        is_new_run = job is None or _attempt_of(job.known_as) != _attempt_of(header.entry)
        if job is None or is_new_run or _began_after(snapshot, job):
            job = last_runs[header.entry.job] = _new_job(header.entry, header.run_began_at or header.happened_at)
            found.append(job)
        job.snapshots.append(snapshot)
        job.ended_at = header.happened_at
        job.state = FAILED if _ends_a_job(snapshot) else job.state
    for note in killed:
        job = next((job for job in reversed(found) if _was_launched_by(job, note)), None)
        if job is None:
            found.append(job := _new_job(note.entry, note.launched_at))
        job.killed.append(note)
        job.state, job.ended_at = FAILED, max(note.noted_at, job.ended_at or 0)
    return sorted(found, key=lambda job: job.ended_at or 0)


def _attempt_of(entry: Entry) -> str:
    return entry.labels.get("slurm.restart_count", "")


def _began_after(snapshot: Listed, job: PastJob) -> bool:
    """Only Slurm and Ray give each run an id of its own."""
    return not jobs.known_ids(snapshot.entry) and snapshot.header.run_began_at > (job.ended_at or 0)


def _was_launched_by(job: PastJob, note: KilledProcess) -> bool:
    if jobs.known_ids(note.entry):
        return job.known_as.job == note.entry.job and _attempt_of(job.known_as) == _attempt_of(note.entry)
    launcher = note.entry.host, str(note.launcher_pid)
    is_its = job.known_as.job == note.entry.job or any(
        (snapshot.entry.host, snapshot.entry.labels.get(jobs.PARENT_PID)) == launcher for snapshot in job.snapshots
    )
    return is_its and note.launched_at < (job.ended_at or 0) < note.noted_at + _CLOCK_SLACK


def _new_job(entry: Entry, started_at: float) -> PastJob:
    return PastJob(jobs.name_of(entry), entry.name, ENDED, started_at, started_at, entry)
