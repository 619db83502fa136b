"""Puts into words how a job has ended, or why it is pending. Nothing here does I/O."""

from __future__ import annotations

from typing import NamedTuple

from ....common.formats import count, format_duration, format_size
from ....common.signals import signal_name
from ....protocol.features.ended import SlurmRecord
from ....protocol.ls_entry import Entry
from . import evidence
from .evidence import Evidence
from .past_jobs import COMPLETED, PENDING, PastJob

_ENDS = {
    COMPLETED: "ended with status 0",
    "failed": "failed",
    "preempted": "was preempted",
    "requeued": "was requeued",
    "deadline": "was ended at its deadline",
    "boot_fail": "found that a node would not boot",
    "out_of_memory": "ran out of memory",
}
# By the start of Slurm's reason. The first that fits counts.
_WAITS = {
    "Priority": "other jobs come before it",
    "Resources": "it is next, and waits for nodes to come free",
    "DependencyNeverSatisfied": "it depends on a job that has not ended as required, so it will never start",
    "Dependency": "it waits for another job",
    "BeginTime": "its start time has not come",
    "JobHeldUser": "you have held it; `scontrol release` lets it go",
    "JobHeldAdmin": "an administrator has held it",
    "JobHoldMaxRequeue": "it was requeued too often, and is held",
    "JobArrayTaskLimit": "as many of its array's tasks run as may at once",
    "launch failed": "it could not be started on its nodes, and is held",
    "ReqNodeNotAvail": "nodes that it needs are down, or reserved",
    "Nodes required": "nodes that it needs are down, or reserved",
    "Reservation": "it waits for its reservation",
    "Licenses": "it waits for a licence",
    "PartitionTimeLimit": "it asks for more time than its partition allows",
    "PartitionNodeLimit": "it asks for a number of nodes that its partition does not allow",
    "PartitionConfig": "it asks for more than its partition has",
    "Partition": "its partition takes no jobs now",
    "QOS": "it is over a limit of its quality of service",
    "Assoc": "it is over a limit of your account",
}
_SIGNALS_THAT_SHELLS_REPORT = (6, 7, 9, 11, 15)


class Account(NamedTuple):
    verdict: str  # "pending" or "ended"
    lines: list[str]
    suspects: list[Entry]
    next: list[str]  # The words of a command of ours.
    job: str
    snapshot: str | None = None


def of(job: PastJob, now: float) -> Account:
    if job.state == PENDING:
        return _of_pending(job, now)
    found = evidence.of(job)
    lines = [_headline(job, found, now), *found.sentences, *_on_record(job)]
    if found.best is None and job.has_run and job.state != COMPLETED:
        lines.append(_on_nothing_kept(job, found))
    words = ["open", found.best.entry.id] if found.best else ["jobs", "--ended"]
    return Account(
        "ended",
        lines,
        [found.suspect] if found.suspect else [],
        words,
        job.id,
        found.best.entry.id if found.best else None,
    )


def _of_pending(job: PastJob, now: float) -> Account:
    record = job.slurm
    if record is None:
        lines = [f"Job {job.id} is pending. Ray says: {job.ray.reason if job.ray else ''}"]
        return Account(PENDING, lines, [], ["why", f"job={job.id}"], job.id)
    words = next((words for start, words in _WAITS.items() if record.reason.startswith(start)), "")
    if not record.reason:
        why = "Slurm has not looked at it yet"
    elif record.restarts and record.reason == "BeginTime":
        why = "Slurm lets a requeued job wait for a while"
    else:
        why = f"{words} ({record.reason})" if words else f"Slurm's reason is {record.reason}"
    lines = [f"Job {job.id} is pending: {why}."]
    if record.dependency:
        lines.append(f"Its dependency is {record.dependency}.")
    if (record.started_at or 0) > now:
        lines.append(f"Slurm expects it to start in {format_duration((record.started_at or 0) - now)}.")
    ask_again = ["why", f"job={job.id.partition('_[')[0]}"]
    if record.restarts:
        lines.append(f"It has been requeued {count(record.restarts, 'time')}.")
    if job.earlier is not None and record.restarts:
        before = of(job.earlier, now)
        lines += [before.lines[0].replace(f"Job {job.id}", "Its last attempt", 1), *before.lines[1:]]
        return Account(PENDING, lines, before.suspects, before.next if before.next[0] == "open" else ask_again, job.id)
    return Account(PENDING, lines, [], ask_again, job.id)


