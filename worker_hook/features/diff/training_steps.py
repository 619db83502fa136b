"""Says at which training step a process reads its tensors, and can have it wait for a given step.

The clock is torch's count of the changes to each tensor, which rises alike on all ranks at each optimizer's step.
"""

from __future__ import annotations

import _thread
import time
from functools import cache
from types import FrameType
from typing import Any, Callable, TypeVar

from ....common.errors import RaydbgError
from ....protocol.features.diff import TrainingStep
from ....protocol.ls_entry import place
from ...core.inspection import frames
from ...cpython import variables
from ...integrations.torch import training_adapter
from ...runtime import guard, live_frames, threads
from ...runtime.entry_point_registry import entry_point
from ...runtime.fork import PerProcess

T = TypeVar("T")
_STEP_NAMES = ("global_step", "step", "iteration", "iter_num", "batch_idx", "it", "epoch")
_STILL_SECONDS = 3.0  # A process whose tensors have not changed for this long is not training.
_NO_STEP = "it took no optimizer's step in time"
_after_step: PerProcess[list[Callable[[], None]]] = PerProcess(list)


def where(innermost: FrameType) -> TrainingStep:
    shown = frames.innermost_users(innermost)
    return TrainingStep(place(frames.file_of(shown), frames.line_of(shown)), _step_at(shown))


def read_now(values: list[Any], training_step: TrainingStep, read: Callable[[], T]) -> tuple[TrainingStep, T]:
    """Read the values at once. `training_step` says where the thread is that has them."""
    before = training_adapter.changes_to(values)
    training_step.updates = _typical(before)
    was_stepping = _is_stepping()
    result = read()
    training_step.is_torn = was_stepping or before != training_adapter.changes_to(values)
    return training_step, result


def read_after_step(
    values: list[Any], updates: int, seconds: float, read: Callable[[], T]
) -> tuple[TrainingStep, T | None]:
    """Have the training thread read the values after a step, so that nothing changes meanwhile.

    The result is None if that step has passed.
    """
    done = _thread.allocate_lock()
    results: list[tuple[TrainingStep, T]] = []

    def clock() -> int:
        return _typical(training_adapter.changes_to(values))

    def read_if_due() -> None:
        if (now := clock()) >= updates and not results:
            try:
                results.append((TrainingStep(updates=now), read()))
            finally:
                done.release()

    _hook_optimizers()
    done.acquire()
    _after_step.value.append(read_if_due)
    try:
        if (last := clock()) >= updates:
            return TrainingStep(updates=last, was_too_late=True), None
        deadline = time.monotonic() + seconds
        while not done.acquire(timeout=_STILL_SECONDS):
            last, earlier = clock(), last
            if (last == earlier and last < updates) or time.monotonic() > deadline:
                break
    finally:
        _after_step.value.remove(read_if_due)
    if not results:
        raise RaydbgError(_NO_STEP)
    return results[0]


@cache
def _hook_optimizers() -> None:
    @entry_point
    def after_step(*_: object) -> None:
        for callback in list(_after_step.value):
            with guard.Contained("cannot read tensors for `raydbg diff`"), training_adapter.unseen():
                callback()

    training_adapter.after_each_step(after_step)


def _typical(changes: list[int]) -> int:
    """The median count of changes. Frozen weights never change, so they are left out."""
    moving = sorted(count for count in changes if count > min(changes)) or changes or [0]
    return moving[len(moving) // 2]


def _is_stepping() -> bool:
    """Whether a thread is running an optimizer's own code. One that is paused inside a step changes nothing."""
    return any(training_adapter.is_in_optimizer(innermost) for _, innermost in threads.of_the_job())


def _step_at(innermost: FrameType) -> str:
    scopes = [variables.read(frame) for frame in live_frames.outward(innermost) if frames.is_users(frame)]
    steps = (f"{name}={scope[name]}" for name in _STEP_NAMES for scope in scopes if type(scope.get(name)) is int)
    return next(steps, "")
