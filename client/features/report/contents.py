"""What a report says, gathered from the client's other commands."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from ....protocol.features.snapshots import Listed
from ....protocol.ls_entry import Entry, iso_time, place
from ....protocol.stacks import Thread
from ....protocol.version import __version__
from . import folding
from .folding import Cell, Fold, Row, Sighting

_MOST_FOLDS = 40


@dataclass
class Contents:
    job: str
    verdict: str
    verdict_text: str
    processes: list[dict[str, Any]] = field(default_factory=list)  # In full, as `Client.frames` gives them.
    file: dict[str, Any] | None = None  # The first one's innermost frame of the user's, with all its file's source.
    folds: list[Fold] = field(default_factory=list)
    more_folds: int = 0
    grid: list[Cell] = field(default_factory=list)
    memory: str = ""
    left_out: list[str] = field(default_factory=list)
    written_at: str | None = field(default_factory=lambda: iso_time(time.time()))
    version: str = __version__

    def add_sightings(self, sightings: list[Sighting], suspects: list[Entry]) -> None:
        folds = folding.fold(sightings, suspects)
        self.folds, self.more_folds = folds[:_MOST_FOLDS], len(folds[_MOST_FOLDS:])
        self.grid = folding.grid(folds)


def seen_live(entries: list[Entry], threads: list[Thread], error: str | None) -> list[Sighting]:
    """`threads` are those that all these processes have. A paused one counts, or else the first in the user's code."""
    in_order = sorted(threads, key=lambda thread: (not thread.paused, all(frame.library for frame in thread.frames)))
    stack = [
        Row(frame.function, frame.file, frame.line, frame.library) for thread in in_order[:1] for frame in thread.frames
    ]
    if not stack:
        return [Sighting(entries, f"no answer: {error}", [])]
    users = [row for row in stack if not row.library][-1:] or stack[-1:]
    where = f"in {users[0].function} ({place(users[0].file, users[0].line)})"
    states = [(entry, f"{'paused' if entry.stopped else 'is'} {where}") for entry in entries]
    return [
        Sighting(
            [entry], f"failed {where} with {entry.exception.partition(':')[0]}" if entry.exception else state, stack
        )
        for entry, state in states
    ]


def seen_in_snapshot(listed: Listed, stack: list[Row]) -> Sighting:
    entry = listed.entry
    error_type = entry.exception and entry.exception.partition(":")[0]
    state = f"failed in {listed.header.place} with {error_type}" if error_type else f"was in {listed.header.place}"
    return Sighting([entry], state, stack)
