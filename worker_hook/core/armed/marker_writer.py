"""Writes the marker file that tells a new process that something is armed for its job, so that it dials the broker.

A marker is an empty file, RAYDBG_HOME/armed/SLURM_JOB/JOB, whose modification time says until when it holds.
`startup/boot.py` looks for its folder. On Ray, whose nodes may share no home, it is also a key in Ray's store.
"""

from __future__ import annotations

import contextlib
import os
import time

from ....protocol.armed import EDITOR_MARKERS
from ....storage import home
from ... import MARKERS, NO_SLURM_JOB, markers
from ...integrations.ray import armed_key
from ...runtime import guard

_SHORT_SECONDS = 600.0  # Outside Slurm, the next run may have the same key, so a marker must not linger.
_CHECK_SECONDS = 30.0


class MarkerWriter:
    """Keeps the job's marker fresh. Each process that holds an armed item does so."""

    def __init__(self) -> None:
        self._written: tuple[str, frozenset[str]] | None = None
        self._check_at = 0.0

    def write(self, job: str, item_ids: frozenset[str], seconds: float) -> None:
        """Write or renew the marker for these items, the longest-lived of which lasts `seconds` more."""
        if self._written != (job, item_ids) or time.monotonic() > self._check_at:
            self._written = job, item_ids
            self._check_at = time.monotonic() + _CHECK_SECONDS
            is_own_folder = "SLURM_JOB_ID" in os.environ
            _renew(job, time.time() + (max(seconds, _SHORT_SECONDS) if is_own_folder else _SHORT_SECONDS))

    def remove(self) -> None:
        if self._written is not None:
            remove_for_job(self._written[0])
            self._written = None


def exists_for_job(job: str) -> bool:
    _remove_old(_folder())
    return os.path.exists(_file(job)) or armed_key.is_set()


def exists_for_editors() -> bool:
    """Whether an editor's marker applies to this process. A broker writes one for each editor, with its project."""
    _remove_old(home.path(*EDITOR_MARKERS))
    return markers.editors_marker_applies(home.path(MARKERS))


def remove_for_job(job: str) -> None:
    home.remove(_file(job))
    _remove_old(_folder())
    if armed_key.until():
        armed_key.put(0.0)


def _renew(job: str, until: float) -> None:
    """Make the marker last `until` then, unless it nearly does. So of a thousand ranks, most only look."""
    good_enough = until - _SHORT_SECONDS / 2
    if armed_key.until() < good_enough:
        armed_key.put(until)
    with contextlib.suppress(OSError):
        if os.stat(_file(job)).st_mtime >= good_enough:
            return
    try:
        home.write_marker(_file(job), until)
        for name in os.listdir(home.path(MARKERS)):
            _remove_old(home.path(MARKERS, name))
    except OSError:
        guard.warn(f"processes that start later will miss the job's breakpoints, since {_folder()} cannot be written")


def _remove_old(folder: str) -> None:
    home.remove_older(folder, 0.0)
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _folder() -> str:
    return home.path(MARKERS, os.environ.get("SLURM_JOB_ID", NO_SLURM_JOB))


def _file(job: str) -> str:
    return markers.file_of(home.path(MARKERS), job)
