"""Ends a stop before the ranks that wait for it in torch.distributed would time out."""

from __future__ import annotations

import math
import sys
import time

from ....common.formats import format_duration
from ...runtime import guard

_FOR_LONGER = "for longer, start the job with RAYDBG_PEER_GRACE=1h"


class PeerLimit:
    """How long the other ranks can wait for one stop."""

    def __init__(self) -> None:
        self.deadline = math.inf  # By `time.monotonic`.
        self.seconds_to_save = math.inf  # How long a snapshot may take after that.
        self.warning: str | None = None  # Only while the other ranks have no grace.
        self._is_watched = False

    @property
    def is_reached(self) -> bool:
        return time.monotonic() >= self.deadline

    def begin(self) -> None:
        """Work out the limit. Call it on the stopping thread, without the lock."""
        if "torch.distributed" in sys.modules:
            with guard.Contained("cannot tell how long the other ranks will wait"):
                from ...integrations.torch.peers import peers

                peers.value.on_stop()
                self._is_watched = True
        self.refresh()

    def refresh(self) -> bool:
        """Work out the limit anew. True if the deadline has changed."""
        if not self._is_watched or self.is_reached:
            return False
        from ...integrations.torch.peers import peers

        before, self.deadline = self.deadline, peers.value.deadline()
        self.seconds_to_save = peers.value.margin() / 2
        self.warning = None
        if self.deadline < math.inf and not peers.value.are_ready:
            self.warning = f"it runs on by itself before the other ranks time out in torch.distributed; {_FOR_LONGER}"
        return self.deadline != before

    def note(self) -> str | None:
        """What the prompt says of the limit, if there is one."""
        if self.deadline == math.inf:
            return None
        left = format_duration(self.deadline - time.monotonic())
        return f"Ranks that wait for this one in a collective time out in about {left}. It runs on before that."
