"""The verdict on Ray's tasks, actors and placement groups that wait for resources."""

from __future__ import annotations

from ....protocol.node_agent import RayTables
from ....protocol.stacks import RayDemand
from ...core.formatting import demands
from ...core.processes.ray_facts import ProcessIndex
from .seen import Seen
from .verdict import Diagnosis, sentences_on, unchanged

_NAMED = 4


def do_tasks_end(processes: list[Seen], before: list[RayTables], after: list[RayTables]) -> bool:
    """Whether a task ended during the sample, or a running one has not yet taken longer than others of its name did."""
    ours = _job_ids(processes)
    index = ProcessIndex(process.entry for process in processes)
    if any(task.is_on_time and index.find(task) for tables in after for task in tables.tasks):
        return True
    return any(old.last_ends.get(job) != new.last_ends.get(job) for old, new in zip(before, after) for job in ours)


def shortage(
    processes: list[Seen], before: list[RayTables], after: list[RayTables], seconds: float
) -> Diagnosis | None:
    """Find what waits for resources. A queue behind tasks that end, or that compute, is only a busy job."""
    is_flowing = do_tasks_end(processes, before, after)
    ours = {"", *_job_ids(processes)}
    for old, new in zip(before, after):
        waited = {(demand.kind, demand.name) for demand in old.demands if demand.waiting}
        waiting = [
            demand for demand in new.demands if demand.waiting and demand.job_id in ours and not demand.is_starting
        ]
        waiting = [demand for demand in waiting if (demand.kind, demand.name) in waited]
        holders = demands.holders(new.demands, waiting)
        tasks = [
            process
            for process in processes
            if any(holder.kind == "task" and _runs(process, holder) for holder in holders)
        ]
        is_queue = is_flowing and (
            any(holder.kind == "task" for holder in holders) or all(demand.kind == "task" for demand in waiting)
        )
        if not waiting or ours == {""} or is_queue or any(process.is_busy for process in tasks):
            continue
        sentences = ["These wait:", *(f"  {demands.describe(demand)}" for demand in waiting[:_NAMED])]
        if holders:
            sentences.append("These hold what they need:")
            for holder in holders[:_NAMED]:
                whose = "" if holder.job_id in ours else f", of job {holder.job_id}"
                sentences.append(f"  {demands.describe(holder)}{whose}")
        else:
            sentences.append("Nothing holds what they need, so no node may have that much.")
        suspects = [process for process in processes if any(_runs(process, holder) for holder in holders)]
        sentences += [*sentences_on(suspects), unchanged(seconds)]
        return Diagnosis("resources", "waits for resources on Ray.", sentences, suspects)
    return None


def _job_ids(processes: list[Seen]) -> set[str]:
    return {process.entry.labels["ray.job_id"] for process in processes if "ray.job_id" in process.entry.labels}


def _runs(process: Seen, demand: RayDemand) -> bool:
    labels = process.entry.labels
    if demand.kind == "actor":
        return labels.get("ray.actor_id") == demand.actor_id
    return demand.kind == "task" and "ray.actor_id" not in labels and process.entry.name == demand.name
