"""Puts a process's figures and the walks of its variables together into one report."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from types import FrameType

from ....common.memory.report import HOST, Report
from ...core.inspection import kernel
from . import holders, usage
from .graphs import Graphs
from .sampling import Plan
from .scopes import Scopes
from .tree import Named
from .walk import Walk

# Looking at an object writes to it. In a forked child, that copies a page of the parent's.
_MOST_OBJECTS, _MOST_OBJECTS_IF_FORKED = 60_000, 15_000
_LONGEST_WALK = 1.5  # Seconds.
# When to walk, as shares of the sample. More walks tell a leak from what a step gathers and drops, if they are quick.
_ONCE, _OFTEN = (0.5,), (0.13, 0.34, 0.5, 0.61, 0.83)
_QUICK_SHARE = 0.03
_MOMENT = 0.1  # Seconds. That is enough to tell whether a GPU's figures can be read.
_CUT = "The variables lead to more objects than one walk takes, so some are not accounted for."
_LACKS_GRADIENTS = "A backward pass was under way, so gradients are not accounted for."


class _Walks:
    def __init__(self, stopped: Sequence[FrameType] = ()) -> None:
        self._scopes, self._plan, self._graphs = Scopes(stopped), Plan(), Graphs()
        self._most_objects = _MOST_OBJECTS_IF_FORKED if kernel.is_forked(os.getpid()) else _MOST_OBJECTS
        self._trees: list[Named] = []
        self._times: list[float] = []
        self._notes: list[str] = []

    def add(self) -> None:
        self._times.append(time.monotonic())
        walk = Walk(self._scopes, self._plan, self._most_objects)
        walk.run(time.monotonic() + _LONGEST_WALK)
        self._graphs.add_to(walk)
        self._trees.append(walk.finish())
        self._notes = [note for note, is_so in ((_CUT, walk.is_cut), (_LACKS_GRADIENTS, walk.lacks_gradients)) if is_so]

    def fill_in(self, report: Report) -> Report:
        growth = {
            HOST: report.growth.per_second,
            **{device.name: device.growth.per_second for device in report.devices},
        }
        report.holders = holders.of(self._trees, self._times[-1] - self._times[0], growth)
        report.notes += self._notes
        return report


def over_time(seconds: float) -> Report:
    """Walk at the start, in between and at the end. What the first walk allocates is not taken for growth."""
    began = time.monotonic()
    walks = _Walks()
    walks.add()
    spent = time.monotonic() - began
    between = _OFTEN if spent < _QUICK_SHARE * seconds else _ONCE
    report = usage.watch(os.getpid(), max(seconds - spent, seconds / 2), walks.add, between)
    walks.add()
    return walks.fill_in(report)


def at_once(stopped: Sequence[FrameType]) -> Report:
    """For the thread of these frames, which waits meanwhile. It has no growth."""
    report = usage.watch(os.getpid(), _MOMENT)
    walks = _Walks(stopped)
    walks.add()
    return walks.fill_in(report)
