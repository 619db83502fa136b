"""Where a breakpoint is: at a line or a function as pdb has them, at the start of statements, or at any raise."""

from __future__ import annotations

from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Callable

from ...cpython import code_objects
from ...integrations.torch import dynamo_adapter

RAISED = -1  # In place of a line: the breakpoint is reached when an exception is raised in the code, or enters it.
MOST_CODE_OBJECTS = 20_000  # The size of any cache of code objects.

FileTest = Callable[[str], bool]  # Whether a code object's file may be the one that is meant. The answer is cached.


class Line:
    """Each line event on this line is a hit, as in pdb. `line_in` gives its number, which a reload may change."""

    def __init__(self, is_in: FileTest, line_in: Callable[[CodeType], int]) -> None:
        self.is_in = is_in
        self.line_in = line_in

    def lines_in(self, code: CodeType) -> Iterable[int]:
        """The lines at which the breakpoint may be reached, given code of its file."""
        return code_objects.lines_of(code) & {self.line_in(code)}

    def is_reached(self, frame: FrameType) -> bool:
        return frame.f_lineno == self.line_in(frame.f_code)


class Function(Line):
    """The first line that runs in the function whose `def` is on this line, as in pdb."""

    def __init__(self, is_in: FileTest, line_in: Callable[[CodeType], int], name: str) -> None:
        super().__init__(is_in, line_in)
        self._name = name
        self._first_lines: dict[str, int] = {}  # By the file, of which each reload has a copy. Known from a call.

    def lines_in(self, code: CodeType) -> Iterable[int]:
        lines, line = code_objects.lines_of(code), self.line_in(code)
        is_meant = self._name == code.co_name and code.co_firstlineno <= line <= max(lines)
        return lines if is_meant else lines & {line}

    def is_reached(self, frame: FrameType) -> bool:
        if frame.f_code.co_name != self._name:  # Only its `def` statement runs.
            return False
        return frame.f_lineno == self._first_lines.setdefault(frame.f_code.co_filename, frame.f_lineno)


class Statements:
    """Each run of a statement is one hit, however many lines it has.

    `find` gives the offsets in a code object at which those statements begin, each with its line.
    """

    def __init__(self, is_in: FileTest, find: Callable[[CodeType], dict[int, int]]) -> None:
        self.is_in = is_in
        self._find = find
        self._offsets: dict[int, tuple[dict[int, int], CodeType]] = {}  # By id. Holding the code keeps its id.

    def lines_in(self, code: CodeType) -> Iterable[int]:
        return set(self.offsets_in(code).values())

    def is_reached(self, frame: FrameType) -> bool:
        return frame.f_lasti in self.offsets_in(frame.f_code)

    def offsets_in(self, code: CodeType) -> dict[int, int]:
        if known := self._offsets.get(id(code)):
            return known[0]
        if dynamo_adapter.original_of(code) is not None:  # What is left of the line there does not have its variables.
            return {}
        if offsets := self._find(code):
            if len(self._offsets) >= MOST_CODE_OBJECTS:
                self._offsets.clear()
            self._offsets[id(code)] = offsets, code
        return offsets


class Raised:
    """Any exception that is raised in code of these files, or that enters it."""

    def __init__(self, is_in: FileTest) -> None:
        self.is_in = is_in

    def lines_in(self, code: CodeType) -> Iterable[int]:
        return (RAISED,)

    def is_reached(self, frame: FrameType) -> bool:
        return True
