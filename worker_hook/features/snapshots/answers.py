"""Answers `raydbg snapshot`. It needs nothing of a stopped thread, so it works whoever holds the pause."""

from __future__ import annotations

from ....protocol.features import snapshots
from ...core.process.handler import Context, Handler
from . import triggers


def _save(data_bytes: int, context: Context) -> str:
    pause = context.pause
    stop = pause and pause.stop
    return triggers.at_request(data_bytes, triggers.Paused(pause.entry, pause.ident, stop) if pause and stop else None)


HANDLERS = [Handler(snapshots.SAVE, _save)]
