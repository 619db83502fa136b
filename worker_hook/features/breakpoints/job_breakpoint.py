"""One breakpoint of `raydbg break` or RAYDBG_BREAK, in one process. Its hit is an ordinary pause."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING

from ....common.text import one_line
from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ....protocol.messages import SkipReason
from ...core.armed.host import ArmedHost
from ...core.pausing.skips import skips
from ...core.process import stopping
from ...core.tracing.breakpoint import Breakpoint, BreakpointListener, BreakpointSpec, HitRule
from ...core.tracing.places import Statements
from ...core.tracing.stop import Stop
from ...runtime import guard
from .resolved_location import ResolvedLocation

if TYPE_CHECKING:
    from ...runtime.guard import Resume

_CAN_FIRE = (armed.SET, armed.WAITING, armed.MISSING)


class JobBreakpoint(BreakpointListener):
    def __init__(
        self,
        item: ArmedItem,
        resolved: ResolvedLocation,
        host: ArmedHost,
        *,
        log: str | None = None,
        is_from_setting: bool = False,
    ) -> None:
        self.item = item
        self.resolved = resolved
        self.is_from_setting = is_from_setting
        self._host = host
        where = Statements(resolved.may_be_in, resolved.beginnings_in)
        spec = BreakpointSpec(where, item.condition, HitRule(most=item.hits), log, on_error="disable")
        self.breakpoint = Breakpoint(spec, self)

    @property
    def has_ended(self) -> bool:
        return bool(self.breakpoint.why_off) or self.breakpoint.is_done

    @property
    def is_live(self) -> bool:
        return not self.has_ended and self.resolved.search_result.state in _CAN_FIRE

    def report(self) -> Report:
        found, breakpoint = self.resolved.search_result, self.breakpoint
        kind = armed.FROM_SETTING if self.is_from_setting else self.item.kind
        line = found.statement.line if found.statement else 0
        report = Report(self.item.id, found.state, kind, self.item.location, found.file, line)
        report.text, report.digest, report.detail = found.text, found.digest, found.detail
        report.hits = breakpoint.stop_count
        if breakpoint.why_off:
            report.state, report.detail = armed.OFF, breakpoint.why_off
        elif breakpoint.is_done:
            report.state = armed.DONE
        elif not breakpoint.hits and self.resolved.is_in_a_graph():
            report.state = armed.COMPILED
            report.detail = "torch.compile has taken it; TORCHDYNAMO_DISABLE=1 in the job turns that off"
        elif report.state == armed.SET and self._is_muted_at(found.file, line):
            report.state = armed.MUTED
        return report

    def _is_muted_at(self, file: str, line: int) -> bool:
        stops = self.breakpoint.spec.log is None
        return stops and skips.value.reason((self._host.job, file, line)) is SkipReason.MUTED

    def may_stop(self, frame: FrameType) -> bool:
        site = stopping.site_of(self._host.job, frame)
        reason = stopping.why_skipped(site, obeys_ranks=self.is_from_setting, timeout_key=self.item.id)
        if reason is SkipReason.RANK:
            self.breakpoint.turn_off("RAYDBG_RANKS leaves this rank out")
        elif reason is SkipReason.TIMED_OUT and skips.value.reason(site) is None:  # This breakpoint, not just its line.
            self.breakpoint.cancel_stop(reason)
        elif reason is not None:
            skips.value.count_hit(site, reason, None)
        return reason is None

    def hold(self, stop: Stop) -> Resume:
        return stopping.stop_here(stop, sys.gettrace(), {armed.ITEM_LABEL: self.item.id})

    def on_failure(self, why: str) -> None:
        """Tell the job's log of the failure, since no command is waiting to hear of it."""
        guard.warn(one_line(f"breakpoint {self.item.id} at {self.item.location} is off in this process: {why}"))
