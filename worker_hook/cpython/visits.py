"""The one way to reach a thread that is running: have it call a function before it next runs Python code.

Python 3.12 and later do this with sys.monitoring. Before that, only the C API can trace another thread.
"""

from __future__ import annotations

import sys
import threading
from functools import cache
from types import FrameType
from typing import Callable

from ..runtime import guard, live_frames
from ..runtime.entry_point_registry import entry_point
from ..runtime.fork import PerProcess
from . import code_objects
from .monitor import monitor
from .thread_state import Interception

Action = Callable[[FrameType], None]


class _Visits:
    def __init__(self) -> None:
        self.pending: dict[int, list[Action]] = {}  # By thread.
        self.patient: dict[int, Action] = {}  # By thread: the visits that are not urgent. See `visit_eventually`.

    def is_waiting(self) -> bool:
        return bool(self.pending or self.patient)

    def is_urgent(self) -> bool:
        return bool(self.pending)

    def arrive(self, frame: FrameType) -> bool:
        """Run the calling thread's actions, unless it is inside raydbg. True if any was urgent."""
        ident = threading.get_ident()
        if (ident not in self.pending and ident not in self.patient) or code_objects.is_ours(frame):
            return False
        catch_up(frame)
        actions = self.take(ident)
        for action in actions:
            action(frame)
        return bool(actions)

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


def withdraw(ident: int, action: Action) -> None:
    """Cancel the visits that have this action, and leave the thread's others."""
    actions = _visits.value.pending.get(ident, [])
    while action in actions:
        actions.remove(action)
    if not actions:
        cancel(ident)


def visit_eventually(ident: int, action: Action) -> None:
    """Like `visit`, for a thread that may wait for hours: other threads are not slowed. Replaces any earlier one."""
    _visits.value.patient[ident] = action
    if sys.version_info >= (3, 12):
        running = live_frames.outward(live_frames.of_each_thread().get(ident))
        monitor.value.admit(_visits.value, [frame.f_code for frame in running if not code_objects.is_ours(frame)])
    else:
        _interception().start(ident)


def cancel_eventual_visit(ident: int) -> Action | None:
    if (action := _visits.value.patient.pop(ident, None)) is not None:
        monitor.value.refresh()
    return action


def catch_up(frame: FrameType) -> None:
    """Make the calling thread's patient visit now. A stop calls this, since it takes all tracing off the thread."""
    if (action := cancel_eventual_visit(threading.get_ident())) is not None:
        with guard.Contained("a visit to this thread failed"):
            action(frame)


@cache
def _interception() -> Interception:
    return Interception(_is_outside_raydbg, _arrive)


@entry_point
def _is_outside_raydbg(frame: FrameType) -> bool:
    return not code_objects.is_ours(frame)


@entry_point
def _arrive(frame: FrameType) -> None:
    with guard.Contained("cannot interrupt this thread"):
        _visits.value.arrive(frame)
