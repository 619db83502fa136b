"""An editor's breakpoints: plain, conditional, counted and logging."""

from __future__ import annotations

import operator
import os
import re
from collections import Counter
from collections.abc import Collection
from types import FrameType
from typing import Callable

from ...protocol import dap, limits
from ...protocol.dap import Json
from .. import evaluate, source
from ..reprs import describe_error

_COMPARE = {
    "": operator.eq,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


class Gutter:
    """The editor names its own file. One of the job's is the same if its name and text are."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._by_source: dict[str, tuple[Json, dict[int, Json]]] = {}
        self._by_file: dict[str, dict[int, Json]] = {}
        self._hits: Counter[tuple[str, int]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._by_source)

    def set(self, wanted: Json, breakpoints: list[Json], running: Collection[str]) -> list[Json]:
        """`running` are the files on the stacks. Any other may yet be imported, so it gets the benefit."""
        by_line = {int(each["line"]): each for each in breakpoints}
        by_source = {**self._by_source, wanted["path"]: (wanted, by_line)}
        self._by_source, self._by_file = {key: each for key, each in by_source.items() if each[1]}, {}
        namesakes = [file for file in running if os.path.basename(file) == wanted.get("name")]
        if namesakes and not any(_is(wanted, file) for file in namesakes):
            why = f"The job runs a different {wanted['name']}; set breakpoints in the job's copy."
            return [{"verified": False, "line": each["line"], "message": why} for each in breakpoints]
        return [{"verified": True, "line": each["line"]} for each in breakpoints]

    def lines(self, file: str) -> dict[int, Json]:
        by_file = self._by_file
        if file not in by_file:
            sets = [lines for wanted, lines in self._by_source.values() if _is(wanted, file)]
            by_file[file] = {line: each for lines in sets for line, each in lines.items()}
        return by_file[file]

    def hit(self, frame: FrameType) -> bool:
        place = frame.f_code.co_filename, frame.f_lineno
        breakpoint = self.lines(place[0]).get(place[1])
        if breakpoint is None:
            return False
        try:
            if breakpoint.get("condition") and not evaluate.run(frame, breakpoint["condition"], expression=True):
                return False
            self._hits[place] += 1
            if not _counts(breakpoint.get("hitCondition") or "", self._hits[place]):
                return False
            if message := breakpoint.get("logMessage"):
                self._say(re.sub(r"\{(.+?)\}", lambda found: _text(frame, found[1]), message))
            return not message
        except BaseException as error:
            if evaluate.must_propagate(error):
                raise
            self._say(f"The breakpoint on line {place[1]} failed: {describe_error(error)}")
            return not breakpoint.get("logMessage")


def _is(wanted: Json, file: str) -> bool:
    if "remote" in wanted:
        return os.path.abspath(str(wanted["remote"])) == os.path.abspath(file)
    return os.path.basename(file) == wanted.get("name") and dap.digest(source.of_file(file)) == wanted.get("digest")


def _counts(condition: str, hits: int) -> bool:
    if not condition.strip():
        return True
    found = re.fullmatch(r"\s*(==|[<>]=?|%|)\s*([0-9]+)\s*", condition)
    if found is None:
        raise ValueError("write a hit count like 5, >= 5 or % 5")
    number = int(found[2])
    return bool(hits % number == 0 if found[1] == "%" else _COMPARE[found[1]](hits, number))


def _text(frame: FrameType, expression: str) -> str:
    return str(evaluate.run(frame, expression, expression=True))[: limits.ANSWER_CHARS]
