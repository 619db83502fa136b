"""Asks a route for what is known of jobs that do not run, and answers `why`, `jobs --ended` and `open` from that."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Callable

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import count, format_duration
from ....common.text import one_line
from ....protocol import jobs
from ....protocol.features.ended import RECENT_DAYS, ListRecords, Records
from ....protocol.features.snapshots import Listed
from ....protocol.node_agent import OTHER_RAY_JOBS, RayTables
from ....protocol.selectors import Selector
from ....transport import slurm
from ...core.brokers.broker_set import BrokerSet
from ...core.processes.job_list import Job
from ...core.processes.process_list import ProcessList
from . import account, evidence, past_jobs
from .account import Account
from .past_jobs import PENDING, RUNNING, PastJob

_MOST_LISTED = 50
_MOST_NAMED = 5


class History:
    """`listed` are all the snapshots. With no `process_list`, Ray is not asked."""

    def __init__(
        self, brokers: BrokerSet, listed: Sequence[Listed], process_list: ProcessList | None, job: str = ""
    ) -> None:
        self._brokers, self._listed = brokers, listed
        self._running = process_list.entries if process_list else []
        self._clusters: list[RayTables] = []
        if process_list is not None:
            process_list.node_agents.read_ray_again(OTHER_RAY_JOBS)
            self._clusters = list(process_list.node_agents.ray.values())
        self.records = records_of(brokers, job)
        self.jobs = past_jobs.join(self.records, self._clusters, listed, self._running)

    def in_full(self, job: PastJob) -> PastJob:
        """The job with its steps and its log, which are read for one job at a time."""
        if job.slurm is None or job.slurm.log is not None or job.state == PENDING:
            return job
        records = records_of(self._brokers, job.id)
        found = past_jobs.join(records, [], self._listed, self._running)
        return next((again for again in found if again.id == job.id and again.slurm), job)


def records_of(brokers: BrokerSet, job: str) -> Records:
    if not brokers.route.is_pipe:
        from . import far_records

        return far_records.gather(job)
    answers, problems = brokers.ask_far_ends(ListRecords(job=job), Records)
    found = max(answers, key=lambda records: (records.has_slurm, records.has_accounting), default=Records())
    found.killed = list({note.noted_at: note for records in answers for note in records.killed}.values())
    found.has_ray = any(records.has_ray for records in answers)
    found.left_out += [f"a pod or host: {problem}" for problem in problems]
    return found


def job_named_by(selector: Selector) -> str:
    """The value of its `job=`. A bare number, which names no process, is taken for a job's too."""
    part = selector.only("job")
    if part is not None:
        return part.text.partition("=")[2].strip()
    return selector.text if re.fullmatch(r"[0-9]+([_+][0-9]+)?", selector.text) else ""


def explain(
    brokers: BrokerSet, process_list: ProcessList, list_snapshots: Callable[[], list[Listed]]
) -> Account | None:
    """For a selector that matches no process. None if the job may be running, or if nothing is known of any."""
    named, agents = job_named_by(process_list.selector), process_list.node_agents
    if not (named or process_list.selector.text.lower() == "all") or not agents.has_looked:
        return None
    history = History(brokers, list_snapshots(), process_list, named)
    if history.records.failure:
        return None
    found = _of_named(history, named) if named else _of_last(history)
    if agents.has_silent_nodes and not (named and history.records.slurm):
        return None
    if found is not None:
        found.lines.extend(f"Left out: {reason}." for reason in history.records.left_out)
    return found


def _of_named(history: History, named: str) -> Account | None:
    selector = Selector(f"job={named}")
    is_one_id = re.fullmatch(r"[0-9_+]+", named)  # Then the far end has chosen Slurm's records.
    matching = [job for job in history.jobs if selector.matches(job.known_as) or (is_one_id and job.slurm)]
    if any(job.state == RUNNING for job in matching):
        return None
    if not matching:
        if is_one_id and history.records.has_slurm:
            raise RaydbgError(_on_unknown(named, history.records), ErrorCode.NO_MATCH)
        return None
    # What ran inside an allocation is told with it. Of a key that was used again, the last run counts.
    runs = [job for job in matching if job.slurm] or matching
    matching = list({job.id: job for job in runs}.values())
    died = [job for job in matching if job.has_died]
    chosen = max(died, key=lambda job: bool(job.snapshots), default=matching[-1])
    found = account.of(history.in_full(chosen), time.time())
    if len(matching) > 1:
        states = Counter(job.state for job in matching)
        summary = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
        which = " This is one that did not end well:" if died else ""
        found.lines.insert(0, f"job={named} means several: {summary}.{which}")
    if chosen.slurm is None and (earlier := sum(job.id == chosen.id for job in runs) - 1):
        found.lines.append(
            f"This is the last run with that id. For {count(earlier, 'earlier one')}, see: raydbg snapshots"
        )
    if chosen.slurm is None and history.records.has_slurm and jobs.slurm_id(chosen.known_as.labels):
        found.lines.append("Slurm has no record of it any more.")
    return found


