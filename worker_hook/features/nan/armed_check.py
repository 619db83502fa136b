"""The NaN check as an armed item: one that `raydbg catch nan` has set, or that of RAYDBG_NAN."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from . import stopping, switch
from .subscribers import NanReport, Subscriber

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction


class NanCheck:
    def __init__(self, item: ArmedItem, *, is_from_setting: bool = False) -> None:
        self.item, self.is_from_setting = item, is_from_setting
        self.subscriber = Subscriber(item.nan, self._stop)
        self.fault: str | None = None
        self._stops = 0

    def report(self) -> Report:
        libraries = sorted(switch.imported() - ({"numpy"} if self.item.nan == armed.FAST else set()), reverse=True)
        if self.fault:
            state = armed.OFF
        elif libraries:
            state = armed.SET
        else:
            state = armed.WAITING
        kind = armed.NAN_FROM_SETTING if self.is_from_setting else armed.NAN
        awaited = "torch" if self.item.nan == armed.FAST else " or ".join(switch.LIBRARIES)
        detail = self.fault or " and ".join(libraries) or awaited
        return Report(self.item.id, state, kind, self.item.location, detail=detail, hits=self._stops)

    def _stop(self, report: NanReport, jobs_tracer: TraceFunction) -> Resume | None:
        self._stops += 1
        resume = stopping.pause(report, jobs_tracer, obeys_ranks=self.is_from_setting)
        if resume is None:
            self._stops -= 1
        return resume
