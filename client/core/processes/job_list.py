"""The user's jobs, as `raydbg jobs` lists them, and the rule that a command acts on only one."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable

from ....common.errors import RaydbgError
from ....common.formats import count
from ....common.text import one_line
from ....protocol import jobs, node_agent
from ....protocol.ls_entry import Entry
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


def by_job(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """By the id that people know. What else runs in the allocation of a single Ray job belongs to that."""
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
    found, seen = [], set()
    for name, members in by_job(process_list.entries).items():
        allocation = allocations.get(jobs.slurm_id(members[0].labels))
        hook = any(node_agent.HOOK in each.labels or process_list.is_linked(each) for each in members)
        job = Job(name, _program(members), sorted({each.host for each in members}), hook)
        job.pauses, job.processes = sum(each.stopped for each in members), len({each.process for each in members})
        job.slurm_job = jobs.slurm_id(members[0].labels) or None
        if allocation is not None:
            seen.add(allocation.id)
            if name == job.slurm_job:
                job.name, job.nodes = allocation.name, allocation.nodes
        found.append(job)
    unseen = [each for each in allocations.values() if each.id not in seen]
    return found + [Job(each.id, each.name, each.nodes, None, slurm_job=each.id) for each in unseen]


def _program(members: list[Entry]) -> str:
    """The script of a Ray job's driver, or of most ranks. One that multiprocessing has spawned has none."""
    own = [each for each in members if node_agent.ROLE not in each.labels and node_agent.RAY_WORKER not in each.labels]
    named = [[each.name for each in some if not each.name.startswith("python")] for some in (own, members)]
    return Counter(named[0] or named[1] or [members[0].name]).most_common(1)[0][0]


def only_one(selector: Selector, entries: list[Entry], verb: str) -> RaydbgError | None:
    """The error to raise if these are of several jobs, and the selector does not say that it means them all."""
    found = by_job(entries)
    if len(found) < 2 or any(map(selector.only, ("job", "pid", "id"))):
        return None
    rest = "" if selector.text.lower() == "all" else f",{selector.text}" * ("=" in selector.text)
    rows = [
        one_line(f"  job={name}{rest}  {_program(members)}, {count(len(members), 'process')}")
        for name, members in list(found.items())[:_JOBS_SHOWN]
    ]
    rows += [f"  and {len(found) - len(rows)} more"] * (len(found) > len(rows))
    return RaydbgError("\n".join([f"{len(found)} jobs match; say which one to {verb}:", *rows]))
