"""What the job's stderr is told about a pause."""

from __future__ import annotations

import linecache
import math
import os
import time
import traceback

from ....common.formats import format_duration
from ....common.text import one_line, plain
from ....protocol.ls_entry import Entry
from ....storage.broker_requests import NONE_FOUND
from ... import UNDER_RUN
from ...integrations.cloudpickle import sent_code
from ...runtime import guard, settings, stderr
from ...runtime.error_set import printed
from ..inspection import frames, time_limit
from ..tracing.stop import Stop
from . import local_pdb

_SLOW_SEARCH_SECONDS = 10.0
_SKIPPED_FROM_NOW = ", and this process skips that breakpoint from now on, as do the job's later ones"
_MOST_FRAMES = 1000
_TEST_RUNNERS = ("-packages/_pytest/", "-packages/pluggy/")


class WaitingNotice:
    """The line that says that a thread is paused. In the job's own terminal, it also offers pdb there.

    It says how to attach. If a broker cannot be dialled, an earlier line says why. With `known`, someone is attached
    already, and nothing is printed.
    """

    def __init__(self, stop: Stop, *, known: bool) -> None:
        self._note = "" if UNDER_RUN in os.environ else stop.note
        self._said_how_to_attach = known
        self._can_retry = stop.retry is not None  # Ordinary pdb cannot.
        self._said_lost = False
        self._began = time.monotonic()
        self._keyboard = local_pdb.Keyboard()

    @property
    def poll_seconds(self) -> float:
        return 0.1 if self._keyboard.offered else 1.0

    def prefers_local_pdb(self, entry: Entry, listed: bool, problem: str | None) -> bool:
        """Whether to open ordinary pdb in place of a search for a broker, as for a single script in a terminal."""
        first_news = not self._was_said and not self._can_retry and not listed and self._is_lost(problem)
        return first_news and self._keyboard.is_ours and local_pdb.is_alone(entry)

    def update(self, entry: Entry, listed: bool, problem: str | None, seconds_left: float) -> None:
        """Print the line if it is due. `problem` is why the last try to reach a broker failed."""
        how_to_attach = f". Attach with: raydbg attach {entry.id}"
        if listed and not self._said_how_to_attach:
            self._said_how_to_attach = True
            self._say(entry, seconds_left, "" if UNDER_RUN in os.environ else how_to_attach)
        elif not self._was_said and problem == NONE_FOUND:
            self._said_how_to_attach = True
            self._say(entry, seconds_left, f" and keeps looking for a broker{how_to_attach}")
        elif not self._was_said and self._is_lost(problem):
            self._said_lost = True
            self._say(entry, seconds_left, f" and keeps looking for a broker: {problem or 'none has answered yet'}")

    def was_answered_with_enter(self) -> bool:
        return self._was_said and self._keyboard.pressed_enter()

    @property
    def _was_said(self) -> bool:
        return self._said_how_to_attach or self._said_lost

    def _is_lost(self, problem: str | None) -> bool:
        return bool(problem) or time.monotonic() - self._began > _SLOW_SEARCH_SECONDS

    def _say(self, entry: Entry, seconds_left: float, ending: str) -> None:
        until = "no time-out"
        if seconds_left < math.inf:
            rounded = seconds_left + 0.4 if seconds_left < 300 else round(seconds_left / 60) * 60
            until = f"resumes by itself in {format_duration(rounded)}"
        if (to_end := entry.seconds_to_job_end(time.time())) is not None:
            until = f"Slurm ends the job in {format_duration(to_end)}"
        what = f"raised {entry.exception}" if entry.exception else "paused"
        text = f"{entry.name} {what} at {entry.where} on {entry.host} ({until}){ending}"
        if self._note:
            guard.say(plain(self._note))
            self._note = ""
        guard.say(one_line(text) + (" (or press Enter to debug here)" if self._keyboard.offered else ""))
        if entry.warning:
            guard.warn(one_line(entry.warning))


def capped(entry: Entry) -> None:
    reason = f"{entry.cap} tasks are paused there already; RAYDBG_MAX_PAUSES sets that cap"
    guard.warn(one_line(f"not pausing at {entry.where}: {reason}"))


def timed_out(entry: Entry, *, skipping: bool) -> None:
    text = f"nobody attached to {entry.name} at {entry.where} in {format_duration(settings.timeout())}; it runs on"
    if skipping:
        text += _SKIPPED_FROM_NOW
    guard.say(one_line(text))


def peers_cannot_wait(entry: Entry) -> str:
    why = "since the other ranks would soon time out in torch.distributed"
    return one_line(f"{entry.name} runs on from {entry.where}, {why}; for longer, set RAYDBG_PEER_GRACE in the job")


def request_expired(entry: Entry) -> None:
    guard.say(one_line(f"{entry.name} did not come back to your code from {entry.where} in time; it will not pause"))


def traceback_of(error: BaseException, *, is_final: bool = True) -> None:
    """Print the traceback with its callers, as Python would, before a pause during which the job may be ended.

    If it `is_final`, Python does not print it again.
    """
    if error in printed or error.__traceback__ is None:
        return
    if is_final:
        printed.add(error)
    with guard.Contained("cannot print the traceback"):
        linecache.cache.pop(sent_code.NO_FILE, None)  # It would be the lines of whichever function was listed last.
        summary = time_limit.run(lambda: traceback.TracebackException.from_exception(error, limit=-_MOST_FRAMES))
        callers = frames.callers_of(error.__traceback__)
        shown_callers = ((frame, line) for frame, line in callers if not frames.is_plumbing(frame))
        summary.stack[:0] = traceback.StackSummary.extract(shown_callers)
        kept = [row for row in summary.stack if not any(part in row.filename for part in _TEST_RUNNERS)]
        summary.stack[:] = kept or summary.stack
        stderr.write(plain("".join(summary.format())))
