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
from ....protocol.ls_entry import place
from ...core import events
from ...core.inspection import frames
from ...core.link import discovery
from ...integrations import describe
from ...integrations.torch import collectives_adapter, gloo_adapter, timeouts_adapter
from ...integrations.torch.collectives_adapter import Unfinished
from ...integrations.torch.peers import peers
from ...runtime import guard, settings, threads
from . import unrecorded_calls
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
    """Have a snapshot saved if the other ranks have reported a hang, and say whether they have.

    This is for a rank that is in no collective, and has begun none for `still_seconds`.
    """
    _, moment = _call_and_time_in(SharedNotes(collectives_adapter.store()).read(_REPORT))
    is_reported = time.time() - moment < still_seconds
    if is_reported:
        _emit_hang_reported("")
    return is_reported


def _call_and_time_in(note: str) -> tuple[str, float]:
    call, _, moment = note.partition(" ")[0].partition("@")
    return call, float(moment or 0)


def _emit_hang_reported(report: str) -> None:
    """Raise `hang_reported` on a thread of its own, so that the ranks' notes are not kept waiting."""

    with contextlib.suppress(RuntimeError):
        threads.start(lambda: events.hang_reported(report))


class Hang:
    """One wait of this rank. `step` is called on a background thread at each tick."""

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
            self._waits = collectives_adapter.unfinished() or (unrecorded_calls.find() if is_in_call else [])
            self._waits = sorted(self._waits, key=lambda wait: -wait.collective.waited)
        elif not is_in_call:
            self._waits = [wait for wait in self._waits if wait.collective.number]
        if self._waits and not self._is_over:
            # While a group is being set up, the job itself is waiting in the store.
            self._notes.store = None if self._is_set_up else collectives_adapter.store()
            with contextlib.suppress(RuntimeError):  # The store has gone just now.
                self._advance(self._waits[0])
        self._is_new, self._last_step = False, time.monotonic()
        return bool(self._waits)

    def on_silent_store(self) -> None:
        """Say so if the store is silent past the time-out. The waiting thread calls this while `step` is blocked."""
        waits = self._waits
        is_silent = time.monotonic() - self._last_step > _SILENT_STORE_SECONDS
        is_overdue = waits and waits[0].has_grace and self._quiet_for() > waits[0].own_time_out
        if is_silent and is_overdue and not self._is_over:
            self._is_over = True
            self._say_it_keeps_waiting(waits[0], _NO_STORE)

    def _advance(self, wait: Unfinished) -> None:
        notes = self._notes
        label = f"{wait.collective.group}#{wait.collective.number}@{time.time():.0f}"
        if self._is_new:
            notes.read(_END)
        if self._allow_for_paused_ranks() and wait.time_out is not None and not wait.has_grace:
            self._say_when_it_fails(wait.time_out)
        if notes.has_changed(_REPORT) and (not self._is_new or self._is_of_this_hang(notes.read(_REPORT), label)):
            self._is_reported = True
            notes.append(f"{_REPORT}/{notes.read(_REPORT)}", self._own_status())
            _emit_hang_reported("")
        own_time_out = wait.own_time_out
        if not self._is_reported and self._is_quiet_for(settings.hang(own_time_out)) and self._still_waits(wait):
            if notes.claim(_REPORT, label):
                self._is_reported = True
                self._report(own_time_out)
            if notes.store is None:  # Otherwise the winner's note is still to be answered.
                self._is_reported = True
        elif wait.has_grace and self._is_quiet_for(max(own_time_out, _SOONEST_END)) and self._still_waits(wait):
            self._end(wait, own_time_out, label)

    def _is_of_this_hang(self, note: str, label: str) -> bool:
        """Whether a report is of this hang. One that was there from the first may be of an earlier hang."""
        call, moment = _call_and_time_in(note)
        is_same_call = label.startswith(f"{call}@") and not call.endswith("#0")
        return is_same_call or time.time() - moment < time.monotonic() - self.since

    def _still_waits(self, wait: Unfinished) -> bool:
        """Read torch's records again before anything is said or done, since its counters can lag behind them."""
        call = wait.collective
        unfinished = {(other.collective.group, other.collective.number) for other in collectives_adapter.unfinished()}
        if call.number and (call.group, call.number) not in unfinished:
            self._waits = []
        return bool(self._waits)

    def _allow_for_paused_ranks(self) -> bool:
        is_paused = self._notes.has_changed(_PAUSES)
        if is_paused:
            self._quiet_since = time.monotonic()
        return is_paused

    def _say_when_it_fails(self, time_out: float) -> None:
        """Tell the paused rank when this wait fails. The earliest of the ranks that wait keeps the note fresh."""
        now = time.time()
        ours = now + time_out - (time.monotonic() - self.since) - self._tick_seconds
        noted, written_at = _times_in(self._notes.read(_FAILS_AT))
        if ours < noted + 0.1 or now - written_at > 2 * self._tick_seconds:
            self._notes.write(_FAILS_AT, f"{ours} {now}")

    def _quiet_for(self) -> float:
        return time.monotonic() - self._quiet_since

    def _is_quiet_for(self, seconds: float) -> bool:
        """Whether nothing has paused for so long. Only a broker knows of a pause in a data loader or a Ray task."""
        if self._quiet_for() >= seconds:
            ago = discovery.paused_ago(describe.process("").job)
            self._quiet_since = max(self._quiet_since, time.monotonic() - ago)
            self._allow_for_paused_ranks()
        return self._quiet_for() >= seconds

    def _own_status(self) -> str:
        for wait in self._waits:
            wait.collective.waited = round(time.monotonic() - self.since)
        status = [describe.process("").rank or 0, _users_line(), [wait.collective for wait in self._waits]]
        return f"{to_json(status)}\n"

    def _report(self, own_time_out: float) -> None:
        left = own_time_out - self._quiet_for() - self._tick_seconds
        time.sleep(max(_TICKS_TO_GATHER * self._tick_seconds, min(_SECONDS_TO_GATHER, left)))
        self._allow_for_paused_ranks()
        if self._quiet_for() < settings.hang(own_time_out):  # A rank was about to say that it had paused.
            self._is_reported = False
            return
        others = self._notes.read(f"{_REPORT}/{self._notes.read(_REPORT)}")
        statuses = [json.loads(line) for line in (self._own_status() + others).splitlines()]
        waits = {rank: [build(Collective, call) for call in calls] for rank, _, calls in statuses}
        collective_wait = collectives.explain(waits, {rank: line for rank, line, _ in statuses})
        has_heard = self._notes.store is not None
        unpaused = ", and nothing in it is paused" if has_heard else ""
        lines = [f"this job seems to hang{unpaused}.", *collective_wait.sentences, *collective_wait.causes]
        if collective_wait.absent and has_heard:
            lines.append(f"{collectives.ranks_that(collective_wait.absent, 'has', 'have')} not arrived.")
        report = " ".join(lines[1:])
        limit = f"The time-out is {format_duration(own_time_out)}. " if own_time_out < math.inf else ""
        lines.append(f"{limit}To see what each rank is doing, run: raydbg why job={jobs.name_of(describe.process(''))}")
        guard.say("\nraydbg: ".join(map(one_line, lines)))
        _emit_hang_reported(report)

    def _end(self, wait: Unfinished, own_time_out: float, label: str) -> None:
        is_gloo = wait.collective.back_end == "gloo"
        group = timeouts_adapter.of_group(wait.collective.group)
        group_threads = group.threads if is_gloo and group else set()
        quiet = gloo_adapter.quiet_seconds(group_threads)
        if quiet is not None and quiet < own_time_out:  # gloo's own clock starts again with each piece.
            return
        self._is_over = True
        is_first = self._notes.claim(_END, label)
        if quiet is None or self._notes.store is None:
            if is_first:
                why = "raydbg can end only gloo's collectives" if quiet is None else _NO_STORE
                self._say_it_keeps_waiting(wait, why)
            return
        if is_first:
            guard.say(
                f"{wait.collective.op} has waited its time-out of {format_duration(own_time_out)}, "
                "and nothing is paused. "
                "Its connections are closed now, as gloo does at a time-out, so it raises RuntimeError"
            )
        gloo_adapter.cut(group_threads)

    def _say_it_keeps_waiting(self, wait: Unfinished, why: str) -> None:
        left = format_duration((wait.time_out or 0) - (time.monotonic() - self.since))
        guard.say(
            f"{wait.collective.op} has waited its time-out of {format_duration(wait.own_time_out)}, but {why}. "
            f"torch ends it in {left}; cancel the job to free its nodes sooner, or next time set RAYDBG_PEER_GRACE=0"
        )


def _users_line() -> str:
    stacks = [frame for _, frame in threads.of_the_job()]
    stacks.sort(key=lambda frame: not collectives_adapter.calls_of(frame))
    users = [frames.innermost_users(frame) for frame in stacks]
    return next((place(frames.file_of(frame), frames.line_of(frame)) for frame in users if frames.is_users(frame)), "")
