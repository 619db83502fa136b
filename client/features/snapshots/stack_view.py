"""The selected stack and frame of a snapshot, and the commands that show them, in pdb's words."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import tokenize

from ....common import stack_moves
from ....common.errors import RaydbgError
from ....common.formats import count
from ....protocol.features.snapshots import Frame, Stack
from .contents import Contents

_LISTED = 11


class StackView:
    """For a person, `where`, `up` and `down` pass over libraries' frames, as at a live pause."""

    def __init__(self, contents: Contents, stack: Stack, *, interactive: bool) -> None:
        self.stack, self._contents, self._interactive = stack, contents, interactive
        self._index = len(stack.frames) - 1
        self._listed_to: int | None = None

    @property
    def frame(self) -> Frame:
        return self.stack.frames[self._index]

    def place(self, index: int | None = None, *, with_line: bool = True) -> str:
        index = self._index if index is None else index
        frame = self.stack.frames[index]
        line = self._contents.line_at(frame) * with_line
        return f"{'> ' if index == self._index else '  '}{frame.file}({frame.line}){frame.function}()" + (
            line and f"\n-> {line}"
        )

    def where(self, argument: str) -> str:
        shown, covered = stack_moves.span(self._shown(argument), self._index, argument)
        rows: list[str] = []
        for is_shown, run in itertools.groupby(covered, set(shown).__contains__):
            indexes = list(run)
            packages = [*dict.fromkeys(self.stack.frames[each].module.partition(".")[0] for each in indexes)]
            hidden = f"  [{count(len(indexes), 'frame')} in {', '.join(packages[:3])}; `where all` shows them]"
            rows += map(self.place, indexes) if is_shown else [hidden]
        return "\n".join(rows)

    def move(self, argument: str, *, upward: bool) -> str:
        number = stack_moves.count_in(argument)
        if not number.removeprefix("-").isdecimal() or len(number) > 9:
            raise RaydbgError(f"Invalid frame count ({number})")
        if not (ahead := stack_moves.ahead(self._shown(argument), self._index, upward=upward)):
            raise RaydbgError("Oldest frame" if upward else "Newest frame")
        self._index, self._listed_to = [self._index, *(ahead if int(number) < 0 else ahead[: int(number)])][-1], None
        return self.place()

    def listing(self, argument: str) -> str:
        lines, half = self._lines(), _LISTED // 2
        try:
            given = [int(each) for each in argument.split(",")] if argument not in ("", ".") else []
        except ValueError:
            raise RaydbgError(f"Error in argument: {argument!r}") from None
        if len(given) > 1:
            first, last = given[0], given[1] if given[1] >= given[0] else given[0] + given[1]
        else:
            is_continued = self._listed_to is not None and not argument
            first = (self._listed_to or 0) + 1 if is_continued else max(1, [*given, self.frame.line][0] - half)
            last = first + _LISTED - 1
        self._listed_to = min(last, len(lines))
        return "\n".join(numbered(lines, first, last, self.frame.line) + ["[EOF]"] * (len(lines) < last))

    def whole_function(self) -> str:
        lines, frame = self._lines(), self.frame
        is_module = frame.function == "<module>"
        first, last = (1, len(lines)) if is_module else (frame.first_line, end_of_block(lines, frame.first_line))
        return "\n".join(numbered(lines, first, max(last, frame.line), frame.line))

    def _lines(self) -> list[str]:
        if not (lines := self._contents.lines_of(self.frame.source)):
            raise RaydbgError("The snapshot has no source for this code")
        return lines

    def _shown(self, argument: str) -> list[int]:
        is_users = [not each.library for each in self.stack.frames]
        return stack_moves.shown(is_users, self._index, argument, interactive=self._interactive)


def numbered(lines: list[str], first: int, last: int, current: int) -> list[str]:
    numbers = range(max(first, 1), min(last, len(lines)) + 1)
    return [f"{f'{each:3}':4} {'->' * (each == current)}\t{lines[each - 1].rstrip()}" for each in numbers]


def end_of_block(lines: list[str], first: int) -> int:
    """The source may be of a newer Python than this one."""
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError, SystemError):
        return first - 1 + len(inspect.getblock([f"{each}\n" for each in lines[max(first, 1) - 1 :]]))
    return len(lines)
