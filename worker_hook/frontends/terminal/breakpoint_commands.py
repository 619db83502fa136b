"""pdb's commands for breakpoints, working on the process's one table in place of bdb's.

pdb parses each command and words its answer. The methods of `Bdb` that it calls for the rest are replaced here.
"""

from __future__ import annotations

import bdb
import itertools
import linecache
import pdb
import re
from types import CodeType
from typing import Any

from ....common import commands, line_match
from ....common.errors import RaydbgError
from ...core.inspection import reloaded
from ...core.tracing import places
from ...core.tracing.breakpoint import Breakpoint, BreakpointSpec, HitRule
from ...core.tracing.breakpoints import table
from ...core.tracing.stop import Stop
from ...integrations.cloudpickle import sent_code
from ...runtime.fork import PerProcess
from .embedded_pdb import EmbeddedPdb
from .front import PROMPTS

_RESUMING = ("next", "step", "return", "until", "continue", "jump", "remote", "get", "abort")


class Numbered(Breakpoint, bdb.Breakpoint):
    """A row of the table that pdb can print, enable and disable. bdb's own lists never hear of it."""

    def __init__(self, number: int, file: str, line: int, spec: BreakpointSpec) -> None:
        Breakpoint.__init__(self, spec)
        self.number, self.file, self.line, self.temporary = number, file, line, spec.hits.is_temporary

    @property
    def cond(self) -> str | None:
        return self.spec.condition or None

    @cond.setter
    def cond(self, condition: str | None) -> None:
        self.spec.condition = condition or ""

    @property
    def ignore(self) -> int:
        return self.spec.hits.ignore

    @ignore.setter
    def ignore(self, count: int) -> None:
        self.spec.hits.ignore = count


class _Shared:
    def __init__(self) -> None:
        self.prompts: set[BreakpointCommands] = set()
        self.numbers = itertools.count(1)
        self.last_number = 0


_shared = PerProcess(_Shared)


def _find_function(name: str, file: str) -> tuple[str, str, int] | None:
    """Find a function that is not defined yet. pdb's own search passes over an `async def`."""
    start = re.compile(rf"async\s+def\s+{re.escape(name)}\b")
    lines = (number for number, line in enumerate(linecache.getlines(file), 1) if start.match(line))
    return _pdbs_search(name, file) or next(((name, file, number) for number in lines), None)


_pdbs_search = pdb.find_function
vars(pdb)["find_function"] = _find_function  # In our copy of pdb.


def _all() -> list[Numbered]:
    return [row for row in table.value.of(PROMPTS) if isinstance(row, Numbered)]


class BreakpointCommands(EmbeddedPdb):
    _scripts: dict[int, list[str]]  # What `commands` has given each breakpoint, by its number.

    def open_breakpoints(self) -> None:
        self._scripts = {}
        _shared.value.prompts.add(self)

    def close_breakpoints(self) -> None:
        """Clear the breakpoints with the last prompt, so that the next task of a reused worker starts with none."""
        shared = _shared.value
        shared.prompts.discard(self)
        if not shared.prompts:
            table.value.clear(PROMPTS)
            shared.numbers, shared.last_number = itertools.count(1), 0

    def note_hit(self, stop: Stop) -> list[str]:
        """Say so if a `tbreak` is used up, and return the commands of the breakpoint that caused this stop."""
        for hit in stop.breakpoints:
            if isinstance(hit, Numbered):
                if hit.temporary and hit not in _all():
                    self.message(f"Deleted {hit}")
                return self._scripts.get(hit.number, [])
        return []

    def do_break(self, arg: str, temporary: Any = False) -> None:
        if arg:
            super().do_break(arg, temporary)
        elif breakpoints := _all():
            self.message("Num Type         Disp Enb   Where")
            for numbered in breakpoints:
                self.message(numbered.bpformat())

    def do_clear(self, arg: str) -> None:
        if arg:
            file, colon, line = arg.rpartition(":")
            super().do_clear(f"{self.lookupmodule(file) or file}:{line}" if colon else arg)
            return
        try:
            agreed = self.front.ask("Clear all breaks? ").strip().lower() in ("y", "yes")
        except EOFError:
            agreed = False
        cleared = _all() if agreed else []
        table.value.change(PROMPTS, remove=cleared)
        for numbered in cleared:
            self.message(f"Deleted {numbered}")

    def do_commands(self, arg: str) -> None:
        try:
            number = self.get_bpbynumber(arg or _shared.value.last_number).number
        except ValueError as error:
            raise RaydbgError(f"cannot set commands: {error}") from None
        script: list[str] = []
        try:
            while (line := self.front.ask("(com) ").strip()) != "end":
                if line:
                    script.append(line)
                if (spec := commands.split(line)[0]) and spec.name in _RESUMING:
                    break
        except EOFError:
            raise RaydbgError("command definition aborted, old commands restored") from None
        self._scripts[number] = script

    # What pdb's commands call. Their messages are bdb's, so that the prompt answers as pdb does.

    def set_break(
        self, filename: str, lineno: int, temporary: bool = False, cond: str | None = None, funcname: str | None = None
    ) -> str | None:
        file, shared = self.file_meant(filename), _shared.value
        if not linecache.getline(file, lineno):
            return f"Line {file}:{lineno} does not exist"
        number = shared.last_number = next(shared.numbers)

        text, in_version = linecache.getlines(file), {file: lineno}

        def is_in(other_file: str) -> bool:
            return reloaded.original_of(self.canonic(other_file)) == reloaded.original_of(file)

        def line_in(code: CodeType) -> int:
            if (version := self.canonic(sent_code.file_of(code))) not in in_version:
                in_version[version] = line_match.follow(lineno, text, linecache.getlines(version))
            return in_version[version]

        where = places.Function(is_in, line_in, funcname) if funcname else places.Line(is_in, line_in)
        spec = BreakpointSpec(where, cond or "", HitRule(is_temporary=bool(temporary)))
        table.value.change(PROMPTS, add=[Numbered(number, file, lineno, spec)])
        return None

    def get_breaks(self, filename: str, lineno: int) -> list[Any]:
        return [
            numbered for numbered in _all() if (numbered.file, numbered.line) == (self.file_meant(filename), lineno)
        ]

    def get_file_breaks(self, filename: str) -> list[int]:
        return [numbered.line for numbered in _all() if numbered.file == self.file_meant(filename)]

    def get_bpbynumber(self, arg: Any) -> Numbered:
        if not arg:
            raise ValueError("Breakpoint number expected")
        try:
            number = int(arg)
        except ValueError:
            raise ValueError(f"Non-numeric breakpoint number {arg}") from None
        for numbered in _all():
            if numbered.number == number:
                return numbered
        was_given = 0 <= number <= _shared.value.last_number
        raise ValueError(
            f"Breakpoint {number} already deleted" if was_given else f"Breakpoint number {number} out of range"
        )

    def clear_break(self, filename: str, lineno: int) -> str | None:
        file, found = self.file_meant(filename), self.get_breaks(filename, lineno)
        if not self.get_file_breaks(file):
            return f"There are no breakpoints in {file}"
        table.value.change(PROMPTS, remove=found)
        return None if found else f"There is no breakpoint at {file}:{lineno}"

    def clear_bpbynumber(self, arg: Any) -> None:
        table.value.change(PROMPTS, remove=[self.get_bpbynumber(arg)])
