"""The verdict on Ray's tasks, actors and placement groups that wait for resources."""

from __future__ import annotations

from ....protocol.node_agent import RayTables
from ....protocol.stacks import RayDemand
from ...core.formatting import demands
from ...core.processes.ray_facts import ProcessIndex
from .seen import Seen
from .verdict import Diagnosis, unchanged
from .wording import sentences_on

_NAMED = 3


def do_tasks_end(processes: list[Seen], before: list[RayTables], after: list[RayTables]) -> bool:
    """Whether a task ended during the sample, or a running one has not yet taken longer than others of its name did."""
    ours = _job_ids(processes)
    index = ProcessIndex(process.entry for process in processes)
    if any(task.is_on_time and index.find(task) for tables in after for task in tables.tasks):
        return True
    return any(old.last_ends.get(job) != new.last_ends.get(job) for old, new in zip(before, after) for job in ours)


def is_starting_a_worker(processes: list[Seen], tables: list[RayTables]) -> bool:
    ours = _job_ids(processes)
    return any(demand.is_starting and demand.job_id in ours for table in tables for demand in table.demands)


def shortage(
    processes: list[Seen], before: list[RayTables], after: list[RayTables], seconds: float
) -> Diagnosis | None:
    """Find what waits for resources. A queue behind tasks that end, or holders that work, is only a busy job."""
    is_flowing = do_tasks_end(processes, before, after)
    ours = {"", *_job_ids(processes)}
    for old, new in zip(before, after):
        waited = {(demand.kind, demand.name) for demand in old.demands if demand.waiting}
        waiting = [
            demand for demand in new.demands if demand.waiting and demand.job_id in ours and not demand.is_starting
        ]
        waiting = [demand for demand in waiting if (demand.kind, demand.name) in waited]
        holders = demands.holders(new.demands, waiting)
        suspects = _processes_of(holders, processes)
        running = [holder for holder in holders if holder.kind == "task"]
        is_queue = is_flowing and (bool(running) or all(demand.kind == "task" for demand in waiting))
        if not waiting or ours == {""} or is_queue or any(map(_is_at_work, suspects)):
            continue
        sentences = [f"These cannot start: {_name_all(waiting, ours)}."]
        if holders:
            sentences.append(f"What they need is held by: {_name_all(holders, ours)}.")
        else:
            sentences.append("Nothing holds what they need, so no node may have that much.")
        sentences += [*sentences_on(process.main or process for process in suspects), unchanged(seconds)]
        return Diagnosis("resources", "waits for resources on Ray.", sentences, suspects)
    return None


def on_queue(processes: list[Seen], tables: list[RayTables]) -> list[str]:
    """A sentence on what waits for resources in a job that makes progress."""
    ours = _job_ids(processes)
    own = [demand for table in tables for demand in table.demands if demand.job_id in ours]
    waiting = [demand for demand in own if demand.waiting and not demand.is_starting]
    return [f"These wait for their turn: {_name_all(waiting, ours)}."] if waiting else []


def on_failures(processes: list[Seen], tables: list[RayTables]) -> list[str]:
    ours = _job_ids(processes)
    return [f"The Ray task {table.failures[job]}." for table in tables for job in ours & table.failures.keys()]


def _is_at_work(process: Seen) -> bool:
    if process.main is not None and process.main.will_soon_wake and "ray.task_id" in process.entry.labels:
        return True
    return any(thread.evidence for thread in process.users_threads or process.threads[:1])


def _name_all(found: list[RayDemand], ours: set[str]) -> str:
    texts = [
        demands.describe(demand) + ("" if demand.job_id in ours else f", of job {demand.job_id}") for demand in found
    ]
    return "; ".join(texts[:_NAMED]) + (f"; and {len(texts) - _NAMED} more" if len(texts) > _NAMED else "")


def _job_ids(processes: list[Seen]) -> set[str]:
    return {process.entry.labels["ray.job_id"] for process in processes if "ray.job_id" in process.entry.labels}


def _processes_of(holders: list[RayDemand], processes: list[Seen]) -> list[Seen]:
    actors = {holder.actor_id for holder in holders if holder.kind == "actor"}
    tasks = {holder.name for holder in holders if holder.kind == "task"}

    def is_holder(process: Seen) -> bool:
        actor = process.entry.labels.get("ray.actor_id")
        return process.entry.name in tasks if actor is None else actor in actors

    return list(filter(is_holder, processes))
