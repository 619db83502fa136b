"""Removes the snapshots that were saved before a limit, if the job then ends well.

A process removes its own as it exits. Ray ends its workers alike however the job went, so there the driver removes all.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time

from ...core.inspection import kernel, runs
from ...integrations import describe
from ...integrations.ray import adapter
from ...runtime import guard, job, threads
from ...runtime.fork import PerProcess

_REMOVING_SECONDS = 2.0


class _Ending:
    def __init__(self) -> None:
        self.wanted: set[tuple[object, str]] = set()  # Each a run, and a snapshot's id or "" for all of that run.
        self.time_limit = math.inf
        self.has_failed = False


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
    """Note a failure, for where the exit status cannot be known."""
    _ending.value.has_failed = True


def _want(run: object, snapshot_id: str) -> None:
    if not _ending.value.wanted:
        threads.at_exit(lambda: _at_exit(knows_status=True))
        if kernel.is_forked(os.getpid()) and (register := job.peek("threading", "_register_atexit")):
            with contextlib.suppress(RuntimeError):  # It is ending already.
                register(_at_exit, knows_status=False)  # multiprocessing's child runs these, and then `os._exit`.
    _ending.value.wanted.add((run, snapshot_id))


def _at_exit(*, knows_status: bool) -> None:
    ending = _ending.value
    has_failed = ending.has_failed or hasattr(sys, "last_value")

    def remove() -> None:
        from ....storage import home

        for path in _paths():
            from ...runtime import exit_status

            if not (knows_status and exit_status.remove_if_zero(path)) and not has_failed:
                home.remove(path)

    if ending.wanted and time.time() < ending.time_limit:
        with guard.Contained("cannot remove the snapshots from before a limit"):
            threads.run_within(remove, _REMOVING_SECONDS)


def _paths() -> list[str]:
    from ....storage import snapshot_folder

    if (folder := snapshot_folder.chosen()) is None or not os.access(folder, os.R_OK | os.X_OK):
        return []
    return [
        file.path
        for run, snapshot_id in list(_ending.value.wanted)
        for name, file in snapshot_folder.automatic_in(folder, snapshot_folder.renewed_kind(run))
        if snapshot_id in ("", name.id)
    ]
