"""Answers a client that wants a snapshot. That needs no stopped thread, so it works whoever holds the pause."""

from __future__ import annotations

import binascii
import io

from ....protocol.features import snapshots
from ...core.process.handler import Context, Handler
from . import triggers, writer


def _save(data_bytes: int, context: Context) -> str:
    return triggers.at_request(data_bytes, _paused(context))


def _capture(named: list[str], context: Context) -> str:
    import zlib

    header, subject = triggers.requested(_paused(context))
    subject.named = set(named)
    saving, output = writer.Work(), io.BytesIO()

    def work() -> None:
        writer.write_to(output, header, writer.read(subject, saving), snapshots.CAPTURED_DATA_BYTES)

    saving.run(work, context.seconds)
    return binascii.b2a_base64(zlib.compress(output.getvalue(), 1), newline=False).decode()


def _paused(context: Context) -> triggers.Paused | None:
    pause = context.pause
    stop = pause and pause.stop
    return triggers.Paused(pause.entry, pause.ident, stop) if pause and stop else None


HANDLERS = [Handler(snapshots.CAPTURE, _capture), Handler(snapshots.SAVE, _save)]
