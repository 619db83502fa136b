"""The occasions on which a snapshot is saved. Each works out whose it is, and which stacks go into it."""

from __future__ import annotations

import dataclasses
import os
import sys
import time
from _thread import get_ident
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from ...protocol import jobs, snapshots
from ...protocol.errors import RaydbgError
from ...protocol.ls_entry import Entry
from ...protocol.snapshots import Header
from ...protocol.text import one_line
from ...transport import snapshot_folder
from ..frameworks import describe
from ..frameworks.ray import adapter, failures
from ..inspection import frames, stacks
from ..support import guard, identity, live_frames, threads
from ..support.error_set import saved
from ..support.fork import PerProcess

if TYPE_CHECKING:
    from .state import Entries, Subject

_MOST_UNASKED = 20  # In one process.
_RAN_ON = "The process ran on while it was saved, so its values may be of slightly different moments."
_places: PerProcess[set[object]] = PerProcess(set)  # Where this process has had its turn.
_has_failed: list[None] = []


class Paused(NamedTuple):
    """A stop, as this layer needs it."""

    entry: Entry
    stack: Entries
    ident: int
    error: BaseException | None
    finding: str
    values: dict[str, object]


def at_failure(error: BaseException | None, seconds_ago: float = 0.0, *, is_programs: bool = False) -> None:
    """`error` is leaving a task, a training function or a program, on this thread."""
    error = failures.unwrap(error)
    if not isinstance(error, Exception) or guard.is_abort(error) or error in saved:
        return
    stack = frames.traceback_entries(error.__traceback__)
    if all(frames.is_plumbing(frame) for frame, _ in stack):
        return
    if failures.was_raised_elsewhere(error) or (not is_programs and failures.came_from_elsewhere(error)):
        return
    if not (isinstance(error, StopIteration) and not is_programs):  # That is how Tune ends a trial.
        at_post_mortem(error, seconds_ago)


def at_post_mortem(error: BaseException, seconds_ago: float = 0.0) -> None:
    if error in saved or error.__traceback__ is None:
        return
    saved.add(error)
    happened_at = time.time() - seconds_ago
    stack = frames.trimmed(frames.callers_of(error.__traceback__) + frames.traceback_entries(error.__traceback__))
    if _is_new(snapshots.EXCEPTION, stack, type(error)):
        header = _header(describe.this_thread(), snapshots.EXCEPTION, stack, happened_at)
        if _is_a_drivers_own(header.entry, error):
            header.run += ":driver"
        _keep_unasked(header, _subject(header, stack, get_ident(), error), type(error).__name__)


def at_unattended_pause(entry: Entry, stack: Entries, finding: str, values: dict[str, object]) -> None:
    """On the paused thread. The last two are those of a stop for a NaN."""
    if _is_new(snapshots.PAUSE, stack):
        header = _header(entry, snapshots.PAUSE, stack, entry.paused_at or time.time())
        subject = _subject(header, stack, get_ident())
        subject.finding, subject.values = finding, values
        _keep_unasked(header, subject)


def at_hang() -> None:
    """On a side thread."""
    entry, stack, ident = _busiest()
    if _is_new(snapshots.HANG, stack):
        header = _header(dataclasses.replace(entry, reason="hang"), snapshots.HANG, stack, time.time())
        _keep_unasked(header, _subject(header, stack, ident))


def at_call(frame: FrameType, path: str | None) -> str | None:
    """`raydbg.snapshot()`. Gives the file's path, or None after a warning."""
    from . import keeping

    stack = frames.stack_of(frame)
    header = _header(describe.this_thread(), snapshots.REQUEST, stack, time.time())
    try:
        return keeping.keep_asked(header, _subject(header, stack, get_ident()), path, snapshots.DATA_BYTES)
    except RaydbgError as error:
        guard.warn(one_line(f"no snapshot was saved: {error}"))
        return None


