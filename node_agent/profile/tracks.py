"""Reads two of py-spy's formats. Its trace has the times, but counting its samples gives the closer shares."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

_IN_A_TRACE = re.compile(r"thread \((\w+)\)(?:: (.*))?", re.DOTALL)
_IN_SAMPLES = re.compile(r'Thread (\w+) "(.*)"', re.DOTALL)
Frame = tuple[str, str, int]  # A function's qualified name, its file, and the line.


@dataclasses.dataclass
class Track:
    """One thread. From Python 3.11 on, py-spy knows the kernel's number for it, and before that only its ident."""

    name: str = ""
    number: int | None = None  # As the process knows it.
    ident: int | None = None
    changes: list[tuple[float, tuple[Frame, ...]]] = dataclasses.field(default_factory=list)  # When, and the stack.
    cut_at: float | None = None  # If the thread has ended, that was about then. A trace shows it until its own end.


def _named(pattern: re.Pattern[str], title: str) -> Track:
    found = pattern.fullmatch(title)
    if found is None:
        return Track()
    number, name = found[1], found[2] or ""
    return Track(name, number=int(number)) if number.isdecimal() else Track(name, ident=int(number, 16))


def from_samples(speedscope: dict[str, Any], seconds: float) -> tuple[list[Track], float]:
    """The threads, and the number of looks. Each sample gets an equal part of the time."""
    frames = [(frame["name"], frame["file"] or "", frame["line"] or 0) for frame in speedscope["shared"]["frames"]]
    looks = max((len(thread["samples"]) for thread in speedscope["profiles"]), default=0)
    found = []
    for thread in speedscope["profiles"]:
        track = _named(_IN_SAMPLES, thread["name"])
        stacks = [tuple(frames[index] for index in sample) for sample in thread["samples"]]
        track.changes = [(index * seconds / looks, stack) for index, stack in enumerate([*stacks, ()])]
        found.append(track)
    return found, looks


def from_trace(events: list[dict[str, Any]], gap: float) -> list[Track]:
    """`gap` is the usual time between two looks."""
    found: list[Track] = []
    latest: dict[int, tuple[Track, list[Frame]]] = {}  # By ident, which a new thread may take over.
    for event, following in zip(events, [*events[1:], None]):
        ident, now = event["tid"], event["ts"] / 1e6
        if event["ph"] == "B" and event["args"]["filename"] == "" and _IN_A_TRACE.fullmatch(event["name"]):
            found.append(_named(_IN_A_TRACE, event["name"]))
            latest[ident] = found[-1], []
        track, stack = latest[ident]
        if event["ph"] == "B":
            stack.append((event["name"], event["args"]["filename"], event["args"]["line"] or 0))
        else:
            stack.pop()
        if not stack:
            track.cut_at = min(track.changes[-1][0] + gap, now) if track.changes else now
        if not stack or following is None or (following["tid"], following["ts"]) != (ident, event["ts"]):
            track.changes.append((now, tuple(stack[1:])))
    return found
