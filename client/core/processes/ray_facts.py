"""Gives the processes that node agents have found their Ray job, task and actor, which only Ray's tables know."""

from __future__ import annotations

from collections.abc import Iterable

from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from ....protocol.node_agent import RayProcess, RayTables, RayTask

_INHERITED = ("ray.job_id", "ray.submission_id")


class ProcessIndex:
    """Finds the entry of a process that Ray's tables name. Where its node is not known by id, its host's name does."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_node: dict[tuple[str, int], Entry] = {}
        self._by_host: dict[tuple[str, int], Entry] = {}
        for entry in entries:
            pid = int(entry.labels.get(node_agent.OWN_PID, entry.pid))
            self._by_host[entry.host, pid] = entry
            for node in entry.labels.get(node_agent.RAY_NODES, "").split():
                self._by_node[node, pid] = entry

    def find(self, wanted: RayProcess | RayTask) -> Entry | None:
        if (entry := self._by_node.get((wanted.node[: node_agent.RAY_NODE_CHARS], wanted.pid))) is not None:
            return entry
        entry = self._by_host.get((wanted.host, wanted.pid))
        is_on_another_node = entry is not None and wanted.node and node_agent.RAY_NODES in entry.labels
        return None if is_on_another_node else entry


def apply(entries: dict[str, Entry], clusters: Iterable[RayTables]) -> list[Entry]:
    """Changes the entries, and returns them without the processes that Ray runs for itself."""
    index = ProcessIndex(entries.values())
    rays_own = set()
    for tables in clusters:
        for process in tables.processes:
            if (entry := index.find(process)) is not None:
                entry.job, entry.name = f"{process.job_id}@{tables.cluster}", process.name or entry.name
                entry.labels.update({**process.labels, "ray.job_id": process.job_id})
                entry.labels.pop(node_agent.ROLE, None)
                if submission := tables.submissions.get(process.job_id):
                    entry.labels["ray.submission_id"] = submission
                if "ray.task_id" not in entry.labels and "ray.actor_id" not in entry.labels:
                    entry.rank = entry.world = None  # A driver has only that of the step which started it.
                if process.is_rays_own:
                    rays_own.add(entry.id)
    for entry in entries.values():
        parent = _nearest_in_ray(entry, entries)
        if "ray.job_id" not in entry.labels and parent is not None and parent.id not in rays_own:
            entry.job = parent.job
            entry.labels.update({key: parent.labels[key] for key in _INHERITED if key in parent.labels})
    # A worker that the tables do not have has only just begun or ended a task: they lag by up to a second.
    known = [entry for entry in entries.values() if "ray.job_id" in entry.labels and entry.id not in rays_own]
    strays = [
        entry
        for entry in entries.values()
        if node_agent.RAY_WORKER in entry.labels and "ray.job_id" not in entry.labels
    ]
    left_out = set(rays_own)
    if len({entry.job for entry in known}) == 1:
        for entry in strays:
            entry.job = known[0].job
            entry.labels.update({key: known[0].labels[key] for key in _INHERITED if key in known[0].labels})
    elif known or rays_own:
        left_out.update(entry.id for entry in strays)
    return [entry for entry in entries.values() if entry.id not in left_out]


def _nearest_in_ray(entry: Entry, entries: dict[str, Entry]) -> Entry | None:
    parent = entries.get(entry.labels.get(node_agent.PARENT, ""))
    return parent if parent is None or "ray.job_id" in parent.labels else _nearest_in_ray(parent, entries)
