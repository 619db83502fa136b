"""A logpoint. The job's thread only queues a line, which the link thread sends."""

from __future__ import annotations

import itertools
import time
from types import FrameType

from ....common import locations
from ....common.errors import BadInput
from ....protocol import armed
from ....protocol.armed import ArmedItem, Logged
from ...core.armed.line_queue import LineQueue
from .job_breakpoint import JobBreakpoint
from .resolved_location import ResolvedLocation


class Logpoint(JobBreakpoint):
    def __init__(self, item: ArmedItem, site: ResolvedLocation) -> None:
        super().__init__(item, site)
        try:
            self._message = self._expression(locations.message_source(item.message or ""))
        except BadInput as error:
            self.turn_off(f"the job's Python cannot read it: {error}")
        self._lines = LineQueue(item.id, item.lines_per_second)
        self._begun, self._finished = itertools.count(1), itertools.count(1)  # Taking a number is atomic.
        self._count, self._has_said_end = 0, False

    @property
    def count(self) -> int:
        return self._count

    @property
    def has_lines(self) -> bool:
        return self._lines.has_lines

    def take_news(self, process: str) -> Logged | None:
        """On one thread at a time. None if there is nothing new."""
        end = armed.OFF if self.why_off else armed.DONE if self.is_done else ""
        news = self._lines.take_news(process)
        if end and not (self.has_lines or self._has_said_end):
            news = news or Logged(self.item.id, process)
            news.state, news.detail, self._has_said_end = end, self.why_off, True
        return news

    def _on_hit(self, frame: FrameType) -> bool:
        now = time.monotonic()
        if self._lines.has_room(now) and self._message is not None and not self._is_on_our_behalf(frame):
            if 0 < self.item.hits < next(self._begun):
                return False
            self._lines.put(self._message.value_in(frame), now)
            if (finished := next(self._finished)) == self.item.hits:
                self._count, self.enabled = finished, False
        return False
