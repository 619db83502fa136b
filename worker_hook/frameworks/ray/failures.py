"""Tells an error's first appearance from its echoes: Ray raises it again downstream and on each retry."""

from __future__ import annotations

import sys

from ....protocol.ls_entry import Entry
from ...support import guard
from . import adapter

# Each brings another process's exception: from Ray, torch.multiprocessing and submitit.
_CARRIERS = {"RayTaskError", "ProcessRaisedException", "FailedJobError"}
_ECHOES = {"TaskCancelledError", "RayActorError", "WorkerCrashedError", "CancelledError"}
_WRAPPERS = {"UserCodeException", "StartTraceback"}


def unwrap(error: BaseException | None) -> BaseException | None:
    """Ray Data and Tune raise the user's error again inside one of their own."""
    while error is not None and type(error).__name__ in _WRAPPERS and error.__cause__ is not None:
        error = error.__cause__
    return error


def came_from_elsewhere(error: BaseException) -> bool:
    return _carries_one(error) or any(kind.__name__ in _ECHOES for kind in type(error).__mro__)


def was_raised_elsewhere(error: BaseException) -> bool:
    """Whether the process that had the fault has shown it better. torchrun's error only says which rank that was."""
    return _carries_one(error) or type(error).__name__ == "ChildFailedError"


def _carries_one(error: BaseException) -> bool:
    reported = type(error).__module__.startswith(("ray.train", "ray.tune"))
    return reported or any(kind.__name__ in _CARRIERS for kind in type(error).__mro__)


def is_retry(entry: Entry, error: str) -> bool:
    """A retried task keeps its id, and a restarted trial or training run its name."""
    labels = entry.labels
    attempt_of = labels.get("tune.trial_id") or labels.get("train.run") or labels.get("ray.task_id")
    if attempt_of and "ray" in sys.modules:
        with guard.Contained("cannot tell a retry from a first failure"):
            key = f"failed:{adapter.job_id()}:{attempt_of}:{entry.rank}:{error}"
            return adapter.kv_put(key, "1", overwrite=False)
    return False
