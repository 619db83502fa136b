"""What a rank does about a collective that does not end: report it, and if the call has a grace, let it fail at
the job's own time-out. Neither happens while anything in the job is paused.
"""

from __future__ import annotations

import contextlib
import json
import math
import time

from ....common.formats import format_duration
from ....common.text import one_line
from ....protocol import jobs
from ....protocol.codec import build, to_json
from ....protocol.collective import Collective
from ....protocol.features.stuck import collectives
from ....protocol.ls_entry import Entry, place
from ...core import events
from ...core.inspection import frames
from ...core.link import discovery
from ...cpython import variables
from ...integrations import describe
from ...integrations.torch import collectives_adapter, gloo_adapter, timeouts_adapter
from ...integrations.torch.collectives_adapter import Unfinished
from ...integrations.torch.peers import peers
from ...runtime import guard, settings, threads
from .shared_notes import SharedNotes

_PAUSES, _REPORT, _END, _FAILS_AT = "raydbg/pauses", "raydbg/report", "raydbg/end", "raydbg/fails_at"
_NO_STORE = "the ranks' store does not say whether one is paused"
_TICKS_TO_GATHER = 2
_SECONDS_TO_GATHER = 5.0  # Unless the ticks take longer, or the time-out comes sooner.
_SILENT_STORE_SECONDS = 60.0  # Longer than a report and a busy broker take.
_SOONEST_END = 10.0  # A rank that has just paused needs a moment to say so.


def note_pause() -> None:
    if (store := collectives_adapter.store()) is not None:
        store.add(_PAUSES, 1)
        fails_at, written_at = _times_in(SharedNotes(store).read(_FAILS_AT))
        peers.value.hear_of_failure(fails_at - time.time(), time.time() - written_at)


def _times_in(note: str) -> tuple[float, float]:
    fails_at, _, written_at = note.partition(" ")
    return float(fails_at or math.inf), float(written_at or 0)


def save_if_reported(still_seconds: float) -> bool:
    """For a rank that is in no collective, and has begun none for so long. True if the others have reported a hang."""
    _, moment = _call_and_time_in(SharedNotes(collectives_adapter.store()).read(_REPORT))
    if is_reported := time.time() - moment < still_seconds:
        _raise_event()
    return is_reported


def _call_and_time_in(note: str) -> tuple[str, float]:
    call, _, moment = note.partition(" ")[0].partition("@")
    return call, float(moment or 0)


def _raise_event() -> None:
    """On a thread of its own, so that the ranks' notes are not kept waiting."""

    with contextlib.suppress(RuntimeError):
        threads.start(events.hang_reported)


