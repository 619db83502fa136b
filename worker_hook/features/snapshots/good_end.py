"""Removes the snapshots that were saved before a limit, if the job then ends well.

A process removes its own as it exits. Ray ends its workers alike however the job went, so there the driver removes all.

No exit handler can learn the exit status. So an end counts as good only if the program has run to its last line, or
has called `sys.exit` with no error. After a `raise SystemExit` of the job's own, the snapshots stay.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from types import FrameType

from ...core.inspection import frames, kernel, runs
from ...integrations import describe
from ...integrations.ray import adapter
from ...runtime import guard, job, live_frames, threads
from ...runtime.fork import PerProcess
from ...runtime.patching import Patch, WrappedCall

_REMOVING_SECONDS = 2.0


class _Ending:
    def __init__(self) -> None:
        self.wanted: set[tuple[object, str]] = set()  # Each a run, and a snapshot's id or "" for all of that run.
        self.time_limit = math.inf
        self.has_failed = self.has_asked_to_exit = False
        self.program: FrameType | None = None  # The oldest frame. A forked child never leaves that.


_ending = PerProcess(_Ending)


def remove_then(run: object, snapshot_id: str, time_limit: float | None) -> None:
    """Have this snapshot removed if the process ends well, which past its time limit it has not."""
    if time_limit is not None:
        _ending.value.time_limit = time_limit
    if not adapter.is_worker():
        _want(run, snapshot_id)


def answer_for_ray_job() -> None:
    _want(runs.key_of(describe.process("")), "")


def rule_out() -> None:
    _ending.value.has_failed = True


def _want(run: object, snapshot_id: str) -> None:
    if not _ending.value.wanted:
        Patch("sys", "exit", before=_note_status).apply(sys.modules["sys"])
        threads.at_exit(_at_exit)
        if not kernel.is_forked(os.getpid()):
            *_, _ending.value.program = live_frames.outward(threads.of_the_job()[0][1])
        elif register := job.peek("threading", "_register_atexit"):
            with contextlib.suppress(RuntimeError):  # It is ending already.
                register(_at_exit)  # A forked child of multiprocessing runs only these.
    _ending.value.wanted.add((run, snapshot_id))


def _note_status(call: WrappedCall) -> None:
    status = call.arguments[0] if call.arguments else None
    if threads.is_main():
        _ending.value.has_asked_to_exit = True
        _ending.value.has_failed |= not (status is None or (issubclass(type(status), int) and int.__eq__(status, 0)))


def _at_exit() -> None:
    ending = _ending.value
    with guard.Contained("cannot remove the snapshots from before a limit"):
        has_returned = ending.program is None or not frames.is_unwinding(ending.program)
        ending.program = None  # Or Python would free the program's values later than it does.
        has_failed = ending.has_failed or (hasattr(sys, "last_value") and not hasattr(sys, "ps1"))
        if (has_returned or ending.has_asked_to_exit) and not has_failed and time.time() < ending.time_limit:
            threads.run_within(_remove, _REMOVING_SECONDS)


def _remove() -> None:
    from ....storage import home, snapshot_folder

    if (folder := snapshot_folder.chosen()) is not None and os.access(folder, os.R_OK | os.X_OK):
        for run, snapshot_id in list(_ending.value.wanted):
            for name, file in snapshot_folder.automatic_in(folder, snapshot_folder.renewed_kind(run)):
                if snapshot_id in ("", name.id):
                    home.remove(file.path)
