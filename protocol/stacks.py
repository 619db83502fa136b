"""The values of the `stacks` and `resources` calls, which travel as JSON lists of these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, TypeVar

from ..common.formats import count

T = TypeVar("T")

MOST_THREADS = 200
MOST_LOCALS = 20
VALUE_CHARS = 80
_MOST_FRAMES = 100


@dataclass
class Frame:
    file: str
    line: int
    function: str
    library: bool = False
    locals: dict[str, str] = field(default_factory=dict)
    native: bool = False  # It is C, C++ or the like.


@dataclass
class Thread:
    name: str
    paused: bool
    frames: list[Frame]  # Oldest first. One with no file is a note of what was left out.
    left_out: int = 0  # If not 0, this is no thread, but a note that so many were left out.
    holds_gil: bool = False  # Only a look from outside can tell.
    share: float = 1.0  # The fraction of the samples that found the thread here.
    ran: bool = True  # False if the thread never woke between those samples.
    coroutines: int = 0  # If not 0, this is no thread, but so many asyncio tasks that await at the same place.
    call: str = ""  # The method of a Ray actor that the oldest of them serves, with its arguments.


def frames_shown(stack: Sequence[T], describe: Callable[[T], Frame]) -> list[Frame]:
    """Describe each frame. Of a deep stack only the two ends are shown, with a note between them."""
    left_out = len(stack) - _MOST_FRAMES
    if left_out <= 0:
        return list(map(describe, stack))
    half = _MOST_FRAMES // 2
    note = Frame("", 0, f"({count(left_out, 'more frame')})")
    return [*map(describe, stack[:half]), note, *map(describe, stack[-half:])]


def threads_left_out(number: int, noun: str, why: str) -> Thread:
    note = f"({count(number, f'more {noun}')}, {why})"
    return Thread(note, False, [Frame("", 0, note)], number)


@dataclass
class RayDemand:
    """Tasks, actors or placement groups that hold resources, or wait for them."""

    kind: str
    name: str
    waiting: bool
    resources: dict[str, float]
    detail: str = ""
    count: int = 1
    actor_id: str = ""
    job_id: str = ""
    is_starting: bool = False  # What it needs is free, so it waits only for a worker.
