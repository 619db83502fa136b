"""Fits the hook into Ray. Importing this module does it; `boot` does so as Ray itself is imported."""

from __future__ import annotations

import os
import sys

from .. import boot, guard, settings
from . import adapter, libraries_adapter, locate, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DRIVER_HOOKED = "RAYDBG_DRIVER_HOOKED"
_AGENT, _STEPPING = "raydbg.worker_hook.agent", "raydbg.worker_hook.ray_glue.stepping"


def _share_settings(job_config: Any, on_cluster: bool) -> None:
    """The user's own runtime_env wins over ours."""
    with guard.Contained("cannot pass the hook on to Ray's workers"):
        ours = {name: os.environ[name] for name in settings.SHARED if name in os.environ}
        if on_cluster and os.environ.get("RAYDBG_HOME"):  # Under ray:// it would be a path of the laptop.
            ours["RAYDBG_HOME"] = os.path.abspath(os.path.expanduser(os.environ["RAYDBG_HOME"]))
        ours.update({"PYTHONBREAKPOINT": boot.HOOK, DRIVER_HOOKED: "1"})
        runtime_env = dict(job_config.runtime_env or {})
        runtime_env["env_vars"] = {**ours, **(runtime_env.get("env_vars") or {})}
        job_config.set_runtime_env(runtime_env)


def _after_connect() -> None:
    os.environ["PYTHONBREAKPOINT"] = boot.HOOK  # Ray has overwritten it, and spawned children inherit it.
    with guard.Contained("cannot tell Ray's workers where the broker is"):
        locate.after_connect()
    if adapter.is_worker() and settings.watch():
        from .. import startup

        startup.watch()


def _agent() -> Any:
    return getattr(sys.modules.get(_AGENT), "current", None)


def _is_paused() -> bool:
    return any(each.stop for each in list(getattr(_agent(), "pauses", {}).values()))


def _on_task_start() -> None:
    if _STEPPING in sys.modules:
        with guard.Contained("cannot step into the task"):
            sys.modules[_STEPPING].on_task_start()


def _on_task_end(task_id: Any) -> None:
    if _AGENT in sys.modules:
        with guard.Contained("cannot end the task's pause"):
            if _STEPPING in sys.modules:
                sys.modules[_STEPPING].on_task_end()
            if (agent := _agent()) is not None and agent.pauses:
                agent.on_task_end(task_id.hex())


def _set_trace(breakpoint_uuid: bytes | None = None) -> None:
    if not breakpoint_uuid:
        boot.pause_at(sys._getframe(1))
        return
    with guard.Contained("cannot step into the task"):
        from . import stepping

        stepping.trap(breakpoint_uuid.decode(), None)


def _on_get(label: str, frame: Any) -> None:
    go_on = None
    with guard.Contained("cannot step out to the caller"):
        from . import stepping

        go_on = stepping.on_get(label, frame)
    if go_on is not None:
        go_on()


def _on_failure() -> None:
    guard.enter("pause_on_failure", sys.exc_info()[1])


def _catch(function: Any) -> Any:
    from .. import startup

    return startup.catching(function) if settings.post_mortem() else function


adapter.around_connect(_share_settings, _after_connect)
adapter.around_tasks(_on_task_start, _on_task_end, note_names=lambda: _AGENT in sys.modules)
adapter.replace_debugger(_set_trace, _on_get, _on_failure)
libraries_adapter.around_training_threads(_catch)
adapter.on_pickled_function(sources.publish)
libraries_adapter.excuse_serve_replica(_is_paused)
if adapter.is_connected():  # Installed late, by worker_process_setup_hook.
    _after_connect()