def at_request(data_bytes: int, paused: Paused | None) -> str:
    """`raydbg snapshot`, on a side thread. Gives the snapshot's id, or raises RaydbgError."""
    from . import keeping

    entry, stack, ident, error, finding, values = paused or Paused(*_busiest(), None, "", {})
    header = _header(entry, snapshots.REQUEST, stack, time.time())
    subject = _subject(header, stack, ident, error)
    subject.finding, subject.values = finding, values
    if paused is None:
        subject.notes.append(_RAN_ON)
        if "ray" in sys.modules and (actor := adapter.actor()) is not None:
            subject.extra["self"] = actor
    keeping.keep_asked(header, subject, None, min(data_bytes, snapshots.DATA_BYTES))
    return header.entry.id


def _is_new(cause: str, stack: Entries, error_type: type | None = None) -> bool:
    """A worker that fails a million tasks on one line pays for the first only."""
    place, places = (cause, frames.file_of(stack[-1][0]), stack[-1][1], id(error_type)), _places.value
    if place in places or _has_failed or len(places) > _MOST_UNASKED or snapshot_folder.chosen() is None:
        return False
    places.add(place)
    if len(places) > _MOST_UNASKED:
        guard.say(f"this process has saved {_MOST_UNASKED} snapshots unasked, and saves no more")
    return len(places) <= _MOST_UNASKED


def _is_a_drivers_own(entry: Entry, error: BaseException) -> bool:
    """Such a failure is not to be grouped with that of a task, which the driver has lived through."""
    cause = error.__cause__ if error.__cause__ is not None else error.__context__
    is_echo = any(each is not None and failures.came_from_elsewhere(each) for each in (error, cause))
    return "ray.node_id" in entry.labels and not adapter.is_worker() and not is_echo


def _keep_unasked(header: Header, subject: Subject, error_type: str = "") -> None:
    from . import keeping

    try:
        keeping.keep_unasked(header, subject, error_type)
    except RaydbgError as error:
        _has_failed.append(None)
        guard.say(one_line(f"no snapshot was saved: {error}"))
    except BaseException as error:
        guard.say(f"a snapshot was cut short by {type(error).__name__}")
        raise


def _busiest() -> tuple[Entry, Entries, int]:
    thread = stacks.busiest_thread()
    entry = dataclasses.replace(describe.process(""), thread=thread.name)
    return entry, frames.stack_of(live_frames.of_each_thread()[thread.ident]), thread.ident


def _subject(header: Header, stack: Entries, ident: int, error: BaseException | None = None) -> Subject:
    from .state import Subject

    others = [(each.name, frames.stack_of(frame)) for each, frame in threads.of_the_job() if each.ident != ident]
    return Subject([(header.entry.thread, stack), *others], error)


def _header(entry: Entry, cause: str, stack: Entries, happened_at: float) -> Header:
    from .state import began_at

    (frame, line), labels = stack[-1], entry.labels
    entry = dataclasses.replace(entry, id=describe.new_id(), state="saved", paused_at=happened_at)
    frames.set_place(entry, frame, line or 0)
    entry.name, entry.process = entry.name or describe.program_name(), identity.process_id(entry.pid)
    entry.reason = "exception" if cause == snapshots.EXCEPTION else entry.reason
    entry.resumes_at = entry.holder = entry.warning = None
    if "ray.job_id" in labels:
        return Header(snapshots.FORMAT, entry, cause, happened_at, run=entry.job)
    attempt = [os.environ.get(each, "") for each in ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT")]
    run = ":".join([labels.get("slurm.array_job_id", entry.job), labels.get("slurm.step_id", ""), *attempt])
    # Anywhere else, one shell or one step may run the job again and again.
    runs_once = "slurm.array_job_id" in labels or (jobs.number_in(os.environ, "SLURM_STEP_NUM_TASKS") or 0) > 1
    return Header(snapshots.FORMAT, entry, cause, happened_at, run=run, run_began_at=0.0 if runs_once else began_at())
