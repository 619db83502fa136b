"""Fits the hook into Ray: into its start-up, each of its tasks, and the place of its own debugger."""

from __future__ import annotations

import os
import sys
from types import CodeType
from typing import Any

from ...common import setting_names
from .. import EDITORS, HOOK, IS_POSIX
from ..core import events
from ..core.process import current, waking
from ..integrations.cloudpickle import cloudpickle_adapter
from ..integrations.ray import (
    adapter,
    armed_key,
    broker,
    libraries_adapter,
    reloads_key,
    sources,
    stepping,
    under_pytest,
)
from ..runtime import environment, guard, post_mortem, settings
from ..runtime.patching import Patch
from . import entry_points, from_settings, intent, job_breakpoints, ray_stepping, resting

_DRIVER_SAVES = "RAYDBG_DRIVER_SAVES"  # Set for the workers by a driver that saves a task's error if it dies of one.


def rows() -> list[Patch]:
    return [
        *adapter.around_connect(_share_settings, _after_connect),
        *adapter.around_tasks(_on_task_start, _on_task_end, first=_before_first_task),
        *adapter.on_task_error(_on_task_error),
        *adapter.replace_post_mortem(post_mortem.is_wanted, lambda: entry_points.report_failure(sys.exc_info()[1])),
        cloudpickle_adapter.on_pickled_function("ray.cloudpickle.cloudpickle", _on_pickled_function),
        *libraries_adapter.on_training_error(entry_points.on_last_failure),
        libraries_adapter.exempt_serve_replica(_is_paused),
    ]


def debugger_rows() -> list[Patch]:
    return adapter.replace_set_trace(entry_points.pause_at, _step_into_task, ray_stepping.on_get)


def catch_up() -> None:
    """Do what follows Ray's connect, if the hook was turned on after it, as by worker_process_setup_hook."""
    if adapter.is_connected():
        _after_connect()
        if not adapter.is_worker():
            guard.warn("Ray's workers lack the hook, since it came after ray.init(); ray.shutdown(), and init again")


def _on_task_error(error: BaseException) -> bytes | None:
    if adapter.task_name().endswith(".__init__"):  # The actor dies of it, so it is no routine error.
        entry_points.save_failure(error)
        return None
    return entry_points.capture_task_error(error, saves_here=_DRIVER_SAVES not in os.environ)


def _on_pickled_function(code: CodeType) -> None:
    sources.publish(code)
    intent.tell_ray_workers(code)


def _share_settings(job_config: Any, on_cluster: bool) -> None:
    """Hand the driver's settings to its workers. The user's own runtime_env wins over them."""
    with guard.Contained("cannot pass the hook on to Ray's workers"):
        variables = {
            name: os.environ[name]
            for name in (*setting_names.SHARED_WITH_RAY_WORKERS, "RAYDBG_WARNED")
            if name in os.environ
        }
        if on_cluster and os.environ.get("RAYDBG_HOME"):  # Under ray:// it would be a path of the laptop.
            variables["RAYDBG_HOME"] = os.path.abspath(os.path.expanduser(os.environ["RAYDBG_HOME"]))
        if snapshots := os.environ.get("RAYDBG_SNAPSHOTS"):
            variables["RAYDBG_SNAPSHOTS"] = _for_any_folder(snapshots) if on_cluster else snapshots
        if settings.takes_breakpoints():
            variables.update({"PYTHONBREAKPOINT": HOOK, stepping.DRIVER_HOOKED: "1"})
        else:
            chosen = os.environ.get("PYTHONBREAKPOINT", "")  # If it were empty or Ray's, workers would take it.
            variables["PYTHONBREAKPOINT"] = chosen if chosen and not chosen.startswith("ray.") else "0"
        if IS_POSIX:
            variables[_DRIVER_SAVES] = "1"
        editors = job_breakpoints.editors_of_new_ray_job() if on_cluster and IS_POSIX else []
        if editors:
            variables[EDITORS] = " ".join(editors)
            environment.replace(EDITORS, variables[EDITORS])
        runtime_env = dict(job_config.runtime_env or {})
        runtime_env["env_vars"] = {**variables, **(runtime_env.get("env_vars") or {})}
        job_config.set_runtime_env(runtime_env)


def _for_any_folder(snapshots: str) -> str:
    """Make the value of RAYDBG_SNAPSHOTS absolute, since a worker has another working folder."""
    from ...storage import snapshot_folder

    chosen = snapshot_folder.chosen()
    return snapshots if chosen in (None, snapshot_folder.default()) else str(chosen)


def _after_connect() -> None:
    if settings.takes_breakpoints():
        environment.replace("PYTHONBREAKPOINT", HOOK)  # Ray has overwritten it, and spawned children inherit it.
    with guard.Contained("cannot tell Ray's workers where the broker is"):
        broker.after_connect()
        under_pytest.tell_workers()
    with guard.Contained("cannot wait for node agents"):
        waking.keep_thread()
        resting.begin()
        if adapter.gcs_address() and not adapter.is_worker():
            events.driver_connected()
    if (debugger := current.existing_debugger()) is not None and debugger.armed_items is not None:
        with guard.Contained("cannot tell Ray's workers of the job's breakpoints"):
            debugger.armed_items.settle()
    if adapter.is_worker():
        entry_points.prepare_for_task_errors()
    if adapter.is_worker() and settings.watch():
        from_settings.watch()


def _before_first_task() -> None:
    """Arm the worker for its job, which it knows for sure only at its first task."""
    broker.tell_children()
    if "RAYDBG_BREAK" in os.environ or "RAYDBG_NAN" in os.environ:
        job_breakpoints.follow_setting(in_ray_worker=True)
    if armed_key.is_set():
        job_breakpoints.follow_marker()
    if reloads := reloads_key.get():
        entry_points.take_up_reloads(reloads)


def _is_paused() -> bool:
    debugger = current.existing_debugger()
    return debugger is not None and debugger.has_stopped_thread()


def _on_task_start() -> None:
    with guard.Contained("cannot step into the task"):
        ray_stepping.on_task_start()
        if (debugger := current.existing_debugger()) is not None and debugger.armed_items is not None:
            debugger.armed_items.on_task_start()


def _on_task_end(task_id: Any) -> None:
    with guard.Contained("cannot end the task's pause"):
        ray_stepping.on_task_end()
        if (debugger := current.existing_debugger()) is not None:
            stepping.cancel()
            if debugger.pauses():
                debugger.on_task_end(task_id.hex())


def _step_into_task(label: str) -> None:
    with guard.Contained("cannot step into the task"):
        ray_stepping.set_trap(label, None)
