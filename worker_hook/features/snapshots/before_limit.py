"""Saves a running process that a limit may soon end, since nothing can be saved as a signal ends it."""

from __future__ import annotations

import contextlib
import math
import time
from functools import partial

from ....common.errors import RaydbgError
from ....common.text import clip, one_line
from ....protocol.features import snapshots
from ....storage import snapshot_folder
from ...core.events import NearLimit
from ...core.inspection import credentials, runs
from ...integrations import describe
from ...runtime import guard, settings, threads
from ...runtime.fork import PerProcess
from . import good_end, keeping, to_head, writer
from .subjects import busiest, header_of, mark_as_running, subject_of

_SHARE_FOR_MEMORY = 0.2  # Of a snapshot's usual budgets.
_BYTES_TO_SEND = 1_000_000_000  # What sends the file to Ray's head is a Python with Ray in it.
_SENDING_SECONDS = 30.0  # Between two of those.


class _Saved:
    def __init__(self) -> None:
        self.ids: dict[str, str] = {}  # By cause. A snapshot that is renewed keeps its id.
        self.sent_at = -math.inf


_saved = PerProcess(_Saved)


def save(limit: NearLimit) -> None:
    if not settings.saves_snapshots():
        return
    try:
        _save(limit)
    except RaydbgError as error:
        if not threads.is_exiting():
            guard.warn(one_line(f"no snapshot was saved: {error}"))


def _save(limit: NearLimit) -> None:
    reason, explanation = limit.explain() if limit.explain else ("", "")
    entry, ident = busiest()
    header = header_of(entry, limit.cause, ("", 0), time.time())
    is_first = limit.cause not in _saved.value.ids
    header.entry.id = _saved.value.ids.setdefault(limit.cause, describe.new_id())
    header.summary = clip(credentials.Credentials().masked(f"{limit.sentence} {reason}".strip()), 2000)
    header.slot = limit.slot
    subject = subject_of(header, None, ident)
    mark_as_running(subject)
    subject.is_near_a_limit, subject.explanation = True, explanation
    subject.share = _SHARE_FOR_MEMORY if limit.cause == snapshots.MEMORY else 1.0
    run = runs.key_of(entry)
    good_end.remove_then(run, header.entry.id, limit.ends_at)
    kind = snapshot_folder.renewed_kind(run, limit.slot, entry.job)
    path = keeping.keep_renewed(header, partial(writer.read, subject), kind)
    if path is None:
        return
    if is_first:
        how = f"It goes if the job ends well; open it with: raydbg open {header.entry.id}"
        guard.say(one_line(f"{limit.sentence} A snapshot is saved. {how}"))
    if limit.cause == snapshots.MEMORY:  # A time limit is Slurm's, whose nodes share a home.
        _send_to_head(path, limit.room)


def _send_to_head(path: str, room: float) -> None:
    def send() -> None:
        with contextlib.suppress(RuntimeError):  # The file is still on this node.
            to_head.deliver(path)

    if room > _BYTES_TO_SEND and time.monotonic() > _saved.value.sent_at + _SENDING_SECONDS:
        _saved.value.sent_at = time.monotonic()
        threads.start(send)
