"""Puts each event into words. Every job that fails loads this module, so it loads the rest only to send."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ....common.formats import format_duration
from ....common.signals import signal_name
from ....protocol import jobs
from ....protocol.ls_entry import place
from ... import UNDER_RUN
from ...core.inspection import failing, frames, runs
from ...integrations import describe, launchers
from ...integrations.ray import failures
from ...runtime import settings
from ...runtime.fork import PerProcess

if TYPE_CHECKING:
    from ....protocol.ls_entry import Entry
    from ...core.events import NearLimit
    from ...core.tracing.stop import Stop

_HEAD_START_SECONDS = 0.5  # For a rank that has saved a snapshot, and so has more to tell.
# The snapshots of the error that is escaping, each with its place.
_saved: PerProcess[list[tuple[Entry, str]]] = PerProcess(list)


def on_failure_saved(entry: Entry, place: str) -> None:
    if _is_on():
        _saved.value.append((entry, place))


def on_error_escaped(error: BaseException | None, heard_at: float, is_main_program: bool, ends_process: bool) -> None:
    if not _is_on() or (error := failures.unwrap(error)) is None:
        return
    from . import sending

    saved, _saved.value = _saved.value, []
    process = describe.this_thread()
    if killed := launchers.killed_rank(error):
        who = f"pid {killed.pid}" if killed.rank is None else f"rank {killed.rank}"
        text = f"has had a crash: {who}, on {process.host}, was killed by {signal_name(killed.signal)}."
    elif failing.is_a_jobs_child() or runs.has_restarts_left():
        return
    elif isinstance(error, SyntaxError) and error.__traceback__ is None:
        where = place(error.filename or "", error.lineno or 0)
        text = f"has had a crash: {_name_of(process)} failed at {where} with {type(error).__name__}."
    elif not failing.is_failure(error, is_main_program=is_main_program):
        return
    elif saved:
        entry, where = saved[0]
        text = f"has had a crash: {_name_of(entry)} failed in {where} with {entry.exception}"
    else:  # Only a snapshot's reading of the variables finds all that must be masked in a message.
        time.sleep(_HEAD_START_SECONDS if settings.saves_snapshots() else 0.0)
        stack = frames.traceback_entries(error.__traceback__)
        frames.set_place(process, *next((pair for pair in stack[::-1] if frames.is_users(pair[0])), stack[-1]))
        text = f"has had a crash: {_name_of(process)} failed at {process.where} with {type(error).__name__}."
    sending.send("crash", process, text, _why(process), waits=True)


def on_pause_unattended(entry: Entry, stop: Stop, seconds: float) -> None:
    if not _is_on():
        return
    from . import sending

    if not settings.timeout():
        text = f"has passed a pause, since RAYDBG_TIMEOUT is 0: {_name_of(entry)} at {entry.where}."
        sending.send("pause", entry, text, ["snapshots", f"job={jobs.name_of(entry)}"], subject=entry.where)
        return
    until = f" It runs on in {format_duration(entry.resumes_at - time.time())}." if entry.resumes_at else ""
    text = f"is paused, and nobody has attached: {_name_of(entry)} at {entry.where}.{until}"
    sending.send("pause", entry, text, ["attach", entry.id], subject=entry.where)


def on_hang_reported(report: str) -> None:
    if report and _is_on():
        from . import sending

        process = describe.process("")
        sending.send("hang", process, f"seems to hang. {report}", _why(process))


def on_limit_nears(limit: NearLimit) -> None:
    if limit.is_urgent and _is_on():
        from . import sending

        process = describe.process("")
        array = process.labels.get("slurm.array_job_id")  # One alert speaks for all of its tasks.
        words = ["why", f"job={array}"] if array else _why(process)
        sending.send(limit.cause, process, f"is near a limit. {limit.sentence}", words, subject=limit.cause)


def _is_on() -> bool:
    return bool(settings.notify()) and UNDER_RUN not in os.environ  # There the user is at the job's terminal.


def _why(process: Entry) -> list[str]:
    return ["why", f"job={jobs.name_of(process)}"]


def _name_of(entry: Entry) -> str:
    name = entry.name or describe.program_name()
    return f"{name if entry.rank is None else f'rank {entry.rank} of {name}'}, on {entry.host},"
