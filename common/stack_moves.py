"""Which frames `where` shows, and where `up` and `down` lead. A frame is its place in the stack, the oldest first."""

from __future__ import annotations

from collections.abc import Sequence

from .errors import RaydbgError

_WITH_LIBRARIES = ("lib", "all")


def shown(is_users: Sequence[bool], selected: int, argument: str, *, interactive: bool) -> list[int]:
    """The frames to show: if interactive, the user's, the newest and the selected, unless `argument` asks for all."""
    users = {index for index, is_users_frame in enumerate(is_users) if is_users_frame}
    if not users or not interactive or any(word in _WITH_LIBRARIES for word in argument.split()):
        return list(range(len(is_users)))
    return sorted({*users, len(is_users) - 1, selected})


def span(frames: list[int], selected: int, argument: str) -> tuple[list[int], range]:
    """The frames that `where` prints, out of those shown, and the part of the stack that they cover."""
    if not argument or argument in _WITH_LIBRARIES:
        return frames, range(frames[-1] + 1)
    number = int(argument)  # As in Python 3.14: the newest so many, the oldest, or the selected.
    frames = frames[-number:] if number > 0 else frames[:-number] or [selected]
    return frames, range(frames[0], frames[-1] + 1)


def count_in(argument: str) -> str:
    """The count in the argument of `up` or `down`, as it was typed."""
    return " ".join(word for word in argument.split() if word not in _WITH_LIBRARIES) or "1"


def ahead(frames: list[int], selected: int, *, upward: bool) -> list[int]:
    """The frames shown in that direction, the nearest first."""
    here = frames.index(selected)
    found = frames[:here][::-1] if upward else frames[here + 1 :]
    if not found and upward and selected:
        raise RaydbgError("Oldest frame of your code; `up lib` goes on into libraries")
    return found
