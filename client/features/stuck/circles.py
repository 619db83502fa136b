"""Verdicts on threads, and on Ray's actors, that wait for each other."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from ....protocol.node_agent import RayTables, RayTask
from ...core.processes.ray_facts import ProcessIndex
from . import seen
from .seen import Seen
from .verdict import Diagnosis

T = TypeVar("T", bound=Hashable)


def _circle(waits_for: Mapping[T, Iterable[T]]) -> list[T]:
    """A cycle, in which each member waits for the next, and the last for the first. Empty if there is none."""
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        return list(error.args[1][:0:-1])
    return []


def of_threads(processes: list[Seen]) -> Diagnosis | None:
    stuck: list[Seen] = []
    sentences: list[str] = []
    for process in processes:
        threads = process.sample.threads
        waits = {index: [thread.waits_for] for index, thread in enumerate(threads) if thread.waits_for is not None}
        if len(threads) > 1:  # A thread that takes its own lock again may be waiting for another to release it.
            waits = {index: others for index, others in waits.items() if others != [index]}
        circle = [threads[index] for index in _circle(waits)]
        if circle:
            stuck.append(process)
        if circle and not sentences:
            sentences.append(f"In {process.name}:")
            for thread, other in zip(circle, [*circle[1:], circle[0]]):
                holder = "it holds itself" if other is thread else f"{other.name} holds"
                what = f"`{thread.wanted}`, which {holder}" if thread.wanted else f"{other.name} to end"
                sentences.append(f"  {thread.name} waits at {seen.line_of(thread.places[0])} for {what}.")
    return Diagnosis("deadlock", "has threads that wait for each other.", sentences, stuck) if stuck else None


def of_actors(processes: list[Seen], before: Iterable[RayTables], after: Iterable[RayTables]) -> Diagnosis | None:
    """Find actors that wait for each other.

    A task in `ray.get` is taken to wait for the calls it has made, and a queued call for what its actor runs.
    """
    earlier = {task.id for tables in before for task in tables.tasks}
    tasks = [task for tables in after for task in tables.tasks if task.id in earlier]
    blocked = {process.entry.id: process for process in processes if _waits_for_ray(process)}
    index = ProcessIndex(process.entry for process in blocked.values())
    runs_in = {task.id: blocked[entry.id] for task in tasks if (entry := index.find(task))}
    waiting = {task.id: task for task in tasks if task.id in runs_in}
    by_actor = {task.actor_id: task for task in waiting.values() if task.actor_id}
    waits_for: dict[str, dict[str, RayTask]] = {}  # From a task, to the task behind each of its calls.
    for call in tasks:
        behind = call if call.pid else by_actor.get(call.actor_id)
        if call.parent in waiting and behind is not None and behind.id in waiting:
            waits_for.setdefault(call.parent, {})[behind.id] = call
    circle = [waiting[task_id] for task_id in _circle(waits_for)]
    stuck = [runs_in[task.id] for task in circle]
    sentences = []
    for task, process, following in zip(circle, stuck, [*circle[1:], *circle[:1]]):
        call = waits_for[task.id][following.id]
        queued = f", which is queued behind {following.name}" if call is not following else ""
        assert process.main is not None
        where = f"(pid {task.pid} on {task.host}) waits at {seen.line_of(process.main.places[0])}"
        sentences.append(f"{task.name} {where}. It has called {call.name}{queued}.")
    return Diagnosis("deadlock", "has actors that wait for each other.", sentences, stuck) if circle else None


def _waits_for_ray(process: Seen) -> bool:
    return process.main is not None and all(map(seen.waits_for_ray, process.main.places))
