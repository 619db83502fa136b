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
    """A stack and its selected frame. If interactive, `where`, `up` and `down` skip library frames, as at a pause."""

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
        mark = "> " if index == self._index else "  "
        text = f"{mark}{frame.file}({frame.line}){frame.function}()"
        line = self._contents.line_at(frame) if with_line else ""
        return f"{text}\n-> {line}" if line else text

    def where(self, argument: str) -> str:
        shown, covered = stack_moves.span(self._shown(argument), self._index, argument)
        rows: list[str] = []
        for is_shown, run in itertools.groupby(covered, set(shown).__contains__):
            indexes = list(run)
            packages = [*dict.fromkeys(self.stack.frames[index].module.partition(".")[0] for index in indexes)]
            hidden = f"  [{count(len(indexes), 'frame')} in {', '.join(packages[:3])}; `where all` shows them]"
            rows += map(self.place, indexes) if is_shown else [hidden]
        return "\n".join(rows)

    def move(self, argument: str, *, upward: bool) -> str:
        number = stack_moves.count_in(argument)
        if not number.removeprefix("-").isdecimal() or len(number) > 9:
            raise RaydbgError(f"Invalid frame count ({number})")
        if not (ahead := stack_moves.ahead(self._shown(argument), self._index, upward=upward)):
            raise RaydbgError("Oldest frame" if upward else "Newest frame")
        passed = ahead if int(number) < 0 else ahead[: int(number)]
        if passed:
            self._index = passed[-1]
        self._listed_to = None
        return self.place()

    def listing(self, argument: str) -> str:
        lines = self._lines()
        try:
            given = [int(part) for part in argument.split(",")] if argument not in ("", ".") else []
        except ValueError:
            raise RaydbgError(f"Error in argument: {argument!r}") from None
        if len(given) > 1:
            first = given[0]
            last = given[1] if given[1] >= first else first + given[1]
        else:
            if self._listed_to is not None and not argument:
                first = self._listed_to + 1
            else:
                middle = given[0] if given else self.frame.line
                first = max(1, middle - _LISTED // 2)
            last = first + _LISTED - 1
        self._listed_to = min(last, len(lines))
        rows = numbered(lines, first, last, self.frame.line)
        if len(lines) < last:
            rows.append("[EOF]")
        return "\n".join(rows)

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
        is_users = [not frame.library for frame in self.stack.frames]
        return stack_moves.shown(is_users, self._index, argument, interactive=self._interactive)


def numbered(lines: list[str], first: int, last: int, current: int) -> list[str]:
    rows = []
    for number in range(max(first, 1), min(last, len(lines)) + 1):
        arrow = "->" if number == current else ""
        rows.append(f"{f'{number:3}':4} {arrow}\t{lines[number - 1].rstrip()}")
    return rows


def end_of_block(lines: list[str], first: int) -> int:
    """The last line of the block that starts at `first`. If the source is too new to parse, the file's last line."""
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError, SystemError):
        return first - 1 + len(inspect.getblock([f"{line}\n" for line in lines[max(first, 1) - 1 :]]))
    return len(lines)
