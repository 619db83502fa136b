"""What slows a thread whatever its code: garbage collection, the GIL, too few cores, or a cgroup's quota."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ....common.formats import count, parse_ranks
from . import groups, hotspots
from .profiled import Profiled, ProfiledThread
from .time_use import TimeUse

_LEAST_SECONDS = 0.8
_MATTERS = 0.1  # Of the time.
_WAITS_FOR_CORES = 0.2
_THROTTLED = 0.25  # Of a cgroup's periods.
_CROWDED = 1.25  # Threads that want a core, for each core.


class Cause(NamedTuple):
    headline: str
    sentence: str
    suspects: list[Profiled]
    share: float  # Of the time that it costs.


def causes_in(processes: Sequence[Profiled]) -> list[Cause]:
    """The gravest first. One that has suspects comes before one that only the node's size explains."""
    processes = [process for process in processes if process.seconds >= _LEAST_SECONDS]
    throttled = _throttling(processes)
    found = [_collection(processes), _gil(processes), throttled or _too_few_cores(processes)]
    return sorted(filter(None, found), key=lambda cause: (not cause.suspects, -cause.share))


def _collection(processes: Sequence[Profiled]) -> Cause | None:
    if not (slowed := [process for process in processes if (process.collecting or 0) >= _MATTERS]):
        return None
    share = statistics.fmean(process.collecting or 0 for process in slowed)
    fix = "Keep fewer Python objects, or call gc.freeze() once they are loaded."
    sentence = f"In {groups.name_of(slowed)}, garbage collection takes {share:.0%} of the time. {fix}"
    return Cause("is slowed by garbage collection.", sentence, slowed, share)


def _gil(processes: Sequence[Profiled]) -> Cause | None:
    waiters = {process: thread for process in processes if (thread := _waiter_for_the_gil(process))}
    if not waiters:
        return None
    worst = max(waiters, key=lambda process: process.time_uses[waiters[process]].gil_wait)
    uses, waiter, slowed = worst.time_uses, waiters[worst], list(waiters)
    wait = f"waits for the GIL for {uses[waiter].gil_wait:.0%} of the time"
    sentence = f"In {groups.name_of(slowed)}, the thread {waiter.name} {wait}."
    others = [thread for thread in uses if thread is not waiter and _computes(uses[thread])]
    holder = max(others, key=lambda thread: uses[thread].running, default=None)
    if holder is not None and (hotspot := hotspots.accounting_for(uses[holder].busy)):
        sentence += f" The thread {holder.name} runs meanwhile, in {hotspot}."
    return Cause("is slowed by a contended GIL.", sentence, slowed, uses[waiter].gil_wait)


def _waiter_for_the_gil(process: Profiled) -> ProfiledThread | None:
    """Its work thread, or another that computes. That a heartbeat must wait for the GIL costs nothing."""
    uses = process.time_uses
    threads = [process.work_thread, *(thread for thread in uses if _computes(uses[thread]))]
    return next((thread for thread in threads if uses[thread].lacks_the_gil), None)


def _computes(use: TimeUse) -> bool:
    return use.running + use.core_wait >= _MATTERS


def _throttling(processes: Sequence[Profiled]) -> Cause | None:
    slowed = [process for process in processes if process.cores.throttled >= _THROTTLED and _computes(process.time_use)]
    if not slowed:
        return None
    cores = max((process.cores for process in slowed), key=lambda cores: cores.throttled)
    sentence = (
        f"The cgroup of {groups.name_of(slowed)} is throttled: its quota of {cores.quota:g} cores ran out in "
        f"{cores.throttled:.0%} of its periods. Ask for more CPUs, or use fewer threads and workers."
    )
    return Cause("is throttled by its cgroup.", sentence, slowed, cores.throttled)


def _too_few_cores(processes: Sequence[Profiled]) -> Cause | None:
    sharing: dict[tuple[str, str], list[Profiled]] = {}
    for process in processes:
        sharing.setdefault((process.entry.host, process.cores.allowed), []).append(process)
    waits = {key: max(member.time_use.core_wait for member in members) for key, members in sharing.items() if key[1]}
    if not (crowded := [key for key, share in waits.items() if share >= _WAITS_FOR_CORES]):
        return None
    worst = host, allowed = max(crowded, key=waits.__getitem__)
    members, cores = sharing[worst], sum(map(len, parse_ranks(allowed)))
    slowed = [member for member in members if member.time_use.core_wait >= _WAITS_FOR_CORES]
    share = groups.mean(slowed, lambda use: use.core_wait)
    sentence = f"In {groups.name_of(slowed)}, on {host}, {share:.0%} of the time goes to waiting for a core."
    wanted = sum(member.cores.wanted for member in members)
    if wanted < _CROWDED * cores:
        headline = "is short of cores."
        sentence += f" Other processes take the {count(cores, 'core')} that it may use."
    else:
        headline = "has more threads than cores."
        threads = max(round(wanted), sum(member.cores.busy_threads for member in members))
        has_pools = any(member.cores.busy_threads > 1 for member in members)
        fix = "Set OMP_NUM_THREADS, or ask for more CPUs." if has_pools else "Ask for more CPUs."
        sentence += f" There are more threads than cores: {threads} busy threads share {count(cores, 'core')}. {fix}"
    if others := len({host for host, _ in crowded}) - 1:
        sentence += f" The job waits for cores on {count(others, 'more node')}."
    return Cause(headline, sentence, [], share)
