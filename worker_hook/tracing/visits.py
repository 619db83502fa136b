"""The one way to reach a thread that is running: have it call a function before it next runs Python code.

Python 3.12 and later do this with sys.monitoring. Before that, only the C API can trace another thread.
"""

from __future__ import annotations

import sys
import threading
from functools import cache
from types import FrameType
from typing import Callable

from ..inspection import frames
from ..support import guard
from ..support.entry_points import entry_point
from ..support.fork import PerProcess
from .monitor import monitor
from .thread_state import Interception

Action = Callable[[FrameType], None]


class _Visits:
    def __init__(self) -> None:
        self.pending: dict[int, list[Action]] = {}  # By thread.

    def is_waiting(self) -> bool:
        return bool(self.pending)

    def arrive(self, frame: FrameType) -> bool:
        """Run the calling thread's actions, unless it is inside raydbg. True if there were any."""
        ident = threading.get_ident()
        if ident not in self.pending or frames.is_ours(frame):
            return False
        for action in self.take(ident):
            action(frame)
        return True

    def take(self, ident: int) -> list[Action]:
        if actions := self.pending.pop(ident, []):
            monitor.value.refresh()
        return actions


_visits = PerProcess(_Visits)


def visit(ident: int, action: Action) -> bool:
    """Have that thread call `action` with its frame. False if the thread cannot be reached."""
    _visits.value.pending.setdefault(ident, []).append(action)
    reached = monitor.value.admit(_visits.value) if sys.version_info >= (3, 12) else _interception().start(ident)
    if not reached:
        cancel(ident)
    return reached


def cancel(ident: int) -> None:
    _visits.value.take(ident)


@cache
def _interception() -> Interception:
    return Interception(_is_outside_raydbg, _arrive)


@entry_point
def _is_outside_raydbg(frame: FrameType) -> bool:
    return not frames.is_ours(frame)


@entry_point
def _arrive(frame: FrameType) -> None:
    with guard.Contained("cannot interrupt this thread"):
        _visits.value.arrive(frame)
