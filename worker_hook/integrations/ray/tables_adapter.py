"""Reads the GCS's whole tables, through private names, for who runs where, and who waits for what.

Only `helper_main` and a node agent import this, each in a process of its own.
"""

from __future__ import annotations

import itertools
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

import ray
from ray._private.state import state
from ray.core.generated import common_pb2, gcs_pb2

from ....common.text import clip
from ....protocol.node_agent import RayProcess, RayTables, RayTask
from ....protocol.stacks import RayDemand

_MOST_TASKS = 20_000
_START_SECONDS = 60.0  # A task that would fit, and waits longer than this, is bound to some node.
_SHORTEST_WORK_SECONDS = 0.01
_AFTERMATH_SECONDS = 60.0  # Other tasks may still end so long after the failure that has stalled a job.
_FAILURES = (common_pb2.TASK_EXECUTION_EXCEPTION, common_pb2.WORKER_DIED, common_pb2.OUT_OF_MEMORY)
# The calls by which Ray's libraries keep in touch with their actors, whether or not the job gets anywhere.
_HOUSEKEEPING = re.compile(
    r"^(_StatsActor|_?Autoscaling\w+|ActorLocationTracker|ServeController|TrainStateActor|JobSupervisor)\."
    r"|\.(poll_status|check_health|get_metrics|record_\w+|__ray_ready__)$"
)
_Fits = Callable[[Any], bool]


class Tables(NamedTuple):
    accessor: Any
    actors: list[Any]
    jobs: dict[str, Any]  # By id.
    events: list[Any]
    hosts: dict[str, str]  # By a node's id, and by its address.


def read_whole() -> Tables:
    accessor = getattr(state, "_connect_and_get_accessor", lambda: state.global_state_accessor)()
    actors = list(map(gcs_pb2.ActorTableData.FromString, accessor.get_actor_table(None, None)))
    jobs = {job.job_id.hex(): job for job in map(gcs_pb2.JobTableData.FromString, accessor.get_job_table())}
    if hasattr(state, "_get_all_task_events"):
        events = list(state._get_all_task_events())
    else:
        events = list(map(gcs_pb2.TaskEvents.FromString, accessor.get_task_events()))
    hosts = {node[key]: node["NodeManagerHostname"] for node in ray.nodes() for key in ("NodeID", "NodeManagerAddress")}
    return Tables(accessor, actors, jobs, events, hosts)


def read() -> RayTables:
    _, actors, jobs, events, hosts = read_whole()
    last_ends: dict[str, float] = {}
    longest: dict[tuple[bytes, str], float] = {}  # The longest that a task has taken, by job and name.
    for event in events:
        if _is_work(event):
            last_ends[event.job_id.hex()] = max(last_ends.get(event.job_id.hex(), 0), end_of(event))
            longest[_kind_of(event)] = max(longest.get(_kind_of(event), 0), end_of(event) - _start_of(event))
    failures = _last_failures(events, last_ends)
    events = [event for event in events if not end_of(event) and event.task_info.type != common_pb2.DRIVER_TASK]
    of_interest = [event for event in events if _is_running(event) or event.task_info.actor_id]
    return RayTables(
        ray._private.worker.global_worker.gcs_client.cluster_id.hex()[:8],
        {key: job.config.metadata.get("job_submission_id", "") for key, job in jobs.items()},
        [*_drivers(jobs, hosts), *_task_workers(events, hosts), *_actor_workers(actors, jobs, hosts)],
        _demands(actors, events),
        [_task(event, hosts, longest.get(_kind_of(event), 0)) for event in of_interest[:_MOST_TASKS]],
        last_ends,
        failures,
    )


def _last_failures(events: list[Any], last_ends: dict[str, float]) -> dict[str, str]:
    """A task that has failed says nothing until its result is fetched. One that Ray has tried again does not count."""
    found = {}
    for event in last_attempts(events):
        error, job = event.state_updates.error_info, event.job_id.hex()
        is_recent = end_of(event) > last_ends.get(job, 0) - _AFTERMATH_SECONDS
        if common_pb2.FAILED in event.state_updates.state_ts_ns and error.error_type in _FAILURES and is_recent:
            lines = error.error_message.strip().splitlines() or ["no message"]
            reason = lines[-1] if error.error_type == common_pb2.TASK_EXECUTION_EXCEPTION else lines[0]
            found[job] = f"{event.task_info.name} has failed with {clip(reason, 160)}"
    return found


def last_attempts(events: list[Any]) -> list[Any]:
    """Each task's last attempt, in the order of their ends."""
    attempts = {event.task_id: event for event in sorted(events, key=lambda event: event.attempt_number)}
    return sorted(attempts.values(), key=end_of)


def end_of(event: Any) -> float:
    reached = event.state_updates.state_ts_ns
    return float(max(reached.get(common_pb2.FINISHED, 0), reached.get(common_pb2.FAILED, 0)) / 1e9)


def _is_work(event: Any) -> bool:
    """Whether this is a task that has ended, and was more than a question such as "are you ready?"."""
    if not _is_running(event) or end_of(event) - _start_of(event) < _SHORTEST_WORK_SECONDS:
        return False
    return not _HOUSEKEEPING.search(event.task_info.func_or_class_name or event.task_info.name)


def _start_of(event: Any) -> float:
    return float(event.state_updates.state_ts_ns.get(common_pb2.RUNNING, 0) / 1e9)


def _kind_of(event: Any) -> tuple[bytes, str]:
    return event.job_id, event.task_info.name


def _is_running(event: Any) -> bool:
    return common_pb2.RUNNING in event.state_updates.state_ts_ns


