"""Knows the processes that only start a job's ranks and watch over them."""

from __future__ import annotations

from types import FrameType
from typing import Any, NamedTuple

from ..runtime import live_frames

# By the start of a module's name.
_LAUNCHERS = {
    "accelerate.commands.launch": "accelerate",
    "deepspeed.launcher": "deepspeed",
    "horovod.runner": "horovodrun",
    "torch.distributed.elastic.agent": "torchrun",
    "torch.distributed.launch": "torchrun",
    "torch.distributed.run": "torchrun",
    "torch.multiprocessing.spawn": "torch.multiprocessing",
}
_REPORTS_OF_A_JOB = ("ChildFailedError", "SignalException", "ProcessExitedException", "UncompletedJobError")


_SIGTERM = 15


class KilledRank(NamedTuple):
    rank: int | None  # torch.multiprocessing knows only its place on this node.
    pid: int
    signal: int
    program: str = ""


def killed_rank(error: Any) -> KilledRank | None:
    """The rank whose death by a signal this launcher's error reports. The launcher itself sends the rest SIGTERM."""
    kind = type(error).__name__ if str(type(error).__module__).startswith("torch.") else ""
    if kind == "ProcessExitedException" and error.exit_code < 0:
        return KilledRank(None, error.error_pid, -error.exit_code)
    if kind != "ChildFailedError":
        return None
    _, first = error.get_first_failure()
    # One that has ignored SIGTERM is killed too, but only half a minute later.
    at_once = {rank: failure for rank, failure in error.failures.items() if failure.timestamp <= first.timestamp + 2}
    program = str(error.name).rpartition("/")[2][:200]
    killed = [KilledRank(rank, failure.pid, -failure.exitcode, program) for rank, failure in at_once.items()]
    return next((rank for rank in killed if rank.signal > 0 and rank.signal != _SIGTERM), None)


def has_raised(error: BaseException) -> bool:
    """Whether a launcher has raised this error, which then only repeats a rank's, or says the job was cancelled."""
    kind, traceback = type(error), error.__traceback__
    if str(kind.__module__).startswith(("torch.", "submitit.")) and kind.__name__ in _REPORTS_OF_A_JOB:
        return True
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    module = str(getattr(traceback.tb_frame.f_globals.get("__spec__"), "name", "")) if traceback else ""
    return module.startswith(tuple(_LAUNCHERS))


def name_of(innermost: FrameType) -> str | None:
    """The launcher that a main thread is in. A rank has such frames too, but only beneath the start of its child."""
    found = None
    for frame in live_frames.outward(innermost):
        spec = frame.f_globals.get("__spec__")  # Under `python -m`, the module's own name is __main__.
        module = str(getattr(spec, "name", ""))
        if module == "multiprocessing.process" and frame.f_code.co_name == "_bootstrap":
            return None
        found = found or next((name for start, name in _LAUNCHERS.items() if module.startswith(start)), None)
    return found
