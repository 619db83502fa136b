"""Reads the GCS's whole tables, through private names, for what holds resources and what waits for them.

Only `helper_main` imports this, in a process of its own.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import ray
from ray._private.state import state
from ray.core.generated import common_pb2, gcs_pb2

from ....protocol.stacks import RayDemand


def demands() -> list[RayDemand]:
    """Equal ones are counted, and those that ask for nothing are left out."""
    groups = ray.util.placement_group_table()
    accessor = getattr(state, "_connect_and_get_accessor", lambda: state.global_state_accessor)()
    found: dict[str, RayDemand] = {}
    for demand in itertools.chain(_actors(accessor, groups), _groups(groups), _tasks(accessor)):
        if demand.resources:
            found.setdefault(repr(demand), demand).count += 1
    return list(found.values())


def _amounts(resources: Any) -> dict[str, float]:
    amounts = {key.partition("_group_")[0]: value for key, value in resources.items() if value}
    return {key: value for key, value in sorted(amounts.items()) if not key.startswith(("node:", "bundle"))}


def _actors(accessor: Any, groups: dict[str, Any]) -> Iterator[RayDemand]:
    for actor in map(gcs_pb2.ActorTableData.FromString, accessor.get_actor_table(None, None)):
        if actor.state in (actor.ALIVE, actor.PENDING_CREATION, actor.RESTARTING):
            name = " ".join(filter(None, (actor.class_name, actor.name or actor.repr_name)))
            group = actor.placement_group_id.hex()
            detail = [f"pid {actor.pid}"] * bool(actor.pid) + [f"in group {group[:8]}"] * (group in groups)
            waiting, amounts = actor.state != actor.ALIVE, _amounts(actor.required_resources)
            yield RayDemand("actor", name, waiting, amounts, ", ".join(detail), 0, actor.actor_id.hex())


def _groups(groups: dict[str, Any]) -> Iterator[RayDemand]:
    for key, group in groups.items():
        if group["state"] != "REMOVED":
            totals: Counter[str] = Counter()
            for bundle in group["bundles"].values():
                totals.update(bundle)
            name = f"{key[:8]} {group['name']}".strip()
            yield RayDemand("placement group", name, group["state"] != "CREATED", _amounts(totals), "", 0)


def _tasks(accessor: Any) -> Iterator[RayDemand]:
    if hasattr(state, "_get_all_task_events"):
        tasks = state._get_all_task_events()
    else:
        tasks = map(gcs_pb2.TaskEvents.FromString, accessor.get_task_events())
    for task in tasks:
        info, reached = task.task_info, task.state_updates.state_ts_ns
        over = common_pb2.FINISHED in reached or common_pb2.FAILED in reached
        if info.type == common_pb2.NORMAL_TASK and common_pb2.PENDING_NODE_ASSIGNMENT in reached and not over:
            waiting = common_pb2.SUBMITTED_TO_WORKER not in reached
            yield RayDemand("task", info.name, waiting, _amounts(info.required_resources), "", 0)