def _task(event: Any, hosts: dict[str, str], longest: float = 0.0) -> RayTask:
    info, updates = event.task_info, event.state_updates
    host, pid = (hosts.get(updates.node_id.hex(), ""), updates.worker_pid) if _is_running(event) else ("", 0)
    is_on_time = time.time() - _start_of(event) < 1.5 * longest
    age = round(max(0.0, time.time() - _start_of(event)), 1) if _is_running(event) else 0.0
    ids = info.parent_task_id.hex(), info.actor_id.hex()
    return RayTask(event.task_id.hex(), info.name, *ids, host, pid, is_on_time, updates.node_id.hex(), age)


def is_rays_own(job: Any) -> bool:
    return bool(job.config.ray_namespace.startswith("_ray_internal"))


def _drivers(jobs: dict[str, Any], hosts: dict[str, str]) -> Iterator[RayProcess]:
    for key, job in jobs.items():
        if not job.is_dead:
            address = job.driver_address
            node = (address.node_id if hasattr(address, "node_id") else address.raylet_id).hex()
            is_own = is_rays_own(job) or key == ray.get_runtime_context().get_job_id()
            yield RayProcess(hosts.get(address.ip_address, ""), job.driver_pid, key, is_rays_own=is_own, node=node)


def _task_workers(events: list[Any], hosts: dict[str, str]) -> Iterator[RayProcess]:
    for event in filter(_is_running, events):
        task = _task(event, hosts)
        yield RayProcess(task.host, task.pid, event.job_id.hex(), task.name, {"ray.task_id": task.id}, node=task.node)


def _actor_workers(actors: list[Any], jobs: dict[str, Any], hosts: dict[str, str]) -> Iterator[RayProcess]:
    for actor in actors:
        if actor.state != actor.DEAD and actor.pid:
            labels = {"ray.actor_id": actor.actor_id.hex(), "ray.actor_class": actor.class_name}
            if actor.name:
                labels["ray.actor_name"] = actor.name
            host = hosts.get(actor.node_id.hex()) or hosts.get(actor.address.ip_address, "")
            job = jobs[actor.job_id.hex()]
            module = actor.function_descriptor.python_function_descriptor.module_name
            # Ray's libraries leave actors behind that serve every later job. Serve's replicas are the user's.
            is_left_over = job.is_dead and module.startswith("ray.") and not module.endswith(".replica")
            is_own = is_rays_own(job) or is_left_over or module.startswith("raydbg.")
            yield RayProcess(host, actor.pid, actor.job_id.hex(), actor.class_name, labels, is_own, actor.node_id.hex())


def _demands(actors: list[Any], events: list[Any]) -> list[RayDemand]:
    """What holds resources or waits for them. Equal demands are counted, and empty ones are left out."""
    groups = ray.util.placement_group_table()
    found: dict[str, RayDemand] = {}
    free = list(state.available_resources_per_node().values())

    def fits(wanted: Any) -> bool:
        return any(all(node.get(name, 0) >= amount for name, amount in wanted.items()) for node in free)

    for demand in itertools.chain(_actors(actors, groups, fits), _groups(groups), _tasks(events, fits)):
        if demand.resources:
            found.setdefault(repr(demand), demand).count += 1
    return list(found.values())


def _amounts(resources: Any) -> dict[str, float]:
    amounts = {key.partition("_group_")[0]: value for key, value in resources.items() if value}
    return {key: value for key, value in sorted(amounts.items()) if not key.startswith(("node:", "bundle"))}


def _actors(actors: list[Any], groups: dict[str, Any], fits: _Fits) -> Iterator[RayDemand]:
    for actor in actors:
        if actor.state in (actor.ALIVE, actor.PENDING_CREATION, actor.RESTARTING):
            name = " ".join(dict.fromkeys(filter(None, (actor.class_name, actor.name or actor.repr_name))))
            group = actor.placement_group_id.hex()
            detail = []
            if actor.pid:
                detail.append(f"pid {actor.pid}")
            if group in groups:
                detail.append(f"in group {group[:8]}")
            waiting = actor.state != actor.ALIVE and not actor.pid
            amounts = _amounts(actor.required_resources)
            rest = actor.actor_id.hex(), actor.job_id.hex(), waiting and fits(actor.required_resources)
            yield RayDemand("actor", name, waiting, amounts, ", ".join(detail), 0, *rest)


def _groups(groups: dict[str, Any]) -> Iterator[RayDemand]:
    for key, group in groups.items():
        if group["state"] != "REMOVED":
            totals: Counter[str] = Counter()
            for bundle in group["bundles"].values():
                totals.update(bundle)
            name = f"{key[:8]} {group['name']}".strip()
            yield RayDemand("placement group", name, group["state"] != "CREATED", _amounts(totals), "", 0)


def _tasks(events: list[Any], fits: _Fits) -> Iterator[RayDemand]:
    for task in events:
        info, reached = task.task_info, task.state_updates.state_ts_ns
        if info.type == common_pb2.NORMAL_TASK and common_pb2.PENDING_NODE_ASSIGNMENT in reached:
            waiting = common_pb2.SUBMITTED_TO_WORKER not in reached
            amounts = _amounts(info.required_resources)
            is_new = reached[common_pb2.PENDING_NODE_ASSIGNMENT] / 1e9 > time.time() - _START_SECONDS
            is_starting = waiting and is_new and fits(info.required_resources)
            yield RayDemand("task", info.name, waiting, amounts, "", 0, "", task.job_id.hex(), is_starting)
