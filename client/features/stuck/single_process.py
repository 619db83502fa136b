"""Verdicts that need no more than each process by itself: paused, blocked, or healthy."""

from __future__ import annotations

import time

from ....common.errors import ErrorCode
from ....common.formats import count, format_duration
from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from . import seen
from .seen import Seen
from .verdict import Diagnosis, sentences_on, unchanged

_PAUSES_NAMED = 4


def paused(processes: list[Seen], pauses: list[Entry]) -> Diagnosis | None:
    by_process = {process.entry.process: process for process in processes}
    listed = {entry.process for entry in pauses}
    unlisted = [
        process
        for process in processes
        if process.entry.process not in listed and any(thread.paused for thread in process.threads)
    ]
    if not (pauses or unlisted):
        return None
    sentences = [_describe(entry, by_process[entry.process]) for entry in pauses[:_PAUSES_NAMED]]
    if len(pauses) > _PAUSES_NAMED:
        sentences.append(f"`raydbg ls` shows {count(len(pauses) - _PAUSES_NAMED, 'more pause')}.")
    for process in unlisted[:_PAUSES_NAMED]:
        where = next(seen.line_of(thread.places[0]) for thread in process.threads if thread.paused)
        sentences.append(f"{process.subject} is paused at {where}, and no broker in reach lists it.")
    stopped = [process for key, process in by_process.items() if key in listed] + unlisted
    held = {process.entry.process for process in stopped}
    waiting = [
        process
        for process in processes
        if process.entry.process not in held and process.users_threads and not (process.moves or process.role)
    ]
    next_words = f"attach {pauses[0].id}" if pauses else "doctor"
    return Diagnosis("paused", "is held by a pause.", sentences + sentences_on(waiting), stopped, next_words)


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
    return f"{process.subject} has been paused at {entry.where}{why} for {how_long}; {rest}."


def blocked(processes: list[Seen], seconds: float, *, has_progress: bool) -> Diagnosis | None:
    """Find blocked processes. Waiting is a fault only where it is unusual, or where nothing else in the job moves."""
    own = [process for process in processes if process.role != node_agent.LAUNCHER]
    suspects = list(filter(_is_blocked, own))
    still = [process for process in own if (process.users_threads or process.awaits) and not process.moves]
    if not suspects and not (has_progress or any(process.moves for process in own)):
        suspects = [process for process in still if not _waits_for_others(process)] or still
    if not suspects:
        return None
    named = set(suspects)
    others = [process for process in still if process not in named and not process.role]
    sentences = [*sentences_on(suspects), unchanged(seconds), *sentences_on(others)]
    return Diagnosis("blocked", "is blocked.", sentences, suspects)


def _waits_for_others(process: Seen) -> bool:
    assert process.main is not None
    is_waiting = seen.waits_for_its_own(process.main) or seen.waits_for_ray(process.main.places[0])
    return is_waiting and not process.awaits


def _is_blocked(process: Seen) -> bool:
    if any(seen.holds_gil(thread) or thread.waits_on == "stopped" for thread in process.threads):
        return True
    if (main := process.main) is None:
        return process.error_code is ErrorCode.NO_ANSWER
    if main.ran or not process.users_threads or process.is_busy or _waits_for_others(process):
        return False
    is_worker = process.entry.rank is not None or "ray.task_id" in process.entry.labels
    return main.waits_on == "io" or (main.waits_on == "lock" and is_worker and not process.moves)


def healthy(processes: list[Seen], seconds: float, *, has_progress: bool) -> Diagnosis:
    moving = [process for process in processes if process.moves]
    sentences = [
        f"In {format_duration(seconds)}, {len(moving):,} of {count(len(processes), 'process')} ran, and none was stuck."
    ]
    has_collectives = any(call.has_moved for process in processes for call in process.sample.collectives)
    if has_collectives:
        sentences.append("Its collectives end, and no rank keeps the others waiting.")
    if has_progress:
        sentences.append("Its Ray tasks end.")
    sentences += sentences_on([process for process in moving if not process.role])
    if moving and not (has_progress or has_collectives or any(process.is_busy for process in moving)):
        sentences.append("A loop that only polls for something would look the same.")
    headline = "looks healthy." if moving or has_progress else "is idle: none of your code is running or waiting."
    return Diagnosis("healthy", headline, sentences, [])
