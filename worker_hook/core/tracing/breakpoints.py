"""The process's one table of breakpoints.

Each has an owner, and a line can have any number of them. The prompts of a process are one owner, which a thread obeys
if its pause says so. EVERY_THREAD is the other: it has those that are armed for the whole job, editors' included.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from types import CodeType, FrameType
from typing import Callable

from ...integrations.cloudpickle import sent_code
from ...runtime import guard
from ...runtime.fork import PerProcess
from .breakpoint import Breakpoint
from .places import MOST_CODE_OBJECTS, RAISED, Function, Statements

BreakpointOwner = Hashable
Check = Callable[[FrameType], Sequence[Breakpoint]]  # Does what `Table.check` does, for one line.
EVERY_THREAD: BreakpointOwner = "every thread"  # Owns the breakpoints and logpoints that are armed for the whole job.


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
            in_file = [candidate for candidate in self.all if candidate.spec.where.is_in(file)]
            self._by_file[file] = sorted(in_file, key=lambda candidate: isinstance(candidate.spec.where, Function))
        found: dict[int, list[Breakpoint]] = {}
        for breakpoint in self._by_file[file]:
            for line in breakpoint.spec.where.lines_in(code):
                found.setdefault(line, []).append(breakpoint)
        if self._by_file[file]:
            if len(self._by_code) >= MOST_CODE_OBJECTS:
                self._by_code.clear()
            self._by_code[id(code)] = found, code
        return found


_NONE = _Owned()


class Table:
    """The breakpoints of every owner. Any thread may call any method."""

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
            kept = [breakpoint for breakpoint in self.of(owner) if breakpoint not in removed] + added
            if kept:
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
        """Whether this line of the code has a breakpoint, or with None, whether any line has."""
        checks = self.checks(owners, code)
        return bool(checks) if line is None else line in checks

    def checks(self, owners: tuple[BreakpointOwner, ...], code: CodeType) -> dict[int, Check]:
        """The check for each line that has a breakpoint. This runs at each traced line, so is usually one look-up."""
        cache = self._checks  # Taken first, so that what is found just before a change goes with the old one.
        if (known := cache.get((owners, id(code)))) is not None:
            return known[0]
        by_line: dict[int, list[Breakpoint]] = {}
        for owned in filter(None, map(self._owned.get, owners)):
            for line, breakpoints in owned.by_line(code).items():
                by_line.setdefault(line, []).extend(breakpoints)
        found: dict[int, Check] = {}
        for line, breakpoints in by_line.items():
            quick_check = _quick_check(breakpoints[0], code) if len(breakpoints) == 1 else None
            found[line] = quick_check or partial(self.check, owners)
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
            for breakpoint in self._owned.get(owner, _NONE).by_line(frame.f_code).get(line or frame.f_lineno, ()):
                if breakpoint.enabled and breakpoint.spec.where.is_reached(frame) and breakpoint.on_hit(frame):
                    stopping.append(breakpoint)
                    if breakpoint.is_used_up:
                        self.change(owner, remove=[breakpoint])
                    break
        return stopping

    def check_raised(self, frame: FrameType, error: BaseException) -> list[Breakpoint]:
        """Like `check`, for an exception. The end of a loop or of the program is no error."""
        is_error = isinstance(error, Exception) and not isinstance(error, (StopIteration, StopAsyncIteration))
        is_wanted = is_error and self.may_fire((EVERY_THREAD,), frame.f_code, RAISED)
        return self.check((EVERY_THREAD,), frame, RAISED) if is_wanted and not guard.is_abort(error) else []


def _quick_check(breakpoint: Breakpoint, code: CodeType) -> Check | None:
    """Make the check for a line with only this breakpoint. That runs at each hit, so it looks nothing up."""
    if not isinstance(breakpoint.spec.where, Statements):
        return None
    offsets = breakpoint.spec.where.offsets_in(code)
    on_hit = breakpoint.on_hit
    stopping = (breakpoint,)
    return lambda frame: stopping if breakpoint.enabled and frame.f_lasti in offsets and on_hit(frame) else ()


table = PerProcess(Table)
