"""Says whose snapshot it is, and which stacks go into it."""

from __future__ import annotations

import dataclasses
import os
import sys
from typing import TYPE_CHECKING

from ....common.formats import count
from ....protocol import jobs
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Header
from ....protocol.ls_entry import Entry
from ...core.inspection import coroutines, frames, runs, stacks
from ...integrations import describe
from ...integrations.ray import adapter
from ...runtime import guard, identity, threads
from .state import Subject

if TYPE_CHECKING:
    from .state import Entries

_RAN_ON = "The process ran on while it was saved, so its values may be of slightly different moments."


def busiest() -> tuple[Entry, int]:
    thread = stacks.busiest_thread()
    return dataclasses.replace(describe.process(""), thread=thread.name), thread.ident


def place_of(stack: Entries) -> tuple[str, int]:
    return frames.file_of(stack[-1][0]), stack[-1][1] or 0


def subject_of(header: Header, stack: Entries | None, ident: int) -> Subject:
    """The subject for the thread with this ident. With no `stack`, that thread runs on."""

    def running_threads() -> list[tuple[str, Entries]]:
        found = sorted(threads.of_the_job(), key=lambda pair: pair[0].ident != ident)
        stacks = [
            (thread.name, frames.stack_of(frame)) for thread, frame in found if not stack or thread.ident != ident
        ]
        with guard.Contained("cannot read asyncio's tasks for the snapshot"):
            groups = coroutines.awaiting_in_users_code()
            stacks += [(count(len(group.tasks), "coroutine"), group.stack) for group in groups]
        return stacks

    subject = Subject([(header.entry.thread, stack)] if stack else [])
    subject.running_threads, subject.is_asked_for = running_threads, header.cause == snapshots.REQUEST
    return subject


def mark_as_running(subject: Subject) -> None:
    subject.notes.append(_RAN_ON)
    if "ray" in sys.modules and (actor := adapter.actor()) is not None:
        subject.extra["self"] = actor


def header_of(entry: Entry, cause: str, place: tuple[str, int], happened_at: float) -> Header:
    labels = entry.labels
    entry = dataclasses.replace(entry, id=describe.new_id(), state="saved", paused_at=happened_at)
    entry.file, entry.line = place
    entry.name, entry.process = entry.name or describe.program_name(), identity.own_id()
    entry.reason = "exception" if cause == snapshots.EXCEPTION else entry.reason
    entry.resumes_at = entry.holder = entry.warning = entry.busy = None
    restarts = {label: os.environ[name] for label, name in runs.RESTART_COUNTS.items() if name in os.environ}
    entry.labels = {**labels, **restarts}
    if runs.has_restarts_left():
        entry.labels[snapshots.WILL_RESTART] = "1"
    if "ray.job_id" in labels:
        return Header(snapshots.FORMAT, entry, cause, happened_at, run=entry.job)
    attempt = [restarts.get(label, "") for label in runs.RESTART_COUNTS]
    run = ":".join([runs.whole_job(entry), labels.get("slurm.step_id", ""), *attempt])
    # Anywhere else, one shell or one step may run the job again and again.
    runs_once = "slurm.array_job_id" in labels or (jobs.number_in(os.environ, "SLURM_STEP_NUM_TASKS") or 0) > 1
    began_at = 0.0 if runs_once else runs.began_at()
    return Header(snapshots.FORMAT, entry, cause, happened_at, run=run, run_began_at=began_at)
