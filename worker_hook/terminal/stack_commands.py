"""`where`, `up` and `down`. For a person, they pass over libraries' frames; for a script, they are pdb's."""

from __future__ import annotations

import itertools
from types import FrameType

from ...protocol.errors import RaydbgError
from ...protocol.spelling import count
from ..inspection import frames, source
from .embedded_pdb import EmbeddedPdb

_WITH_LIBRARIES = ("lib", "all")


class StackCommands(EmbeddedPdb):
    def do_where(self, arg: str) -> None:
        shown = self._shown_frames(every=arg in _WITH_LIBRARIES)
        first, last = 0, len(self.stack) - 1
        if arg and arg not in _WITH_LIBRARIES:  # As in Python 3.14: the newest so many, the oldest, or the selected.
            number = int(arg)
            shown = shown[-number:] if number > 0 else shown[:-number] or [self.curindex]
            first, last = shown[0], shown[-1]
        for is_shown, run in itertools.groupby(range(first, last + 1), set(shown).__contains__):
            entries = [self.stack[index] for index in run]
            for entry in entries if is_shown else ():
                self.print_stack_entry(entry)
            if not is_shown:
                self.note(f"  [{_describe([frame for frame, _ in entries])}]")
        if len(shown) <= last - first:
            self.note("`where all` shows libraries' frames too; `up lib` and `down lib` enter them.")
        for warning in dict.fromkeys(source.of_frame(self.stack[index][0]).warning for index in shown):
            if warning:
                self.error(warning)

    def do_up(self, arg: str) -> None:
        super().do_up(self._steps(arg, upward=True))

    def do_down(self, arg: str) -> None:
        super().do_down(self._steps(arg, upward=False))

    def _steps(self, arg: str, *, upward: bool) -> str:
        """The argument for pdb's own command, which counts every frame."""
        words = arg.split()
        shown = self._shown_frames(every=any(word in _WITH_LIBRARIES for word in words))
        number = " ".join(word for word in words if word not in _WITH_LIBRARIES) or "1"
        if len(shown) == len(self.stack) or not number.removeprefix("-").isdecimal() or not int(number):
            return number
        here = shown.index(self.curindex)
        ahead = shown[:here][::-1] if upward else shown[here + 1 :]
        if not ahead and upward and self.curindex:
            raise RaydbgError("Oldest frame of your code; `up lib` goes on into libraries")
        wanted = ahead if int(number) < 0 else ahead[: int(number)]
        return str(abs(wanted[-1] - self.curindex)) if wanted else number

    def _shown_frames(self, *, every: bool) -> list[int]:
        """The user's frames, the newest one and the selected one."""
        users = {index for index, (frame, _) in enumerate(self.stack) if frames.is_users(frame)}
        if every or not users or not self.front.interactive:
            return list(range(len(self.stack)))
        return sorted({*users, len(self.stack) - 1, self.curindex})


def _describe(run: list[FrameType]) -> str:
    ends = dict.fromkeys(frames.name_of(frame) for frame in (run[0], run[-1]))
    packages = [*dict.fromkeys(str(frame.f_globals.get("__name__")).partition(".")[0] for frame in run)]
    return (
        f"{' ... '.join(ends)}: {count(len(run), 'frame')} in {', '.join(packages[:3])}{', ...' * (len(packages) > 3)}"
    )
