"""Turns an editor's breakpoints (plain, conditional, counted and logging) into rows of the process's table."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Collection
from functools import partial
from types import FrameType
from typing import Callable

from ...protocol import dap, limits
from ...protocol.dap import Json
from ..inspection import evaluate, source
from ..inspection.reprs import describe_error
from ..tracing.breakpoints import Breakpoint, table

_COMPARE = {
    "": operator.eq,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


class Gutter:
    """The owner of one editor's breakpoints. `say` writes to that editor's debug console."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._by_path: dict[str, dict[int, Breakpoint]] = {}

    def set(self, wanted: Json, breakpoints: list[Json]) -> None:
        """Replace the breakpoints of the editor's file `wanted`. One that stays on its line keeps its count."""
        old = self._by_path.get(wanted["path"], {})
        new = {row.line: row for row in (self._row(wanted, each) for each in breakpoints)}
        for line in old.keys() & new.keys():
            new[line].matches = old[line].matches
        self._by_path[wanted["path"]] = new
        table.value.change(self, add=new.values(), remove=old.values())

    def clear(self) -> None:
        table.value.clear(self)

    def _row(self, wanted: Json, asked: Json) -> Breakpoint:
        line, message = int(asked["line"]), asked.get("logMessage")
        return Breakpoint(
            partial(_is_same_file, wanted),
            line,
            condition=asked.get("condition"),
            on_match=partial(_meets_hit_condition, asked.get("hitCondition") or ""),
            action=partial(self._log, message) if message else None,
            on_error=lambda error: self._say(f"The breakpoint on line {line} failed: {describe_error(error)}"),
        )

    def _log(self, message: str, frame: FrameType) -> None:
        def fill(found: re.Match[str]) -> str:
            return str(evaluate.run(frame, found[1], expression=True))[: limits.ANSWER_CHARS]

        self._say(re.sub(r"\{(.+?)\}", fill, message))


def verify(wanted: Json, breakpoints: list[Json], running: Collection[str]) -> list[Json]:
    """The editor's answer. It reads source, perhaps from Ray, so it does not run on the link thread.

    `running` are the files on the stopped threads' stacks. Any other file is assumed to match, since the job may
    yet import it.
    """
    namesakes = [file for file in running if os.path.basename(file) == wanted.get("name")]
    if namesakes and not any(_is_same_file(wanted, file) for file in namesakes):
        why = f"The job runs a different {wanted['name']}; set breakpoints in the job's copy."
        return [{"verified": False, "line": each["line"], "message": why} for each in breakpoints]
    return [{"verified": True, "line": each["line"]} for each in breakpoints]


def _is_same_file(wanted: Json, file: str) -> bool:
    """The editor names a file on the laptop. One of the job's is the same if its name and its text are."""
    if "remote" in wanted:
        return os.path.abspath(str(wanted["remote"])) == os.path.abspath(file)
    return os.path.basename(file) == wanted.get("name") and dap.digest(source.of_file(file)) == wanted.get("digest")


def _meets_hit_condition(condition: str, hits: int) -> bool:
    if not condition.strip():
        return True
    found = re.fullmatch(r"\s*(==|[<>]=?|%|)\s*([0-9]+)\s*", condition)
    if found is None:
        raise ValueError("write a hit count like 5, >= 5 or % 5")
    number = int(found[2])
    return bool(hits % number == 0 if found[1] == "%" else _COMPARE[found[1]](hits, number))
