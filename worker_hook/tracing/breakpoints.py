"""The process's one table of breakpoints, and the rules by which one fires.

Each breakpoint has an owner, such as the prompts or one editor, and a line can have any number of them. A thread
heeds those of the owners that its tracer names.
"""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Hashable, Iterable
from functools import lru_cache
from types import CodeType, FrameType
from typing import Callable

from ..frameworks import sent_code
from ..inspection import evaluate, frames
from ..support.fork import PerProcess

Owner = Hashable


@dataclasses.dataclass(eq=False)
class Breakpoint:
    """The callables run on the job's thread that has reached the line, with no lock held."""

    is_in: Callable[[str], bool]  # Whether a code object's file is the one that is meant. The answer is cached.
    line: int
    function: str | None = None  # With this, `line` is where the function starts, and its first line stops.
    condition: str | None = None
    ignore: int = 0  # How many more matches to pass over.
    on_match: Callable[[int], bool] | None = None  # Whether to fire, given the number of this match.
    action: Callable[[FrameType], None] | None = None  # Runs in place of a stop.
    on_error: Callable[[BaseException], None] | None = None  # Told when the condition or a callable raises.
    temporary: bool = False
    enabled: bool = True
    hits: int = 0  # How often its line was reached.
    matches: int = 0  # How often its condition held there.
    _first_line: int | None = None  # Of the function; known from its first call.

    def is_reached(self, frame: FrameType) -> bool:
        if not self.function:
            return frame.f_lineno == self.line
        if frame.f_code.co_name != self.function:  # Only its `def` statement runs.
            return False
        self._first_line = self._first_line or frame.f_lineno
        return frame.f_lineno == self._first_line

    def fires(self, frame: FrameType) -> bool:
        """Count a hit, and say whether it is one to act on."""
        self.hits += 1
        if self.condition and not _compiled(self.condition).run(frame):
            return False
        self.matches += 1
        if self.ignore > 0:
            self.ignore -= 1
            return False
        return self.on_match is None or self.on_match(self.matches)


@lru_cache(maxsize=256)
def _compiled(condition: str) -> evaluate.Snippet:
    return evaluate.Snippet(condition, expression=True)


class _Owned:
    """One owner's breakpoints. A change replaces the whole object, so tracers read it with no lock."""

    def __init__(self, breakpoints: Iterable[Breakpoint] = ()) -> None:
        self.all = tuple(breakpoints)
        self._by_file: dict[str, dict[int, list[Breakpoint]]] = {}

    def by_line(self, file: str) -> dict[int, list[Breakpoint]]:
        if file not in self._by_file:
            found: dict[int, list[Breakpoint]] = {}
            for each in self.all:
                if each.is_in(file):
                    found.setdefault(each.line, []).append(each)
            self._by_file[file] = found
        return self._by_file[file]

    def near(self, code: CodeType, line: int) -> list[Breakpoint]:
        """Those on this line, and those of this function."""
        by_line = self.by_line(sent_code.file_of(code))
        of_function = by_line.get(code.co_firstlineno, ()) if line != code.co_firstlineno else ()
        return [*by_line.get(line, ()), *(each for each in of_function if each.function)]


_NONE = _Owned()


class Table:
    """Any thread may call any method."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._owned: dict[Owner, _Owned] = {}

    def of(self, owner: Owner) -> tuple[Breakpoint, ...]:
        return self._owned.get(owner, _NONE).all

    def change(self, owner: Owner, *, add: Iterable[Breakpoint] = (), remove: Iterable[Breakpoint] = ()) -> None:
        added, removed = list(add), set(remove)
        with self._lock:
            if kept := [each for each in self.of(owner) if each not in removed] + added:
                self._owned[owner] = _Owned(kept)
            else:
                self._owned.pop(owner, None)

    def clear(self, owner: Owner) -> None:
        self.change(owner, remove=self.of(owner))

    def has_any(self, owners: Iterable[Owner]) -> bool:
        return any(owner in self._owned for owner in owners)

    def covers(self, owners: Iterable[Owner], code: CodeType) -> bool:
        """Whether any line of this code has a breakpoint."""
        lines = {line for owner in owners for line in self._owned.get(owner, _NONE).by_line(sent_code.file_of(code))}
        return bool(lines) and not lines.isdisjoint(frames.lines_of(code))

    def may_fire(self, owners: Iterable[Owner], code: CodeType, line: int) -> bool:
        return any(self._owned.get(owner, _NONE).near(code, line) for owner in owners)

    def check(self, owners: Iterable[Owner], frame: FrameType) -> list[Breakpoint]:
        """Run the breakpoints of the line that is about to run, and return those that stop the thread.

        Every owner gets its turn. As in pdb, an owner's turn ends with the first of its breakpoints that stops.
        """
        stopping = []
        for owner in owners:
            for each in self._owned.get(owner, _NONE).near(frame.f_code, frame.f_lineno):
                if each.enabled and each.is_reached(frame) and self._stops(owner, each, frame):
                    stopping.append(each)
                    break
        return stopping

    def _stops(self, owner: Owner, breakpoint: Breakpoint, frame: FrameType) -> bool:
        try:
            if not breakpoint.fires(frame):
                return False
            if breakpoint.temporary:
                self.change(owner, remove=[breakpoint])
            if breakpoint.action is not None:
                breakpoint.action(frame)
        except BaseException as error:  # A condition that fails stops the thread, so that the user finds out.
            if evaluate.must_propagate(error):
                raise
            if breakpoint.on_error is not None:
                breakpoint.on_error(error)
        return breakpoint.action is None


table = PerProcess(Table)
