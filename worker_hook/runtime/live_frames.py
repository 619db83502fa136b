"""Reads the stacks of threads that are running.

Python 3.11 makes a frame's object only when it is asked for. That may start a collection, whose finalizers let other
threads run: `sys._current_frames` then deadlocks (before 3.11.9), and `f_back` reads a frame that has been freed.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Iterator
from itertools import starmap, takewhile
from operator import attrgetter
from types import FrameType

from .isolation.at_once import run_at_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_MAY_COLLECT = sys.version_info[:2] == (3, 11)
_caller_of = attrgetter("f_back")


def of_each_thread() -> dict[int, FrameType]:
    """The innermost frames, by thread. The newest thread comes first.

    For the calling thread, it is the job's innermost, or else the outermost. A frame of ours that held itself in a
    variable would keep all the others, and the job's tensors in them, until a collection.
    """
    found: dict[int, FrameType] = _call(sys._current_frames)
    found[get_ident()] = _beneath_ours(sys._getframe())
    return found


def of_suspended(coroutine: object, attribute: str) -> FrameType | None:
    """The frame of a coroutine or a generator, such as its `cr_frame`. None once it has ended."""
    frame: FrameType | None = _call(getattr, coroutine, attribute)
    return frame


def exceptions_in_hand() -> dict[int, BaseException | None]:
    """The exception that each thread is handling. Python 3.9 does not say."""
    if sys.version_info < (3, 10):
        return {}
    found = _call(sys._current_exceptions)  # type: ignore[attr-defined,unused-ignore]
    return {ident: value[1] if type(value) is tuple else value for ident, value in found.items()}


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a C function, with no collection while it runs."""
    found: list[Any] = []
    steps = map(found.append, starmap(function, [arguments]))
    if _MAY_COLLECT:
        run_at_once(steps)
    else:
        next(steps)
    return found.pop()


def _beneath_ours(frame: FrameType) -> FrameType:
    return next(caller for caller in outward(frame) if "__raydbg__" not in caller.f_builtins or caller.f_back is None)


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    """This frame, and then its callers."""
    if _MAY_COLLECT and frame is not None:
        stack = [frame]
        run_at_once(map(stack.append, takewhile(bool, map(_caller_of, stack))))
        yield from stack
        return
    while frame is not None:
        yield frame
        frame = frame.f_back
