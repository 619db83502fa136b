"""One logpoint of `raydbg log`, in one process. The job's thread only queues a line, which the link thread sends."""

from __future__ import annotations

import time

from ....common import locations
from ....common.errors import BadInput
from ....protocol import armed
from ....protocol.armed import ArmedItem, Logged
from ...core.armed.host import ArmedHost
from ...core.armed.line_queue import LineQueue
from .job_breakpoint import JobBreakpoint
from .resolved_location import ResolvedLocation


class Logpoint(JobBreakpoint):
    def __init__(self, item: ArmedItem, resolved: ResolvedLocation, host: ArmedHost) -> None:
        try:
            super().__init__(item, resolved, host, log=locations.message_source(item.message or ""))
        except BadInput as error:
            super().__init__(item, resolved, host, log="''")
            self.breakpoint.turn_off(f"the job's Python cannot read it: {error}")
        self._lines = LineQueue(item.id, item.lines_per_second)
        self._has_said_end = False

    @property
    def has_lines(self) -> bool:
        return self._lines.has_lines

    def take_news(self, process: str) -> Logged | None:
        """Take the next lines, and the logpoint's end, or None if there is nothing new. On one thread at a time."""
        has_ended, why_off = self.has_ended, self.breakpoint.why_off  # Read first, so that no line comes after the end.
        news = self._lines.take_news(process)
        if has_ended and not (self.has_lines or self._has_said_end):
            news = news or Logged(self.item.id, process)
            news.state = armed.OFF if why_off else armed.DONE
            news.detail = why_off
            self._has_said_end = True
        return news

    def has_room_for_line(self) -> bool:
        return self._lines.has_room(time.monotonic())

    def write_line(self, text: str) -> None:
        self._lines.put(text, time.monotonic())

    def on_failure(self, why: str) -> None:
        """Log nothing: the command that reads the lines hears of the failure, with the last of them."""
