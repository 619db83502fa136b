"""A logpoint. The job's thread only queues a line, which the link thread sends."""

from __future__ import annotations

import itertools
import time
from collections import deque
from types import FrameType

from ....protocol import limits, locations, points
from ....protocol.errors import BadInput
from ....protocol.points import Line, Logged, Point
from ....protocol.text import clip
from .site import Site
from .standing import Standing

_BURST_SECONDS = 10.0
_MOST_QUEUED = 1000
_LINES_IN_A_MESSAGE = 50  # Even the longest then fit one frame.


class LoggingPoint(Standing):
    def __init__(self, point: Point, site: Site) -> None:
        super().__init__(point, site)
        try:
            self._message = self._expression(locations.message_source(point.message or ""))
        except BadInput as error:
            self.turn_off(f"the job's Python cannot read it: {error}")
        self._queue: deque[tuple[str, float]] = deque()
        self._spacing = 1 / min(max(point.lines_per_second, 1.0), limits.LOG_LINES_PER_SECOND)
        self._next_due = 0.0  # A line may come up to `_BURST_SECONDS` before this.
        # Taking a number is atomic. Reading the count of drops takes one too.
        self._begun, self._finished, self._drops = itertools.count(1), itertools.count(1), itertools.count()
        self._count = self._drops_seen = 0
        self._has_said_end = False

    @property
    def count(self) -> int:
        return self._count

    @property
    def has_lines(self) -> bool:
        return bool(self._queue)

    def take_news(self, process: str) -> Logged | None:
        """On one thread at a time. None if there is nothing new."""
        end = points.OFF if self.why_off else points.DONE if self.is_done else ""
        now, news = time.monotonic(), Logged(self.point.id, process)
        while self._queue and len(news.lines) < _LINES_IN_A_MESSAGE:
            text, moment = self._queue.popleft()
            news.lines.append(Line(text, max(0.0, now - moment)))
        number = next(self._drops)
        news.dropped, self._drops_seen = number - self._drops_seen, number + 1
        if end and not (self._queue or self._has_said_end):
            news.state, news.detail, self._has_said_end = end, self.why_off, True
        return news if news.lines or news.dropped or news.state else None

    def _on_hit(self, frame: FrameType) -> bool:
        now = time.monotonic()
        if self._next_due - now >= _BURST_SECONDS or len(self._queue) >= _MOST_QUEUED:
            next(self._drops)
        elif self._message is not None and not self._is_on_our_behalf(frame):
            if 0 < self.point.hits < next(self._begun):
                return False
            self._next_due = max(self._next_due, now) + self._spacing
            self._queue.append((clip(self._message.value_in(frame), limits.LOG_LINE_CHARS), now))
            if (finished := next(self._finished)) == self.point.hits:
                self._count, self.enabled = finished, False
        return False
