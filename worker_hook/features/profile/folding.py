"""Folds samples, so that each stack is sent once, however many threads and processes were seen in it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ....protocol.codec import to_json
from ....protocol.features.profile import NO_STACK, Location, StackTable, ThreadRecording

MOST_THREADS = 32  # Of one process.


class Span(NamedTuple):
    stack: int
    start: float
    seconds: float


class Folder:
    def __init__(self) -> None:
        self.table = StackTable()
        self._texts: dict[tuple[object, ...], str] = {}
        self._locations: dict[str, int] = {}
        self._stacks: dict[tuple[int, int], int] = {}

    def add(self, frames: Iterable[Location]) -> int:
        """The number of the stack that has these frames, the oldest first."""
        stack = NO_STACK
        for frame in frames:
            if (key := tuple(vars(frame).values())) not in self._texts:
                self._texts[key] = to_json(frame)
            stack = self._extend(stack, self._texts[key])
        return stack

    def include(self, table: StackTable) -> list[int]:
        """Take in another table. Gives the new number of each of its stacks."""
        numbers: list[int] = []
        for caller, innermost in zip(table.callers, table.innermost):
            known_caller = NO_STACK if caller == NO_STACK else numbers[caller]
            numbers.append(self._extend(known_caller, table.locations[innermost]))
        return numbers

    def _extend(self, caller: int, text: str) -> int:
        location = self._locations.setdefault(text, len(self._locations))
        if location == len(self.table.locations):
            self.table.locations.append(text)
        stack = self._stacks.setdefault((caller, location), len(self._stacks))
        if stack == len(self.table.callers):
            self.table.callers.append(caller)
            self.table.innermost.append(location)
        return stack


def fill(thread: ThreadRecording, spans: Iterable[Span], *, is_timeline: bool) -> None:
    """Give the thread its stacks: in the order of time, or else each once with its total."""
    totals: dict[int, float] = {}
    for span in spans:
        if span.stack == NO_STACK or span.seconds <= 0:
            continue
        if is_timeline:
            thread.stacks.append(span.stack)
            thread.starts.append(round(span.start, 5))
            thread.seconds.append(round(span.seconds, 5))
        else:
            totals[span.stack] = totals.get(span.stack, 0.0) + span.seconds
    thread.stacks += totals
    thread.seconds += [round(seconds, 5) for seconds in totals.values()]


def most_telling(threads: list[ThreadRecording]) -> list[ThreadRecording]:
    """The main thread, and those that were seen in the most places."""
    ordered = sorted(threads, key=lambda thread: (not thread.is_main, -len(set(thread.stacks))))
    return [thread for thread in ordered if thread.stacks][:MOST_THREADS]
