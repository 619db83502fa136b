"""Reads from the GCS, through private names, the jobs that have ended or that wait. Only a node agent imports this."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any

import ray
from ray.core.generated import common_pb2, gcs_pb2

from ....common import code_paths
from ....common.text import clip
from ....protocol.node_agent import RayDeath, RayJob
from . import tables_adapter
from .tables_adapter import Tables

_SUBMISSIONS, _NAMESPACE = b"_ray_internal_job_info_", b"job"
_MOST_JOBS, _MOST_DEATHS = 200, 5
_OUR_DRIVERS = re.compile(r"-m raydbg\b|from raydbg\.|/raydbg (?!run )")
_ENDED_WITH_ITS_JOB = re.compile(r"INTENDED_|Job finishes|owner", re.IGNORECASE)
_BY_ERROR_TYPE = {common_pb2.OUT_OF_MEMORY: "memory", common_pb2.NODE_DIED: "node", common_pb2.WORKER_DIED: "signal"}


def read() -> list[RayJob]:
    tables = tables_adapter.read_whole()
    submitted = {job.submission: job for job in _submitted()}
    workers = map(gcs_pb2.WorkerTableData.FromString, tables.accessor.get_worker_table())
    killed = {worker.worker_address.worker_id for worker in workers if _was_killed(worker)}
    found = list(submitted.values())
    for key, job in sorted(tables.jobs.items(), key=lambda pair: pair[1].start_time):
        if tables_adapter.is_rays_own(job) or _OUR_DRIVERS.search(job.entrypoint):
            continue
        if (submission := submitted.get(job.config.metadata.get("job_submission_id", ""))) is not None:
            submission.id = key
        elif job.is_dead:
            state = "KILLED" if job.driver_address.worker_id in killed else "ENDED"
            found.append(RayJob(key, "", _program(job.entrypoint), state, job.start_time / 1e3, job.end_time / 1e3))
    found = sorted((job for job in found if job.state != "RUNNING"), key=lambda job: job.started_at)[-_MOST_JOBS:]
    deaths = sorted([*_dead_tasks(tables), *_dead_actors(tables)], key=lambda pair: pair[1].at)
    for job in found:
        job.deaths = [death for key, death in deaths if key == job.id][-_MOST_DEATHS:]
    return found


def _submitted() -> Iterator[RayJob]:
    client = ray._private.worker.global_worker.gcs_client
    for key in client.internal_kv_keys(_SUBMISSIONS, _NAMESPACE):
        if fields := json.loads(client.internal_kv_get(key, _NAMESPACE) or "{}"):
            submission, name = key.removeprefix(_SUBMISSIONS).decode(), _program(fields["entrypoint"])
            job = RayJob("", submission, name, fields["status"], (fields.get("start_time") or 0) / 1e3)
            job.ended_at = fields["end_time"] / 1e3 if fields.get("end_time") else None
            job.status = fields.get("driver_exit_code")
            # After a failure, the rest of the message is the job's own log.
            job.reason = clip(re.split(r"\n|, last available logs", fields.get("message") or "")[0], 300)
            yield job


def _program(entrypoint: str) -> str:
    """The script's name alone, since an argument may be a secret."""
    words = [word for word in entrypoint.split() if "=" not in word] or [""]
    kind, program = code_paths.program_of(words) if "python" in words[0] else ("", words[0])
    return clip(os.path.basename(program if program and kind != "-c" else words[0]), 100)


def _was_killed(worker: Any) -> bool:
    is_driver = worker.worker_type == common_pb2.DRIVER
    return is_driver and not worker.is_alive and worker.exit_type == common_pb2.SYSTEM_ERROR


def _dead_tasks(tables: Tables) -> Iterator[tuple[str, RayDeath]]:
    for event in tables_adapter.last_attempts(tables.events):
        updates, error = event.state_updates, event.state_updates.error_info
        if common_pb2.FAILED not in updates.state_ts_ns or event.task_info.type != common_pb2.NORMAL_TASK:
            continue
        cause = _BY_ERROR_TYPE.get(error.error_type)
        if cause == "memory" or (cause and not _ENDED_WITH_ITS_JOB.search(error.error_message)):
            host, name = tables.hosts.get(updates.node_id.hex(), ""), f"the task {event.task_info.name}"
            yield event.job_id.hex(), RayDeath(cause, name, host, updates.worker_pid, tables_adapter.end_of(event))


def _dead_actors(tables: Tables) -> Iterator[tuple[str, RayDeath]]:
    for actor in tables.actors:
        if actor.state == actor.DEAD and (cause := _cause_of(actor.death_cause)):
            host, name = tables.hosts.get(actor.node_id.hex(), ""), f"the actor {actor.class_name}"
            yield actor.job_id.hex(), RayDeath(cause, name, host, actor.pid, actor.end_time / 1e3)


def _cause_of(death: Any) -> str:
    context = death.actor_died_error_context
    if death.HasField("oom_context") or "NODE_OUT_OF_MEMORY" in context.error_message:
        return "memory"
    if "its node has died" in context.error_message:
        return "node"
    return "signal" if "worker process has died. Worker exit type: SYSTEM_ERROR" in context.error_message else ""
