"""Which of a job's processes wait for which through Ray's calls, as Ray's tables have it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ....protocol.node_agent import RayTask
from ...core.processes.ray_facts import ProcessIndex
from .seen import Node, Seen


class RayCalls:
    """A task in `ray.get` is taken to wait for the calls it has made, and a queued call for what its actor runs."""

    def __init__(self, processes: list[Seen], tasks: list[RayTask]) -> None:
        self._processes = processes
        self.running: dict[Seen, list[RayTask]] = {}
        self._calls: dict[Seen | None, list[tuple[RayTask, Seen]]] = {}  # By caller. None stands for a driver.
        index = ProcessIndex(process.entry for process in processes) if tasks else ProcessIndex([])
        by_id = {process.entry.id: process for process in processes}
        by_actor = {process.entry.labels.get("ray.actor_id"): process for process in processes}
        runs_in = {task.id: by_id[entry.id] for task in tasks if task.pid and (entry := index.find(task))}
        for task in tasks:
            if task.id in runs_in:
                self.running.setdefault(runs_in[task.id], []).append(task)
            if (callee := runs_in.get(task.id) or by_actor.get(task.actor_id or "none")) is not None:
                self._calls.setdefault(runs_in.get(task.parent), []).append((task, callee))

    def has_task(self, process: Seen) -> bool:
        """Whether the worker is in a task or a call. Ray's tables may not have one yet that its title shows."""
        labels = process.entry.labels
        is_in_users_code = bool(process.threads) and process.threads[0].has_users_code
        return process in self.running or "ray.task_id" in labels or "ray.actor_id" not in labels or is_in_users_code

    def age_of(self, process: Seen, method: str) -> float:
        """For how long the oldest call of this method has run. 0 if Ray's tables do not say."""
        return max((task.age for task in self.running.get(process, ()) if task.name.endswith(f".{method}")), default=0)

    def awaited_by(
        self, process: Seen, roots: Mapping[Seen, list[Node]]
    ) -> Iterator[tuple[Node, RayTask | None, bool]]:
        """The threads that the process may wait for, each with the call to it, and whether that wait is certain."""
        calls = self._calls.get(process if process.is_ray_worker else None, [])
        is_only_task = len(self.running.get(process, ())) == 1
        for call, callee in calls:
            for root in roots[callee]:
                yield root, call, is_only_task and len(roots[callee]) == 1 and len(self.running.get(callee, ())) == 1
        if not (calls or process.is_ray_worker):
            workers = (other for other in self._processes if other.is_ray_worker)
            yield from ((root, None, False) for worker in workers for root in roots[worker])
