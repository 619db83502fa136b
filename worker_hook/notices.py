"""What the job's stderr is told about a pause."""

from __future__ import annotations

import math
import os

from ..protocol.ls_entry import Entry
from ..protocol.spelling import format_duration
from ..protocol.text import one_line
from . import guard, settings


def paused(entry: Entry, seconds_left: float, problem: str | None, *, offer: bool) -> None:
    """`problem` is why no broker lists it. With `offer`, pdb can be had in the process's own terminal."""
    until = "no time-out"
    if seconds_left < math.inf:
        rounded = seconds_left + 0.4 if seconds_left < 300 else round(seconds_left / 60) * 60
        until = f"resumes by itself in {format_duration(rounded)}"
    what = f"raised {entry.exception}" if entry.exception else "paused"
    text = f"{entry.name} {what} at {entry.where} on {entry.host} ({until})"
    if problem is not None:
        text += f" and keeps looking for a broker: {problem}"
    elif settings.UNDER_RUN not in os.environ:
        text += f". Attach with: raydbg attach {entry.id}"
    guard.say(one_line(text) + (" (or press Enter to debug here)" if offer else ""))


def capped(entry: Entry) -> None:
    reason = f"{entry.cap} tasks are paused there already; RAYDBG_MAX_PAUSES sets that cap"
    guard.warn(one_line(f"not pausing at {entry.where}: {reason}"))


def timed_out(entry: Entry, *, skipping: bool) -> None:
    text = f"nobody attached to {entry.name} at {entry.where} in {format_duration(settings.timeout())}; it runs on"
    guard.say(one_line(text + ", and this process skips that breakpoint from now on" * skipping))
