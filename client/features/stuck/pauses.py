"""The verdict on a job that raydbg itself has paused."""

from __future__ import annotations

import time

from ....common.formats import count, format_duration
from ....protocol.ls_entry import Entry
from . import seen, wording
from .seen import Seen
from .verdict import Diagnosis

_PAUSES_NAMED = 4


def paused(processes: list[Seen], pauses: list[Entry]) -> Diagnosis | None:
    by_process = {process.entry.process: process for process in processes}
    listed = {entry.process for entry in pauses}
    unlisted = [
        process
        for process in processes
        if process.entry.process not in listed and any(thread.facts.paused for thread in process.threads)
    ]
    if not (pauses or unlisted):
        return None
    sentences = [_describe(entry, by_process[entry.process]) for entry in pauses[:_PAUSES_NAMED]]
    if len(pauses) > _PAUSES_NAMED:
        sentences.append(f"`raydbg ls` shows {count(len(pauses) - _PAUSES_NAMED, 'more pause')}.")
    for process in unlisted[:_PAUSES_NAMED]:
        where = next(seen.line_of(thread.place) for thread in process.threads if thread.facts.paused)
        sentences.append(f"{wording.subject_of(process)} is paused at {where}, and no broker in reach lists it.")
    stopped = [process for key, process in by_process.items() if key in listed] + unlisted
    held = {process.entry.process for process in stopped}
    others = [process for process in processes if process.entry.process not in held and not process.role]
    waiting = [
        process.main for process in others if process.main and process.users_threads and not process.main.evidence
    ]
    next_words = f"attach {pauses[0].id}" if pauses else "doctor"
    return Diagnosis("paused", "is held by a pause.", sentences + wording.sentences_on(waiting), stopped, next_words)


def _describe(entry: Entry, process: Seen) -> str:
    now = time.time()
    how_long = format_duration(now - (entry.paused_at or now))
    if entry.holder:
        rest = f"{entry.holder} is attached"
    elif entry.resumes_at is None:
        rest = "nobody is attached, and it has no time-out"
    else:
        rest = f"nobody is attached, and it resumes in {format_duration(entry.resumes_at - now)}"
    if entry.busy:
        rest += f". It is busy with: {entry.busy}"
    why = f" after {entry.exception}" if entry.exception else ""
    return f"{wording.subject_of(process)} has been paused at {entry.where}{why} for {how_long}; {rest}."
