"""The NaN check as a point: one that `raydbg catch nan` has set, or that of RAYDBG_NAN."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....protocol import armed
from ....protocol.armed import Point, Report
from ...core.armed.host import Host
from . import stopping, switch
from .subscribers import Claim, Finding

if TYPE_CHECKING:
    from ...runtime.guard import GoOn, TraceFunction


class NanCheck:
    def __init__(self, point: Point, host: Host, *, is_from_setting: bool = False) -> None:
        self.point, self.is_from_setting = point, is_from_setting
        self.claim = Claim(point.nan, self._stop)
        self.fault: str | None = None
        self._host = host
        self._stops = 0

    def report(self) -> Report:
        libraries = sorted(switch.imported() - ({"numpy"} if self.point.nan == armed.FAST else set()), reverse=True)
        state = armed.OFF if self.fault else armed.SET if libraries else armed.WAITING
        kind = armed.NAN_FROM_SETTING if self.is_from_setting else armed.NAN
        awaited = "torch" if self.point.nan == armed.FAST else " or ".join(switch.LIBRARIES)
        detail = self.fault or " and ".join(libraries) or awaited
        return Report(self.point.id, state, kind, self.point.location, detail=detail, hits=self._stops)

    def _stop(self, finding: Finding, jobs_tracer: TraceFunction) -> GoOn | None:
        self._stops += 1
        go_on = stopping.pause(self._host, finding, jobs_tracer, on_any_rank=not self.is_from_setting)
        self._stops -= go_on is None
        return go_on
