"""Log lines on their way out of a process. The job's threads only add lines, and the link thread takes them."""

from __future__ import annotations

import itertools
import time
from collections import deque

from ....common import limits
from ....common.text import clip
from ....protocol.armed import Line, Logged

_BURST_SECONDS = 10.0
_MOST_QUEUED = 1000
_LINES_IN_A_MESSAGE = 50  # Even the longest then fit one frame.


class LineQueue:
    def __init__(self, item_id: str, lines_per_second: float) -> None:
        self._item_id = item_id
        self._queue: deque[tuple[str, float]] = deque()
        self._spacing = 1 / min(max(lines_per_second, 1.0), limits.LOG_LINES_PER_SECOND)
        self._next_due = 0.0  # A line may come up to `_BURST_SECONDS` before this.
        # Taking a number is atomic. Reading the count of drops takes one too.
        self._drops = itertools.count()
        self._drops_seen = 0

    @property
    def has_lines(self) -> bool:
        return bool(self._queue)

    def has_room(self, now: float) -> bool:
        """Whether another line fits. If none does, that counts as a dropped line."""
        if self._next_due - now < _BURST_SECONDS and len(self._queue) < _MOST_QUEUED:
            return True
        next(self._drops)
        return False

    def put(self, text: str, now: float) -> None:
        self._next_due = max(self._next_due, now) + self._spacing
        self._queue.append((clip(text, limits.LOG_LINE_CHARS), now))

    def take_news(self, process: str) -> Logged | None:
        """Take the next lines and the count of drops, or None if there are none. Call it on one thread at a time."""
        now = time.monotonic()
        news = Logged(self._item_id, process)
        while self._queue and len(news.lines) < _LINES_IN_A_MESSAGE:
            text, queued_at = self._queue.popleft()
            news.lines.append(Line(text, max(0.0, now - queued_at)))
        number = next(self._drops)
        news.dropped = number - self._drops_seen
        self._drops_seen = number + 1
        return news if news.lines or news.dropped else None
