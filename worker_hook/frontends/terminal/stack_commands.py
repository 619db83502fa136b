"""`where`, `up` and `down`. For a person, they pass over libraries' frames; for a script, they are pdb's."""

from __future__ import annotations

import itertools
from types import FrameType

from ....common import stack_moves
from ....common.formats import count
from ...core.inspection import frames, source
from .embedded_pdb import EmbeddedPdb


class StackCommands(EmbeddedPdb):
    def do_where(self, arg: str) -> None:
        shown, covered = stack_moves.span(self._shown_frames(arg), self.curindex, arg)
        for is_shown, run in itertools.groupby(covered, set(shown).__contains__):
            entries = [self.stack[index] for index in run]
            if is_shown:
                for entry in entries:
                    self.print_stack_entry(entry)
            else:
                self.note(f"  [{_describe([frame for frame, _ in entries])}]")
        if len(shown) < len(covered):
            self.note("`where all` shows libraries' frames too; `up lib` and `down lib` enter them.")
        for warning in dict.fromkeys(source.of_frame(self.stack[index][0]).warning for index in shown):
            if warning:
                self.warn(warning)

    def do_up(self, arg: str) -> None:
        super().do_up(self._steps(arg, upward=True))

    def do_down(self, arg: str) -> None:
        super().do_down(self._steps(arg, upward=False))

    def _steps(self, arg: str, *, upward: bool) -> str:
        """The argument for pdb's own command, which counts every frame."""
        shown = self._shown_frames(arg)
        number = stack_moves.count_in(arg)
        if len(shown) == len(self.stack) or not number.removeprefix("-").isdecimal() or not int(number):
            return number
        ahead = stack_moves.ahead(shown, self.curindex, upward=upward)
        wanted = ahead if int(number) < 0 else ahead[: int(number)]
        return str(abs(wanted[-1] - self.curindex)) if wanted else number

    def _shown_frames(self, arg: str) -> list[int]:
        is_users = [frames.is_users(frame) for frame, _ in self.stack]
        return stack_moves.shown(is_users, self.curindex, arg, interactive=self.front.interactive)


def _describe(run: list[FrameType]) -> str:
    ends = dict.fromkeys(frames.name_of(frame) for frame in (run[0], run[-1]))
    packages = [*dict.fromkeys(str(frame.f_globals.get("__name__")).partition(".")[0] for frame in run)]
    more = ", ..." if len(packages) > 3 else ""
    return f"{' ... '.join(ends)}: {count(len(run), 'frame')} in {', '.join(packages[:3])}{more}"
