"""The parts of a stack, which is given with its oldest frame first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeVar


class AnyFrame(Protocol):
    file: str
    function: str
    library: bool


F = TypeVar("F", bound=AnyFrame)


def since_fork(frames: Sequence[F]) -> Sequence[F]:
    """The frames without those that a forked child has from its parent."""
    starts = [index for index, frame in enumerate(frames) if _starts_a_child(frame)]
    return frames[starts[-1] :] if starts else frames


def _starts_a_child(frame: AnyFrame) -> bool:
    if frame.function == "_launch":  # Later Pythons run a child's exit functions from there.
        return frame.file.endswith("multiprocessing/popen_fork.py")
    return frame.function == "_bootstrap" and frame.file.endswith("multiprocessing/process.py")


def beneath_users(frames: Sequence[F]) -> Sequence[F]:
    """The frames beneath the last of the user's."""
    return frames[max((index + 1 for index, frame in enumerate(frames) if not frame.library), default=0) :]
