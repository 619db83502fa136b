"""The user's code that a stopped thread runs, which a client or a deadline may cut short."""

from __future__ import annotations

import math
import time
from typing import Callable, TypeVar

from ....common.text import clip, one_line
from ...cpython.interrupts import Interrupter
from ...integrations.torch import partial_collectives

T = TypeVar("T")

_BUSY_SECONDS = 1.0


class Expressions:
    def __init__(self, ident: int, after_each: Callable[[], None]) -> None:
        self._interrupter = Interrupter(ident)
        self._after_each = after_each
        self._running = "", math.inf  # Its source, and since when.

    @property
    def busy_with(self) -> str | None:
        """The source of the expression that has been running for a while."""
        source, since = self._running
        is_busy = source and self._interrupter.is_armed and time.monotonic() > since + _BUSY_SECONDS
        return clip(one_line(source), 200) if is_busy else None

    def run(self, function: Callable[[], T], source: str = "", together: str = "") -> T:
        """Run the user's code on the stopped thread, without the lock. `together` are the ranks that run it too."""
        outer, self._running = self._running, (source, time.monotonic())
        try:
            with partial_collectives.refused(together):
                return self._interrupter.run(function)
        finally:
            self._running = outer
            self._after_each()

    def shielded(self, function: Callable[[], T]) -> T:
        """Inside `run`, do something that must not be cut short, such as anything that takes the lock."""
        return self._interrupter.shielded(function)

    def interrupt(self) -> bool:
        """From any thread: raise KeyboardInterrupt in what `run` is running. False if there is nothing."""
        return self._interrupter.fire()
