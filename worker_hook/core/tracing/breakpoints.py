"""The process's one table of breakpoints, and the rules by which one fires.

Each breakpoint has an owner, such as the prompts or one editor, and a line can have any number of them. A thread
heeds those of the owners that its tracer names, and those of EVERY_THREAD.
"""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Callable

from ...integrations.cloudpickle import sent_code
from ...runtime import guard
from ...runtime.fork import PerProcess
from ..inspection import evaluate, frames

if TYPE_CHECKING:
    from ...runtime.guard import Resume

BreakpointOwner = Hashable
Check = Callable[[FrameType], Sequence["Breakpoint"]]  # Does what `Table.check` does, for one line.
EVERY_THREAD: BreakpointOwner = "every thread"  # Owns the breakpoints and logpoints that stand for the whole job.
RAISED = -1  # In place of a line: the breakpoint is reached when an exception is raised in the code, or enters it.
MOST_CODE_OBJECTS = 20_000  # In any cache of them.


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
    on_stop: Callable[[Any], Resume] | None = None  # Takes the Stop, for a thread that may have no pause yet.
    on_no_stop: Callable[[str], None] | None = None  # Told that its stop was muted, capped or timed out.
    temporary: bool = False
    enabled: bool = True
    hits: int = 0  # How often its line was reached.
    matches: int = 0  # How often its condition held there.
    _first_line: int | None = None  # Of the function; known from its first call.

    def lines_in(self, code: CodeType) -> Iterable[int]:
        """Those at which it may be reached, in code of its file."""
        lines = frames.lines_of(code)
        is_meant = self.function == code.co_name and code.co_firstlineno <= self.line <= max(lines)
        return lines if is_meant else lines & {self.line}

    def is_reached(self, frame: FrameType) -> bool:
        if not self.function:
            return frame.f_lineno == self.line
        if frame.f_code.co_name != self.function:  # Only its `def` statement runs.
            return False
        self._first_line = self._first_line or frame.f_lineno
        return frame.f_lineno == self._first_line

    def quick_check(self, code: CodeType) -> Check | None:
        """For a line of this code that has no other breakpoint."""
        return None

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
        self._by_file: dict[str, list[Breakpoint]] = {}
        self._by_code: dict[int, tuple[dict[int, list[Breakpoint]], CodeType]] = {}  # Holding the code keeps its id.

    def by_line(self, code: CodeType) -> dict[int, list[Breakpoint]]:
        if (known := self._by_code.get(id(code))) is not None:
            return known[0]
        if (file := sent_code.file_of(code)) not in self._by_file:
            in_file = [each for each in self.all if each.is_in(file)]
            self._by_file[file] = sorted(in_file, key=lambda each: bool(each.function))
        found: dict[int, list[Breakpoint]] = {}
        for each in self._by_file[file]:
            for line in each.lines_in(code):
                found.setdefault(line, []).append(each)
        if self._by_file[file]:
            if len(self._by_code) >= MOST_CODE_OBJECTS:
                self._by_code.clear()
            self._by_code[id(code)] = found, code
        return found


_NONE = _Owned()


class Table:
    """Any thread may call any method."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._owned: dict[BreakpointOwner, _Owned] = {}
        self._checks: dict[tuple[tuple[BreakpointOwner, ...], int], tuple[dict[int, Check], CodeType]] = {}

    def of(self, owner: BreakpointOwner) -> tuple[Breakpoint, ...]:
        return self._owned.get(owner, _NONE).all

    def change(
        self, owner: BreakpointOwner, *, add: Iterable[Breakpoint] = (), remove: Iterable[Breakpoint] = ()
    ) -> None:
        added, removed = list(add), set(remove)
        with self._lock:
            if kept := [each for each in self.of(owner) if each not in removed] + added:
                self._owned[owner] = _Owned(kept)
            else:
                self._owned.pop(owner, None)
            self._checks = {}

    def clear(self, owner: BreakpointOwner) -> None:
        self.change(owner, remove=self.of(owner))

    def has_any(self, owners: Iterable[BreakpointOwner]) -> bool:
        return any(owner in self._owned for owner in owners)

    def covers(self, owners: tuple[BreakpointOwner, ...], code: CodeType) -> bool:
        """Whether any line of this code has a breakpoint."""
        return self.may_fire(owners, code, None)

    def may_fire(self, owners: tuple[BreakpointOwner, ...], code: CodeType, line: int | None) -> bool:
        """On that line, or with None on any."""
        checks = self.checks(owners, code)
        return bool(checks) if line is None else line in checks

    def checks(self, owners: tuple[BreakpointOwner, ...], code: CodeType) -> dict[int, Check]:
        """By line. This runs at each line of a function that has a breakpoint, so the usual case is one look-up."""
        cache = self._checks  # Taken first, so that what is found just before a change goes with the old one.
        if (known := cache.get((owners, id(code)))) is not None:
            return known[0]
        by_line: dict[int, list[Breakpoint]] = {}
        for owned in filter(None, map(self._owned.get, owners)):
            for line, breakpoints in owned.by_line(code).items():
                by_line.setdefault(line, []).extend(breakpoints)
        found = {
            line: (None if others else first.quick_check(code)) or partial(self.check, owners)
            for line, (first, *others) in by_line.items()
        }
        if found:
            if len(cache) >= MOST_CODE_OBJECTS:
                cache.clear()
            cache[owners, id(code)] = found, code
        return found

    def check(self, owners: Iterable[BreakpointOwner], frame: FrameType, line: int | None = None) -> list[Breakpoint]:
        """Run the breakpoints of the line that is about to run, and return those that stop the thread.

        Every owner gets its turn. As in pdb, an owner's turn ends with the first of its breakpoints that stops.
        """
        stopping = []
        for owner in owners:
            for each in self._owned.get(owner, _NONE).by_line(frame.f_code).get(line or frame.f_lineno, ()):
                if each.enabled and each.is_reached(frame) and self._stops(owner, each, frame):
                    stopping.append(each)
                    break
        return stopping

    def check_raised(self, frame: FrameType, error: BaseException) -> list[Breakpoint]:
        """The same for an exception. The end of a loop or of the program is no error."""
        is_error = isinstance(error, Exception) and not isinstance(error, (StopIteration, StopAsyncIteration))
        is_wanted = is_error and self.may_fire((EVERY_THREAD,), frame.f_code, RAISED)
        return self.check((EVERY_THREAD,), frame, RAISED) if is_wanted and not guard.is_abort(error) else []

    def _stops(self, owner: BreakpointOwner, breakpoint: Breakpoint, frame: FrameType) -> bool:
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
