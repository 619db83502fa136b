"""The verdict on Ray's tasks, actors and placement groups that wait for resources."""

from __future__ import annotations

from ....protocol.node_agent import RayTables
from ....protocol.stacks import RayDemand
from ...core.formatting import demands
from .seen import Seen
from .verdict import Diagnosis, sentences_on, unchanged

_NAMED = 4


def do_tasks_end(processes: list[Seen], before: list[RayTables], after: list[RayTables]) -> bool:
    """One has ended during the sample, or a running one has not yet taken longer than others of its name did."""
    ours, places = _job_ids(processes), {(each.entry.host, each.entry.pid) for each in processes}
    if any(task.is_on_time and (task.host, task.pid) in places for tables in after for task in tables.tasks):
        return True
    return any(old.last_ends.get(job) != new.last_ends.get(job) for old, new in zip(before, after) for job in ours)


def shortage(
    processes: list[Seen], before: list[RayTables], after: list[RayTables], seconds: float
) -> Diagnosis | None:
    """A queue behind tasks that end, or that compute, is how a busy job looks, and no shortage."""
    is_flowing, ours = do_tasks_end(processes, before, after), {"", *_job_ids(processes)}
    for old, new in zip(before, after):
        waited = {(each.kind, each.name) for each in old.demands if each.waiting}
        waiting = [each for each in new.demands if each.waiting and each.job_id in ours and not each.is_starting]
        waiting = [each for each in waiting if (each.kind, each.name) in waited]
        holders = demands.holders(new.demands, waiting)
        tasks = [each for each in processes if any(it.kind == "task" and _runs(each, it) for it in holders)]
        is_queue = is_flowing and (
            any(each.kind == "task" for each in holders) or all(it.kind == "task" for it in waiting)
        )
        if not waiting or ours == {""} or is_queue or any(each.is_busy for each in tasks):
            continue
        sentences = ["These wait:", *(f"  {demands.describe(each)}" for each in waiting[:_NAMED])]
        if holders:
            sentences.append("These hold what they need:")
            for each in holders[:_NAMED]:
                sentences.append(f"  {demands.describe(each)}" + f", of job {each.job_id}" * (each.job_id not in ours))
        else:
            sentences.append("Nothing holds what they need, so no node may have that much.")
        suspects = [each for each in processes if any(_runs(each, it) for it in holders)]
        sentences += [*sentences_on(suspects), unchanged(seconds)]
        return Diagnosis("resources", "waits for resources on Ray.", sentences, suspects)
    return None


def _job_ids(processes: list[Seen]) -> set[str]:
    return {each.entry.labels["ray.job_id"] for each in processes if "ray.job_id" in each.entry.labels}


def _runs(process: Seen, demand: RayDemand) -> bool:
    labels = process.entry.labels
    if demand.kind == "actor":
        return labels.get("ray.actor_id") == demand.actor_id
    return demand.kind == "task" and "ray.actor_id" not in labels and process.entry.name == demand.name
