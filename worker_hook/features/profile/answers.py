"""Answers what `raydbg profile` asks of a process."""

from __future__ import annotations

from ....protocol.features.profile import RECORD, TORCH, Operators, Recordings, RecordOptions, TorchOptions
from ...core.process.handler import Context, Handler


def _record(options: RecordOptions, context: Context) -> Recordings:
    from . import own_recording

    return own_recording.take(options, context.stopped_stacks)


def _record_operators(options: TorchOptions, context: Context) -> Operators:
    from . import torch_recording

    return torch_recording.take(options)


HANDLERS = [Handler(RECORD, _record), Handler(TORCH, _record_operators)]
