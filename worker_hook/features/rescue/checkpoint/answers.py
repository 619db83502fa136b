"""Answers the operations of `raydbg checkpoint`."""

from __future__ import annotations

import os
import time
from _blake2 import blake2b
from functools import partial
from types import FrameType
from typing import Any

from .....common.errors import RaydbgError
from .....protocol.features.rescue import Checkpoint, Progress, State
from ....core.inspection import frames, reprs, running, stacks
from ....core.process.handler import Context
from ....integrations import describe
from ....integrations.torch import checkpoint_adapter, collectives_adapter, cuda_adapter, training_adapter
from ....runtime import job, live_frames, threads
from ....runtime.fork import PerProcess
from . import finding

_STILL_SECONDS, _SETTLING_SECONDS, _POLL_SECONDS = 0.5, 10.0, 0.02


class _Saving:
    """One rank's writing, which goes on for as long as it takes."""

    def __init__(self, checkpoint: Checkpoint, writer: checkpoint_adapter.RankWriter) -> None:
        self.id = checkpoint.id
        self.progress = Progress(total=writer.size)
        self.error = ""
        threads.start(lambda: self._write(checkpoint.folder, writer))

    def _write(self, folder: str, writer: checkpoint_adapter.RankWriter) -> None:
        def count(size: int) -> None:
            if threads.is_exiting():
                raise RaydbgError("it is ending")
            self.progress.written += size

        try:
            with threads.exit_waits():
                cuda_adapter.spare_graph_captures()
                cuda_adapter.use_jobs_device()
                writer.write(folder, _rank(), count)
            self.progress.is_done = True
        except Exception as error:
            self.error = str(error) if isinstance(error, RaydbgError) else reprs.describe_error(error)


class _Process:
    def __init__(self) -> None:
        self.saving: _Saving | None = None
        self.step = ""  # As it was when the client asked.
        self.stay_until = 0.0


_process = PerProcess(_Process)


def read_state(checkpoint: Checkpoint, context: Context) -> State:
    if not context.stopped_stacks():
        _await_standstill(min(_SETTLING_SECONDS, context.seconds / 2))

    def read() -> State:
        values, writer = _gather(checkpoint, context)
        _process.value.step = _step_of(values)
        sample = checkpoint_adapter.sample_of_weights(checkpoint_adapter.members_of(values))
        return State(list(values), _digest(writer.keys), _digest(writer.shards), _process.value.step, _digest(sample))

    return running.within(context.seconds, read)


def make_folder(checkpoint: Checkpoint, context: Context) -> str:
    folder = os.path.abspath(os.path.expanduser(checkpoint.folder))
    try:
        os.makedirs(folder, exist_ok=True)
        if os.listdir(folder):
            raise RaydbgError(f"{folder} has files in it, and nothing is overwritten; name a new folder")
    except OSError as error:
        raise RaydbgError(f"cannot make {folder}: {error.strerror}") from None
    return folder


def write(checkpoint: Checkpoint, context: Context) -> Progress:
    def start() -> _Saving:
        if not os.path.isdir(checkpoint.folder):
            raise RaydbgError(f"its node has no {checkpoint.folder}; use a folder that all nodes share")
        values, writer = _gather(checkpoint, context)
        if _step_of(values) != _process.value.step:
            raise RaydbgError("it has trained on meanwhile; pause the job first")
        if _rank() != checkpoint.leader and _digest(writer.keys) == checkpoint.leaders_keys:
            writer.leave_out_whole_parts()
        return _Saving(checkpoint, writer)

    saving = _process.value.saving
    if saving is None or saving.id != checkpoint.id:
        saving = _process.value.saving = running.within(context.seconds, start)
    if saving.error:
        raise RaydbgError(saving.error)
    return saving.progress


def finish(checkpoint: Checkpoint, context: Context) -> int:
    return running.within(
        context.seconds, lambda: checkpoint_adapter.write_index(checkpoint.folder, checkpoint.writers)
    )


def stay(seconds: float, context: Context) -> str:
    """Keep each stopped thread busy, so that its time-out waits. The limit that its peers set still holds."""
    process = _process.value
    is_staying = time.monotonic() < process.stay_until
    process.stay_until = time.monotonic() + seconds

    def wait() -> None:
        while time.monotonic() < process.stay_until:
            time.sleep(_POLL_SECONDS)

    for pause in context.pauses():
        if pause.stop is not None and not is_staying:
            with pause.reactor:
                pause.post(partial(pause.expressions.run, wait, "raydbg checkpoint"))
    return ""


def _gather(checkpoint: Checkpoint, context: Context) -> tuple[dict[str, Any], checkpoint_adapter.RankWriter]:
    if job.peek("torch", "Tensor") is None:
        raise RaydbgError("it has not imported torch")
    stack = _stack(context)
    if any(map(training_adapter.is_in_update, stack)):
        raise RaydbgError("it is in the middle of its optimizer's step, so only some weights are updated")
    values = finding.named(checkpoint.names, stack) if checkpoint.names else finding.in_reach(stack)
    state = {name: checkpoint_adapter.state_of(name, value) for name, value in values.items()}
    return values, checkpoint_adapter.RankWriter(state)


def _stack(context: Context) -> list[FrameType]:
    """The frames of the paused thread, or else of the one that trains. The oldest comes first."""
    for pause in context.pauses():
        if (stop := pause.stop) is not None:
            return [frame for frame, _ in stop.stack + stop.raised_in]
    return list(live_frames.outward(live_frames.of_each_thread().get(stacks.busiest_thread().ident)))[::-1]


def _await_standstill(seconds: float) -> None:
    """A rank that is not paused must be waiting, as for a paused one in a collective."""
    ident, deadline = stacks.busiest_thread().ident, time.monotonic() + seconds
    last, since = None, time.monotonic()
    while time.monotonic() < since + _STILL_SECONDS:
        stack = live_frames.outward(live_frames.of_each_thread().get(ident))
        now = (
            [(id(frame), frame.f_lasti) for frame in stack if frames.is_users(frame)],
            collectives_adapter.collectives_begun(),
        )
        if now != last:
            last, since = now, time.monotonic()
        if time.monotonic() > deadline:
            raise RaydbgError("it is still running; stop the job first with: raydbg pause all")
        time.sleep(_POLL_SECONDS)


def _rank() -> int:
    return describe.process("").rank or 0


def _step_of(values: dict[str, Any]) -> str:
    return str(checkpoint_adapter.updates_made(checkpoint_adapter.members_of(values)))


def _digest(items: list[Any]) -> str:
    return blake2b(ascii(items).encode(), digest_size=8).hexdigest() if items else ""