class Hang:
    """One wait of this rank. `step` is called on a side thread at each tick."""

    def __init__(self, since: float, tick_seconds: float, *, is_set_up: bool) -> None:
        self.since = since
        self._tick_seconds, self._is_set_up = tick_seconds, is_set_up
        self._notes = SharedNotes(None)
        self._waits: list[Unfinished] = []
        self._quiet_since = since  # No pause is known after this.
        self._last_step = time.monotonic()
        self._is_new = True
        self._is_reported = self._is_over = False

    def step(self, *, is_in_call: bool) -> bool:
        """False if this rank is not waiting after all. `is_in_call`: a thread has been in one call all this time."""
        if self._is_new:
            self._waits = collectives_adapter.unfinished() or (_unrecorded() if is_in_call else [])
            self._waits = sorted(self._waits, key=lambda each: -each.collective.waited)
        elif not is_in_call:
            self._waits = [each for each in self._waits if each.collective.number]
        if self._waits and not self._is_over:
            # While a group is being set up, the job itself is waiting in the store.
            self._notes.store = None if self._is_set_up else collectives_adapter.store()
            with contextlib.suppress(RuntimeError):  # The store has gone just now.
                self._advance(self._waits[0])
        self._is_new, self._last_step = False, time.monotonic()
        return bool(self._waits)

    def on_silent_store(self) -> None:
        """From the waiting thread, while `step` has not come back."""
        waits, is_silent = self._waits, time.monotonic() - self._last_step > _SILENT_STORE_SECONDS
        is_overdue = waits and waits[0].has_grace and self._quiet_for() > waits[0].own_time_out
        if is_silent and is_overdue and not self._is_over:
            self._is_over = True
            self._say_it_waits_on(waits[0], _NO_STORE)

    def _advance(self, wait: Unfinished) -> None:
        notes, label = self._notes, f"{wait.collective.group}#{wait.collective.number}@{time.time():.0f}"
        if self._is_new:
            notes.read(_END)
        if self._allow_for_paused_ranks() and wait.time_out is not None and not wait.has_grace:
            self._say_when_it_fails(wait.time_out)
        if notes.has_changed(_REPORT) and (not self._is_new or self._is_of_this_hang(notes.read(_REPORT), label)):
            self._is_reported = True
            notes.append(f"{_REPORT}/{notes.read(_REPORT)}", self._own_account())
            _raise_event()
        own = wait.own_time_out
        if not self._is_reported and self._is_quiet_for(settings.hang(own)) and self._still_waits(wait):
            if notes.claim(_REPORT, label):
                self._is_reported = True
                self._report(own)
            self._is_reported |= notes.store is None  # Otherwise the winner's note is still to be answered.
        elif wait.has_grace and self._is_quiet_for(max(own, _SOONEST_END)) and self._still_waits(wait):
            self._end(wait, own, label)

    def _is_of_this_hang(self, note: str, label: str) -> bool:
        """A report that is there from the first may be of an earlier one."""
        call, moment = _call_and_time_in(note)
        is_same_call = label.startswith(f"{call}@") and not call.endswith("#0")
        return is_same_call or time.time() - moment < time.monotonic() - self.since

    def _still_waits(self, wait: Unfinished) -> bool:
        """torch's counters can lag behind its records, so those are read again before anything is said or done."""
        call = wait.collective
        standing = {(each.collective.group, each.collective.number) for each in collectives_adapter.unfinished()}
        if call.number and (call.group, call.number) not in standing:
            self._waits = []
        return bool(self._waits)

    def _allow_for_paused_ranks(self) -> bool:
        if is_paused := self._notes.has_changed(_PAUSES):
            self._quiet_since = time.monotonic()
        return is_paused

    def _say_when_it_fails(self, time_out: float) -> None:
        """For the rank that is paused. The earliest of the ranks that wait keeps the note fresh."""
        now = time.time()
        ours = now + time_out - (time.monotonic() - self.since) - self._tick_seconds
        noted, written_at = _times_in(self._notes.read(_FAILS_AT))
        if ours < noted + 0.1 or now - written_at > 2 * self._tick_seconds:
            self._notes.write(_FAILS_AT, f"{ours} {now}")

    def _quiet_for(self) -> float:
        return time.monotonic() - self._quiet_since

    def _is_quiet_for(self, seconds: float) -> bool:
        """Only a broker knows of a pause in what is no rank, such as a data loader or a Ray task."""
        if self._quiet_for() >= seconds:
            ago = discovery.paused_ago(describe.process("").job)
            self._quiet_since = max(self._quiet_since, time.monotonic() - ago)
            self._allow_for_paused_ranks()
        return self._quiet_for() >= seconds

    def _own_account(self) -> str:
        for each in self._waits:
            each.collective.waited = round(time.monotonic() - self.since)
        account = [describe.process("").rank or 0, _users_line(), [each.collective for each in self._waits]]
        return f"{to_json(account)}\n"

    def _report(self, own_time_out: float) -> None:
        left = own_time_out - self._quiet_for() - self._tick_seconds
        time.sleep(max(_TICKS_TO_GATHER * self._tick_seconds, min(_SECONDS_TO_GATHER, left)))
        self._allow_for_paused_ranks()
        if self._quiet_for() < settings.hang(own_time_out):  # A rank was about to say that it had paused.
            self._is_reported = False
            return
        others = self._notes.read(f"{_REPORT}/{self._notes.read(_REPORT)}")
        accounts = [json.loads(line) for line in (self._own_account() + others).splitlines()]
        waits = {rank: [build(Collective, each) for each in calls] for rank, _, calls in accounts}
        collective_wait = collectives.explain(waits, {rank: line for rank, line, _ in accounts})
        has_heard = self._notes.store is not None
        lines = [f"this job seems to hang{', and nothing in it is paused' * has_heard}.", *collective_wait.sentences]
        if collective_wait.absent and has_heard:
            lines.append(f"{collectives.ranks_that(collective_wait.absent, 'has', 'have')} not arrived.")
        limit = f"The time-out is {format_duration(own_time_out)}. " if own_time_out < math.inf else ""
        lines.append(f"{limit}To see what each rank is doing, run: raydbg why job={_name_of(describe.process(''))}")
        guard.say("\nraydbg: ".join(map(one_line, lines)))
        _raise_event()

    def _end(self, wait: Unfinished, own: float, label: str) -> None:
        is_gloo = wait.collective.back_end == "gloo"
        group = timeouts_adapter.of_group(wait.collective.group)
        group_threads = group.threads if is_gloo and group else set()
        quiet = gloo_adapter.quiet_seconds(group_threads)
        if quiet is not None and quiet < own:  # gloo's own clock starts again with each piece.
            return
        self._is_over, is_first = True, self._notes.claim(_END, label)
        if quiet is None or self._notes.store is None:
            if is_first:
                self._say_it_waits_on(wait, "raydbg can end only gloo's collectives" if quiet is None else _NO_STORE)
            return
        if is_first:
            guard.say(
                f"{wait.collective.op} has waited its time-out of {format_duration(own)}, and nothing is paused. "
                "Its connections are closed now, as gloo does at a time-out, so it raises RuntimeError"
            )
        gloo_adapter.cut(group_threads)

    def _say_it_waits_on(self, wait: Unfinished, why: str) -> None:
        left = format_duration((wait.time_out or 0) - (time.monotonic() - self.since))
        guard.say(
            f"{wait.collective.op} has waited its time-out of {format_duration(wait.own_time_out)}, but {why}. "
            f"torch ends it in {left}; cancel the job to free its nodes sooner, or next time set RAYDBG_PEER_GRACE=0"
        )


def _unrecorded() -> list[Unfinished]:
    found = []
    for calls in filter(None, (collectives_adapter.calls_of(frame) for _, frame in threads.of_the_job())):
        given = [variables.read(each) for each in calls]
        time_out = next(filter(None, (each.get("timeout") for each in reversed(given))), None)  # Once it has grown.
        found.append(collectives_adapter.unrecorded(calls[0].f_code.co_name, {**given[0], "timeout": time_out}))
    return found


def _users_line() -> str:
    stacks = [frame for _, frame in threads.of_the_job()]
    users = [
        frames.innermost_users(each) for each in sorted(stacks, key=lambda it: not collectives_adapter.calls_of(it))
    ]
    return next((place(frames.file_of(each), frames.line_of(each)) for each in users if frames.is_users(each)), "")


def _name_of(entry: Entry) -> str:
    return [*jobs.known_ids(entry), entry.job][0]
