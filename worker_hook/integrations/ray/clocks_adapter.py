"""The clocks of Ray's libraries that run on while a thread is paused, and that raydbg cannot stop."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ....common.formats import format_duration
from ...runtime import job
from . import adapter


def warning() -> str | None:
    """A warning about the clock that will end or spoil a long pause of the calling thread, if there is one."""
    if not adapter.is_connected():
        return None
    return _of_serve() or _of_compiled_graph() or _of_rllib(adapter.actor())


def _of_serve() -> str | None:
    replica = job.peek("ray.serve.context", "_INTERNAL_REPLICA_CONTEXT")
    constants = "ray.serve._private.constants"
    if replica is None or job.peek(constants, "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD") is not False:
        return None
    checks = job.peek(constants, "REPLICA_HEALTH_CHECK_UNHEALTHY_THRESHOLD")
    left = format_duration(checks * replica._deployment_config.health_check_timeout_s)
    return f"Serve ends this replica in about {left}; for longer, set RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD=1"


def _of_compiled_graph() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") != "ray.dag.compiled_dag_node":
        frame = frame.f_back
    if frame is None:
        return None
    left = format_duration(job.peek("ray.dag.context", "DEFAULT_GET_TIMEOUT_S") or 10)
    return f"the compiled graph fails after {left}; for longer, set RAY_CGRAPH_get_timeout and _submit_timeout"


def _of_rllib(actor: Any) -> str | None:
    runner = job.peek("ray.rllib.env.env_runner", "EnvRunner")
    if runner is None or not isinstance(actor, runner) or actor.config.sample_timeout_s is None:
        return None
    left = format_duration(actor.config.sample_timeout_s)
    return f"RLlib trains on without this runner after {left}; for longer, set sample_timeout_s=None"