def _of_last(history: History) -> Account | None:
    since = time.time() - RECENT_DAYS * 86400
    ended = [job for job in history.jobs if job.has_run and (job.ended_at or 0) > since]
    pending = [job for job in history.jobs if job.state == PENDING]
    requeued = [job for job in pending if job.earlier is not None]
    candidates = sorted([*ended, *requeued], key=lambda job: (job.earlier or job).ended_at or 0) or pending
    if not candidates:
        return None
    chosen = history.in_full(candidates[-1])
    found = account.of(chosen, time.time())
    found.lines.insert(0, "No running job was found." + (" This is the last that ended:" if chosen.has_run else ""))
    for state, words in ((PENDING, "Pending"), (RUNNING, "Running, with no Python process")):
        if others := [job.id for job in history.jobs if job.state == state and job.id != chosen.id]:
            more = f" and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
            found.lines.append(f"{words}: job {', '.join(others[:_MOST_NAMED])}{more}.")
    return found


def _on_unknown(job: str, records: Records) -> str:
    if records.has_accounting:
        return f"Slurm knows no job {job} of yours, and no snapshot is of it; see: raydbg jobs --ended"
    return (
        f"nothing was kept of job {job}: no snapshot is of it, and without sacct, Slurm forgets a job some minutes "
        "after its end; check the id with: raydbg jobs --ended"
    )


def rows(brokers: BrokerSet, process_list: ProcessList, listed: Sequence[Listed]) -> list[Job]:
    """The pending jobs, and then those that have ended recently, the newest first."""
    history = History(brokers, listed, process_list)
    for reason in filter(None, [history.records.failure, *history.records.left_out]):
        brokers.on_gap(reason)
    since = time.time() - RECENT_DAYS * 86400
    found = [job for job in reversed(history.jobs) if job.state != RUNNING and (job.ended_at or math.inf) > since]
    if len(found) > _MOST_LISTED:
        brokers.on_gap(f"{count(len(found) - _MOST_LISTED, 'older job')}; ask for one with: raydbg why job=ID")
    return list(map(_row, found[:_MOST_LISTED]))


def _row(job: PastJob) -> Job:
    hosts = sorted({snapshot.entry.host for snapshot in job.snapshots})
    nodes = slurm.host_names(job.slurm.nodes) if job.slurm and job.slurm.nodes else hosts
    row = Job(job.id, job.name, nodes, True if job.snapshots or job.killed else None, state=job.state)
    row.slurm_job = job.id if job.slurm else jobs.slurm_id(job.known_as.labels) or None
    row.ended_at, row.snapshots = job.ended_at, len(job.snapshots)
    return row


def is_waiting(brokers: BrokerSet, job: str) -> bool:
    """Whether this is one of Slurm's jobs that has not ended."""
    if not re.fullmatch(r"[0-9_+]+", job):
        return False
    return any(record.ended_at is None for record in records_of(brokers, job).slurm)


def to_open(
    brokers: BrokerSet, listed: Sequence[Listed], newest: Listed, list_processes: Callable[[], ProcessList]
) -> Listed:
    """The snapshot for a plain `open`. Raises RaydbgError if a job has died since `newest`, and has left none."""
    history = History(brokers, listed, None)
    if history.records.has_ray or "ray.job_id" in newest.entry.labels:
        with list_processes() as process_list:
            history = History(brokers, listed, process_list)
    attempts = [job.earlier or job for job in history.jobs]
    later = [job for job in attempts if job.has_died and (job.ended_at or 0) >= int(newest.header.happened_at)]
    if not later:
        return newest
    last = max(later, key=lambda job: (job.ended_at or 0, bool(job.snapshots)))
    if (best := evidence.of(history.in_full(last) if last.snapshots else last).best) is not None:
        return best
    entry, now = newest.entry, time.time()
    raise RaydbgError(
        one_line(
            f"job {last.id} has ended since the last snapshot ({last.state}, "
            f"{format_duration(now - (last.ended_at or now))} ago), and left none; see: raydbg why job={last.id}"
        )
        + "\n"
        + one_line(
            f"The last snapshot is of {entry.name}, in job {jobs.name_of(entry)}, {newest.header.ago(now)}: "
            f"raydbg open {entry.id}"
        ),
        ErrorCode.NO_MATCH,
    )
