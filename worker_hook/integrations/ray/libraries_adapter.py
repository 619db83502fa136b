"""Every private name of Ray Train's, Tune's and Serve's that raydbg uses."""

from __future__ import annotations

import sys

from ...runtime.patching import Patch, WrappedCall
from .. import error_handlers_adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ....protocol.ls_entry import Entry


def describe_training(entry: Entry, actor: Any) -> None:
    v1 = getattr(sys.modules.get("ray.train._internal.session"), "_session", None)
    v2 = getattr(sys.modules.get("ray.train.v2._internal.execution.context"), "_train_context", None)
    trainable = getattr(sys.modules.get("ray.tune"), "Trainable", None)
    trial = getattr(v1, "trial_info", None)
    if trial is not None:
        entry.labels.update({"tune.trial_id": str(trial.id), "tune.trial_name": str(trial.name)})
    elif trainable is not None and isinstance(actor, trainable) and hasattr(actor, "_trial_info"):
        entry.labels.update({"tune.trial_id": str(actor.trial_id), "tune.trial_name": str(actor.trial_name)})
    if v2 is not None:
        entry.rank, entry.world = v2.get_world_rank(), v2.get_world_size()
        entry.labels["train.run"] = str(v2.get_experiment_name())
    elif getattr(v1, "world_rank", None) is not None:
        entry.rank, entry.world = v1.world_rank, v1.world_size  # type: ignore[union-attr]


def on_training_error(on_error: Callable[[BaseException], None]) -> list[Patch]:
    """Train and Tune run the user's function on a thread that swallows its errors."""
    before = error_handlers_adapter.when_given_the_error(on_error)
    return [
        Patch("ray.air._internal.util", "RunnerThread._propagate_exception", before=before),
        Patch("ray.train.v2._internal.exceptions", "UserExceptionWithTraceback.__init__", before=before),
    ]


def exempt_serve_replica(is_paused: Callable[[], bool]) -> Patch:
    """A paused handler blocks the loop that health checks run on. Pass them until the pause is over."""

    def before(call: WrappedCall) -> None:
        if is_paused():
            call.arguments[0]._user_loop_probe_consecutive_fail_count = 0
            call.skip()

    return Patch("ray.serve._private.replica", "UserCallableWrapper.call_user_health_check", before=before)
