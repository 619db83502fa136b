"""Like processes taken together, and Ray's tasks by their names, whichever workers ran them."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ....common.activities import Activity
from ...core.formatting import families
from . import stacks
from .profiled import Profiled
from .stacks import Weights
from .time_use import PHASES, TimeUse


class Work(NamedTuple):
    """What some threads did."""

    name: str
    seconds: float  # Of them all together.
    busy: Weights  # In seconds.
    phases: dict[str, float]


def name_of(members: Sequence[Profiled]) -> str:
    """They may be of several families."""
    by_family: dict[object, list[Profiled]] = {}
    for member in members:
        by_family.setdefault(member.family, []).append(member)
    names = [_name_of_family(family) for family in by_family.values()]
    return " and ".join(names) if len(names) <= 2 else f"{len(members):,} processes, such as {names[0]},"


def _name_of_family(members: Sequence[Profiled]) -> str:
    first = members[0]
    if first.is_actor and not first.is_rank:
        name = first.family[1]
        return f"actor {name} (pid {first.entry.pid})" if len(members) == 1 else f"{len(members):,} {name} actors"
    return families.name_of([member.named_entry for member in members])


def average(members: Sequence[Profiled], shares_of: Callable[[TimeUse], Weights]) -> Weights:
    total: Weights = {}
    for member in members:
        stacks.add_to(total, shares_of(member.time_use), 1 / len(members))
    return total


def mean(members: Iterable[Profiled], share_of: Callable[[TimeUse], float]) -> float:
    return statistics.fmean(share_of(member.time_use) for member in members)


def work_of(name: str, uses: Iterable[TimeUse]) -> Work:
    return _joined(name, [(use, use.shares) for use in uses])


def runs_tasks(process: Profiled) -> bool:
    return process.is_ray_worker and not process.is_actor and not process.is_rank


def is_actor_in_use(process: Profiled) -> bool:
    return process.is_actor and not process.is_rank and process.work_thread.has_users_code


def without(processes: Sequence[Profiled], some: Sequence[Profiled]) -> list[Profiled]:
    left_out = set(some)
    return [process for process in processes if process not in left_out]


def work_of_tasks(processes: Iterable[Profiled]) -> list[Work]:
    """A worker runs many tasks in turn. Each goes by the outermost of the user's functions."""
    parts: dict[str, list[tuple[TimeUse, Weights]]] = {}
    for process in filter(runs_tasks, processes):
        use = process.time_use
        by_name: dict[str, Weights] = {}
        for stack, share in use.shares.items():
            if use.activities[stack] is not Activity.IDLE:
                name = stack.calls[0][0].title if stack.users_frames else ""
                by_name.setdefault(name, {})[stack] = share
        for name, shares in by_name.items():
            parts.setdefault(name, []).append((use, shares))
    found = [_joined(f"task {name}" if name else "tasks, outside your code", own) for name, own in parts.items()]
    return sorted(found, key=lambda work: -work.seconds)


def _joined(name: str, parts: list[tuple[TimeUse, Weights]]) -> Work:
    """Each part is a thread, with its shares in those of its stacks that count."""
    busy: Weights = {}
    phases = dict.fromkeys(PHASES, 0.0)
    for use, shares in parts:
        is_whole = shares is use.shares
        stacks.add_to(
            busy, use.busy if is_whole else {stack: use.busy.get(stack, 0.0) for stack in shares}, use.seconds
        )
        for phase, share in (use.phases if is_whole else use.phases_in(shares)).items():
            phases[phase] += share * use.seconds
    seconds = sum(phases.values())
    return Work(name, seconds, busy, {phase: spent / seconds for phase, spent in phases.items()})