def _headline(job: PastJob, found: Evidence, now: float) -> str:
    ago = f"{format_duration(now - (job.ended_at or now))} ago"
    if job.slurm is None and job.ray is None:
        how = "has failed" if job.has_died else "no longer runs here"
        near = ", when it was near its memory's limit" if found.may_have_run_out else ""
        unknown = "" if job.has_died else ", and nothing says how it ended"
        return f"Job {job.id} {how}{unknown}. Its last trace is from {ago}{near}."
    how = _how_it_ended(job, found)
    if not job.has_run:
        return f"Job {job.id} {how} {ago}, before it started."
    guess = ", most likely for lack of memory" if found.may_have_run_out and not found.ran_out_of_memory else ""
    return f"Job {job.id} {how} {ago}, after {format_duration((job.ended_at or 0) - (job.started_at or 0))}{guess}."


def _how_it_ended(job: PastJob, found: Evidence) -> str:
    record = job.slurm
    if found.ran_out_of_memory:
        return "ran out of memory"
    if job.state == "timeout":
        limit = f" ({format_duration(record.time_limit)})" if record and record.time_limit else ""
        return f"reached its time limit{limit}"
    if job.state == "cancelled":
        return f"was cancelled by {record.cancelled_by}" if record and record.cancelled_by else "was cancelled"
    if job.state == "node_fail" and record is not None:
        named = [f"{node} ({reason})" for node, reason in record.down_nodes.items()]
        named = named or ([record.log.failed_node] if record.log and record.log.failed_node else [])
        return f"lost the node {', '.join(named)}" if named else "lost one of its nodes"
    return _ENDS.get(job.state, "ended")


def _on_record(job: PastJob) -> list[str]:
    if job.slurm is not None:
        return _on_slurms_record(job.slurm, job) if job.has_run else []
    if job.ray is None:
        return []
    if not job.ray.submission:
        return ["Ray keeps no exit status of a driver that was not submitted as a job."] if job.state == "ended" else []
    return [] if job.state == COMPLETED else [f"Ray: {job.ray.state}. {job.ray.reason}".strip()]


def _on_slurms_record(record: SlurmRecord, job: PastJob) -> list[str]:
    facts = [f"{record.state} on {record.nodes}"]
    if record.status and not record.is_status_exact and record.status in _SIGNALS_THAT_SHELLS_REPORT:
        facts.append(f"exit status {record.status} or {record.status + 128}, which sacct does not tell apart")
    elif record.status:
        facts.append(f"exit status {record.status}")
    elif record.signal and job.state == "failed":
        facts.append(f"killed by {signal_name(record.signal)}")
    peak = max(record.steps, key=lambda step: step.peak_bytes, default=None)
    if peak is not None and peak.peak_bytes:
        facts.append(f"the largest task took {format_size(peak.peak_bytes)}, on {peak.peak_node}")
    lines = [f"Slurm: {'; '.join(facts)}."]
    failed = [step.id for step in record.steps if step.state in ("FAILED", "OUT_OF_MEMORY") or step.signal]
    if failed and job.state == COMPLETED:
        lines.append(
            f"Its script went on after {count(len(failed), 'step')} that did not end well, such as {failed[0]}."
        )
    return [*lines, f"Its log is {record.log.file}"] if record.log else lines


def _on_nothing_kept(job: PastJob, found: Evidence) -> str:
    if job.state != "cancelled" and job.slurm is not None and "_" in job.id:
        array = job.id.partition("_")[0]
        return (
            f"No snapshot was kept of this task. Of tasks that fail alike, a few are saved; see: raydbg why job={array}"
        )
    if job.state == "timeout" or found.ran_out_of_memory:
        return (
            "No snapshot was kept. One is saved before a limit if the hook is on and the job uses torch or Ray, "
            "or has RAYDBG_WATCH=1."
        )
    if job.state == "cancelled":
        return "No snapshot was kept, since a cancel gives no warning. Next time, run `raydbg snapshot all` first."
    return "No snapshot was kept. With the hook on, a job leaves one if its script starts and then raises an error."
