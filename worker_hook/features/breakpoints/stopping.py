"""A breakpoint of the whole job. Its hit is an ordinary pause."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING

from ....common.text import clip, one_line
from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ...core.armed.host import Host
from ...core.inspection import frames
from ...core.pausing import timed_out
from ...core.pausing.skips import skips
from ...core.tracing.stop import Stop
from ...integrations import describe
from ...runtime import guard, settings
from .job_breakpoint import JobBreakpoint
from .resolved_location import ResolvedLocation

if TYPE_CHECKING:
    from ...runtime.guard import Resume


class Stopping(JobBreakpoint):
    def __init__(self, item: ArmedItem, site: ResolvedLocation, host: Host, *, is_from_setting: bool = False) -> None:
        super().__init__(item, site)
        self.is_from_setting = is_from_setting
        self.on_stop, self.on_no_stop = self._pause, self._take_back
        self._host = host
        self._stops: list[None] = []  # Appending is atomic.

    @property
    def count(self) -> int:
        return len(self._stops)

    def report(self) -> Report:
        report = super().report()
        report.hits = self.count
        report.kind = armed.FROM_SETTING if self.is_from_setting else report.kind
        if report.state == armed.SET and skips.value.reason((self._host.job, report.file, report.line)) == "muted":
            report.state = armed.MUTED
        return report

    def _on_hit(self, frame: FrameType) -> bool:
        if self.is_done or self._is_on_our_behalf(frame):
            return False
        site = (self._host.job, clip(frames.file_of(frame), 1000), frame.f_lineno)
        why = skips.value.reason(site)
        if why is None and self.is_from_setting and not settings.allows_rank(describe.this_thread().rank):
            self.turn_off("RAYDBG_RANKS leaves this rank out")
            return False
        if why is not None:
            skips.value.count_hit(site, why, None)
            return False
        if timed_out.is_noted(self._host.job, self.item.id):  # In another of the job's processes.
            self._take_back("timed out")
            return False
        self._stops.append(None)
        if 0 < self.item.hits < self.count:  # Another thread was quicker.
            self._stops.pop()
            return False
        return True

    def _pause(self, stop: Stop) -> Resume:
        entry = describe.this_thread()
        entry.process, entry.labels[armed.ITEM_LABEL] = self._host.id, self.item.id
        pause = self._host.pause_of_this_thread(entry)
        pause.note_jobs_tracer(sys.gettrace())
        return pause.hold(stop)

    def _take_back(self, why: str) -> None:
        if why == "timed out":
            self.turn_off("nobody attached before RAYDBG_TIMEOUT")
        else:
            self._stops.pop()

    def _fail(self, frame: FrameType, why: str) -> None:
        """No command is waiting to hear of it, so the job's log does."""
        super()._fail(frame, why)
        if self.why_off:
            guard.warn(one_line(f"breakpoint {self.item.id} at {self.item.location} is off in this process: {why}"))
