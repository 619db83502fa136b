"""Tells an error's first appearance from its echoes: Ray raises it again downstream and on each retry."""

from __future__ import annotations

import sys

from ...runtime import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....protocol.ls_entry import Entry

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
    return _carries_an_error(error) or any(kind.__name__ in _ECHOES for kind in type(error).__mro__)


def is_a_tasks(error: BaseException) -> bool:
    return any(kind.__name__ == "RayTaskError" for kind in type(error).__mro__)


def was_raised_elsewhere(error: BaseException, *, has_tasks_snapshot: bool) -> bool:
    """Whether there is a snapshot of the process that had the fault, which shows it better."""
    return has_tasks_snapshot if is_a_tasks(error) else _carries_an_error(error)


def repeats_a_snapshot(error: BaseException) -> bool:
    """Whether the error, or its cause, tells of an actor or a trial that has died, and has saved its own snapshot."""
    causes = [error] if error.__cause__ is None else [error, error.__cause__]
    return any(came_from_elsewhere(cause) and not is_a_tasks(cause) for cause in causes)


def _carries_an_error(error: BaseException) -> bool:
    reported = type(error).__module__.startswith(("ray.train", "ray.tune"))
    return reported or any(kind.__name__ in _CARRIERS for kind in type(error).__mro__)


def is_retry(entry: Entry, error: str) -> bool:
    """Whether an earlier attempt had this error. A retried task keeps its id, and a restarted trial or run its name."""
    labels = entry.labels
    attempt_of = labels.get("tune.trial_id") or labels.get("train.run") or labels.get("ray.task_id")
    if attempt_of and "ray" in sys.modules:
        with guard.Contained("cannot tell a retry from a first failure"):
            from . import adapter

            key = f"failed:{adapter.job_id()}:{attempt_of}:{entry.rank}:{error}"
            return adapter.kv_put(key, "1", overwrite=False)
    return False
