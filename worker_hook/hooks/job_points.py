"""Takes up the job's breakpoints and logpoints as a process starts: those that stand, and those of RAYDBG_BREAK."""

from __future__ import annotations

import os

from .. import TERMINAL_OWNER, done
from ..process import current
from ..support import guard, settings, threads
from . import ways_in as ways_in  # It says how the hooks for an editor's "uncaught" filter are put in place.

_SETTLE_SECONDS = 0.25


def follow_sign() -> None:
    with guard.Contained("cannot take up the job's breakpoints"):
        if threads.in_main_interpreter():
            from ..process import latecomer

            latecomer.follow_sign()


def editors_of_new_ray_job() -> list[str]:
    with guard.Contained("cannot take up an editor's breakpoints"):
        from ..process import latecomer

        return latecomer.editors_of_new_ray_job()
    return []


def follow_sign_in_children() -> None:
    server = os.getpid()

    def in_child() -> None:
        agent = current.existing_agent()
        if os.getppid() == server and not (agent and agent.holder and agent.holder.holds_any):
            follow_sign()

    from ..process import latecomer as latecomer  # Once here, and not in each child.

    os.register_at_fork(after_in_child=in_child)  # Last, so that our state has been replaced by then.


def follow_setting(*, in_ray_worker: bool = False) -> None:
    with guard.Contained("cannot set the breakpoints of RAYDBG_BREAK"):
        places = settings.breakpoints()
        if not threads.in_main_interpreter() or not (places or "RAYDBG_BREAK" in done):
            return
        from ..process.points import arrival

        agent = current.agent()
        holder = agent.points()
        holder.add_from_setting(places)
        pid = os.getpid()
        if "RAYDBG_BREAK" not in done and os.environ.get(TERMINAL_OWNER, "").endswith(f":{pid}") and not in_ray_worker:
            threads.at_exit(lambda: arrival.warn_of_bad_locations(holder))
        done["RAYDBG_BREAK"] = None
        agent.await_first_dial(_SETTLE_SECONDS)
