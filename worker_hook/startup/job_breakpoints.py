"""Arms a process as it starts: with the broker's items for its job, and with those of RAYDBG_BREAK and RAYDBG_NAN."""

from __future__ import annotations

import os

from .. import TERMINAL_OWNER, done
from ..core.process import current
from ..runtime import guard, settings, threads

# Imported for its effect: the debugger needs the registry of features, and the hooks for uncaught errors.
from . import entry_points as entry_points

_SETTLE_SECONDS = 0.25


def follow_marker() -> None:
    with guard.Contained("cannot take up the job's breakpoints"):
        if threads.in_main_interpreter():
            from ..core.process import new_process

            new_process.follow_marker()


def editors_of_new_ray_job() -> list[str]:
    with guard.Contained("cannot take up an editor's breakpoints"):
        from ..core.process import new_process

        return new_process.editors_of_new_ray_job()
    return []


def follow_marker_in_children() -> None:
    server = os.getpid()

    def in_child() -> None:
        debugger = current.existing_debugger()
        if os.getppid() == server and not (debugger and debugger.armed_items and debugger.armed_items.holds_any):
            follow_marker()

    from ..core.process import new_process as new_process  # Imported once here, to spare each child that time.

    os.register_at_fork(after_in_child=in_child)  # Last, so that our state has been replaced by then.


def follow_setting(*, in_ray_worker: bool = False) -> None:
    with guard.Contained("cannot set what RAYDBG_BREAK or RAYDBG_NAN asks for"):
        places, nan_level = settings.breakpoints(), settings.nan()
        if not threads.in_main_interpreter() or not (places or nan_level or "armed settings" in done):
            return
        debugger = current.debugger()
        armed_items = debugger.armed()
        armed_items.follow_settings()
        pid = os.getpid()
        is_first_process = os.environ.get(TERMINAL_OWNER, "").endswith(f":{pid}") and not in_ray_worker
        if is_first_process and "armed settings" not in done:
            threads.at_exit(armed_items.warn_at_exit)
        done["armed settings"] = None
        debugger.await_first_dial(_SETTLE_SECONDS)
