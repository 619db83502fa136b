"""The user's jobs, as `raydbg jobs` lists them, and the rule that a command acts on only one."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import count
from ....common.text import one_line
from ....protocol import jobs, node_agent
from ....protocol.ls_entry import Entry, iso_time
from ....protocol.node_agent import SlurmJob
from ....protocol.selectors import Selector
from .process_list import ProcessList

_JOBS_SHOWN = 20


@dataclasses.dataclass
class Job:
    id: str  # What `job=` takes.
    name: str
    nodes: list[str]
    hook: bool | None  # Whether any of its processes has the hook on. None if no process was seen.
    pauses: int = 0
    processes: int = 0
    slurm_job: str | None = None  # That of the allocation, which for a Ray job is not its own id.
    state: str = "running"  # Or pending, completed, failed, another of Slurm's, or ended where nothing says how.
    ended_at: float | None = None
    snapshots: int = 0  # Counted only for a job that has ended.

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "ended_at": iso_time(self.ended_at)}


def by_job(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Group entries by the job id that people know. What shares a single Ray job's allocation belongs to that job."""
    members: dict[str, list[Entry]] = {}
    for entry in entries:
        members.setdefault(entry.job, []).append(entry)
    by_allocation: dict[str, list[str]] = {}
    for key, (first, *_) in members.items():
        if "ray.job_id" in first.labels:
            by_allocation.setdefault(jobs.slurm_id(first.labels), []).append(key)
    for allocation, inside in by_allocation.items():
        if len(inside) == 1 and allocation in members:
            members[inside[0]] += members.pop(allocation)
    ids = {key: jobs.known_ids(entries[0]) for key, entries in members.items()}
    names = jobs.names(ids) or {key: [*known, key][0] for key, known in ids.items()}
    return {names[key]: members[key] for key in sorted(members, key=lambda key: jobs.in_order(names[key]))}


def of(process_list: ProcessList) -> list[Job]:
    allocations: dict[str, SlurmJob] = {}
    for part in process_list.node_agents.slurm_jobs:
        whole = allocations.setdefault(part.whole, SlurmJob(part.whole, part.name, []))
        whole.nodes = list(dict.fromkeys(whole.nodes + part.nodes))
    found = []
    seen = set()
    for name, members in by_job(process_list.entries).items():
        allocation = allocations.get(jobs.slurm_id(members[0].labels))
        hook = any(node_agent.HOOK in entry.labels or process_list.is_linked(entry) for entry in members)
        job = Job(name, _program(members), sorted({entry.host for entry in members}), hook)
        job.pauses = sum(entry.stopped or _is_paused_unlisted(entry, process_list) for entry in members)
        job.processes = len({entry.process for entry in members})
        job.slurm_job = jobs.slurm_id(members[0].labels) or None
        if allocation is not None:
            seen.add(allocation.id)
            if name == job.slurm_job:
                job.name, job.nodes = allocation.name, allocation.nodes
        found.append(job)
    unseen = [allocation for allocation in allocations.values() if allocation.id not in seen]
    return found + [
        Job(allocation.id, allocation.name, allocation.nodes, None, slurm_job=allocation.id) for allocation in unseen
    ]


def _is_paused_unlisted(entry: Entry, process_list: ProcessList) -> bool:
    return node_agent.NEEDS_BROKER in entry.labels and not process_list.is_linked(entry)


def _program(members: list[Entry]) -> str:
    """The script of a Ray job's driver, or of most ranks. A process that multiprocessing has spawned has none."""
    own = [
        entry for entry in members if node_agent.ROLE not in entry.labels and node_agent.RAY_WORKER not in entry.labels
    ]
    named = [[entry.name for entry in some if not entry.name.startswith("python")] for some in (own, members)]
    return Counter(named[0] or named[1] or [members[0].name]).most_common(1)[0][0]


def whole_jobs(process_list: ProcessList, chosen: list[Entry]) -> dict[str, list[Entry]]:
    """Every process of the job that these belong to. Raises RaydbgError if it is not clear which job is meant."""
    check_one_job(process_list.selector, chosen, "look at")
    meant = {entry.id for entry in chosen}
    found = by_job(process_list.entries)
    return {name: members for name, members in found.items() if any(entry.id in meant for entry in members)}


def one_for_each_process(entries: Iterable[Entry]) -> list[Entry]:
    """For a process that has pauses, it is one of those."""
    return list({entry.process: entry for entry in sorted(entries, key=lambda entry: entry.stopped)}.values())


def ranks_among(entries: Iterable[Entry]) -> list[Entry]:
    """One entry for each rank, and none for a launcher or a rank's child."""
    return one_for_each_process(filter(node_agent.is_rank, entries))


def check_one_job(selector: Selector, entries: list[Entry], verb: str) -> None:
    if (error := only_one(selector, entries, verb)) is not None:
        raise error


def only_one(selector: Selector, entries: list[Entry], verb: str) -> RaydbgError | None:
    """The error to raise if these are of several jobs, and the selector does not say that it means them all."""
    found = by_job(entries)
    if len(found) < 2 or any(map(selector.only, ("job", "pid", "id"))):
        return None
    rest = f",{selector.text}" if "=" in selector.text else ""
    rows = [
        one_line(f"  job={name}{rest}  {_program(members)}, {count(len(members), 'process')}")
        for name, members in list(found.items())[:_JOBS_SHOWN]
    ]
    if len(found) > _JOBS_SHOWN:
        rows.append(f"  and {len(found) - _JOBS_SHOWN} more")
    return RaydbgError("\n".join([f"{len(found)} jobs match; say which one to {verb}:", *rows]), ErrorCode.AMBIGUOUS)
