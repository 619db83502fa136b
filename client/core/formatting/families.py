"""Which processes should be alike, and what to call some of them."""

from __future__ import annotations

from collections.abc import Sequence

from ....common.formats import count, format_ranks, name_ranks
from ....protocol import node_agent
from ....protocol.ls_entry import Entry


def is_child(entry: Entry) -> bool:
    labels = entry.labels
    is_forked_from_one = node_agent.FORKED in labels and node_agent.PARENT in labels and entry.rank is None
    return labels.get(node_agent.ROLE) == node_agent.CHILD or is_forked_from_one


def is_ray_worker(entry: Entry) -> bool:
    return any(label in entry.labels for label in (node_agent.RAY_WORKER, "ray.task_id", "ray.actor_id"))


def family_of(entry: Entry) -> tuple[bool, str]:
    """Equal for processes that should be alike: ranks, their children, or Ray's workers of one name."""
    if entry.rank is not None:
        return is_child(entry), ""
    is_rays = node_agent.RAY_WORKER in entry.labels
    return is_child(entry), entry.name.partition(".")[0] if is_rays else entry.name


def world_of(entry: Entry) -> tuple[str, ...]:
    """Equal for the ranks that meet each other."""
    labels = ("slurm.step_id", "tune.trial_id", node_agent.MEETING)
    return (entry.job, *(entry.labels.get(label, "") for label in labels))


def by_rank(entry: Entry) -> tuple[bool, int, int]:
    """A key for sorting."""
    return entry.rank is None, entry.rank or 0, entry.pid


def name_of(members: Sequence[Entry]) -> str:
    """What to call some processes of one family."""
    entry = members[0]
    name = family_of(entry)[1] if entry.rank is None else name_ranks(format_ranks(member.rank for member in members))
    if is_child(entry):
        return (
            f"{name}'s worker (pid {entry.pid})" if len(members) == 1 else f"{count(len(members), 'worker')} of {name}"
        )
    if entry.rank is not None:
        return name
    return f"{name} (pid {entry.pid})" if len(members) == 1 else f"{count(len(members), 'process')} of {name}"
