"""Follows a wait into those that do the work: a loader's or a pool's workers, threads, and Ray's tasks and actors."""

from __future__ import annotations

from collections.abc import Sequence

from ....common.activities import Activity
from ....common.imbalance import NOTABLE
from . import groups, hotspots
from .groups import Work
from .profiled import Profiled
from .time_use import TimeUse

_MOSTLY, _VISIBLE = 0.5, 0.02


def on_loading(members: list[Profiled], processes: Sequence[Profiled]) -> list[str]:
    """Follow the time into whatever makes the batches."""
    loading = groups.mean(members, lambda use: use.loading)
    lead = f"In {groups.name_of(members)}, {loading:.0%} of the time goes to getting the next batch."
    own = {stack: share for stack, share in groups.average(members, lambda use: use.busy).items() if stack.is_loading}
    if sum(own.values()) < loading / 2 or (hotspot := hotspots.accounting_for(own)) is None:
        return [lead, *(on_helpers(members, processes, is_for_data=True) or ["No worker was seen to make it."])]
    return [lead, f"That is done in the same thread: {hotspot.weight_in(own):.0%} goes to {hotspot.with_caller()}."]


def on_helpers(members: list[Profiled], processes: Sequence[Profiled], *, is_for_data: bool = False) -> list[str]:
    """A sentence on the busiest of those that these may be waiting for: children, threads, Ray's tasks or actors."""
    candidates = []
    if children := [child for member in members for child in member.descendants() if child.is_helper]:
        name = "its workers" if len(members) == 1 else "their workers"
        candidates.append(groups.work_of(name, (child.time_use for child in children)))
    threads: dict[str, list[TimeUse]] = {}
    for member in members:
        for thread, use in member.time_uses.items():
            if thread is not member.work_thread and thread.has_users_code:
                threads.setdefault(thread.name.rpartition("_")[0] or thread.name, []).append(use)
    of_threads = [groups.work_of(f"the thread {name}", uses) for name, uses in threads.items()]
    # A monitor sleeps on one line. But so may a thread that fetches data, if there is no other candidate.
    candidates += [work for work in of_threads if len(work.busy) > 1 or work.phases["other"] < _MOSTLY]
    # Ray Data's iterator waits for a thread of its own, which waits for Ray.
    if groups.mean(members, lambda use: use.share_of(Activity.RAY_WAIT)) >= NOTABLE or (is_for_data and not children):
        candidates += _rays_work(groups.without(processes, members))
    busiest = max(candidates or of_threads, key=lambda work: sum(work.busy.values()), default=None)
    if busiest is None or (hotspot := hotspots.accounting_for(busiest.busy)) is None:
        return []
    share = hotspot.weight_in(busiest.busy) / busiest.seconds
    return [f"In {busiest.name}, {share:.0%} of the time goes to {hotspot.with_caller()}."] if share >= _VISIBLE else []


def _rays_work(processes: Sequence[Profiled]) -> list[Work]:
    actors: dict[object, list[Profiled]] = {}
    for process in processes:
        if groups.is_actor_in_use(process):
            actors.setdefault(process.family, []).append(process)
    of_actors = [groups.work_of(groups.name_of(alike), (one.time_use for one in alike)) for alike in actors.values()]
    return groups.work_of_tasks(processes) + of_actors
