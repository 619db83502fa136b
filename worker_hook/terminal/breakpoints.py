"""pdb's breakpoints, as the tracer sees them."""

from __future__ import annotations

import bdb
from collections.abc import Collection
from types import FrameType

# bdb numbers breakpoints for the whole process, so all the process's prompts share one table.
TABLE: dict[str, list[int]] = {}
_open: set[PdbBreakpoints] = set()


class PdbBreakpoints:
    def __init__(self, debugger: bdb.Bdb) -> None:
        self._debugger = debugger
        debugger.breaks = TABLE
        _open.add(self)

    def __bool__(self) -> bool:
        return bool(TABLE)

    def lines(self, file: str) -> Collection[int]:
        return TABLE.get(self._debugger.canonic(file), ())

    def hit(self, frame: FrameType) -> bool:
        return self._debugger.break_here(frame)

    def close(self) -> None:
        """The next task of a reused worker starts with no breakpoints."""
        _open.discard(self)
        if not _open:
            self.clear()
            bdb.Breakpoint.next, bdb.Breakpoint.bpbynumber = 1, [None]

    def clear(self) -> list[bdb.Breakpoint]:
        cleared = [each for each in bdb.Breakpoint.bpbynumber if each]
        for each in cleared:
            each.deleteMe()
        TABLE.clear()
        return cleared
