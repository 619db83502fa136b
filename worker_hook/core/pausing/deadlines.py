"""When a pause runs on by itself, and when it counts as unattended. All times are on the monotonic clock."""

from __future__ import annotations

import math
import time

from ....protocol.ls_entry import Entry
from ...runtime import settings
from .peer_limit import PeerLimit

_REQUEST_SECONDS = 60.0
_UNATTENDED_SECONDS = 60.0


def request_seconds() -> float:
    """How long a request to pause lasts."""
    return min(settings.timeout(), _REQUEST_SECONDS)


class Deadlines:
    def __init__(self) -> None:
        self.timeout_at = math.inf
        self.unattended_at = math.inf  # Features then hear of it, and may save a snapshot.
        self.peer_limit = PeerLimit()  # The limit of the latest stop.
        self.warning: str | None = None  # Such as about a library's own time-out, which we cannot hold back.

    @property
    def resume_at(self) -> float:
        return min(self.timeout_at, self.peer_limit.deadline)

    def restart(self, timeout: float, *, is_alone: bool) -> None:
        """Start the time-out anew. `is_alone` is for a stopped thread that no client holds."""
        now = time.monotonic()
        self.timeout_at = now + timeout
        self.unattended_at = now + min(_UNATTENDED_SECONDS, (self.resume_at - now) / 2) if is_alone else math.inf

    def show_in(self, entry: Entry, *, is_stopped: bool) -> None:
        """Put the time of resuming and any warning in the entry.

        A client that is attached has no time-out. It hears of the peers' limit only if that is near.
        """
        limit = self.peer_limit if is_stopped else PeerLimit()
        resume_at = self.timeout_at
        if limit.warning is not None or self.timeout_at < math.inf:
            resume_at = min(resume_at, limit.deadline)
        entry.resumes_at = time.time() + resume_at - time.monotonic() if resume_at < math.inf else None
        entry.warning = self.warning
        if limit.warning and limit.deadline < self.timeout_at:
            entry.warning = limit.warning
