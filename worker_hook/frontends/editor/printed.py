"""Carries what a thread prints to the Debug Console, as it is written. The thread takes no lock, and never waits."""

from __future__ import annotations

from collections import deque
from typing import Callable

from ....common import limits
from ....protocol import dap
from ....protocol.dap import Json
from ....transport.reactor import Reactor

_FLUSH_SECONDS = 0.05


class Printed:
    def __init__(self, reactor: Reactor, send: Callable[[Json], None], is_expected: Callable[[], bool]) -> None:
        """It looks for new text for as long as `is_expected()`."""
        self._reactor, self._send, self._is_expected = reactor, send, is_expected
        self._waiting: deque[str] = deque()
        self._is_timed = False

    def writer(self) -> Callable[[str], None]:
        """For one step or one expression. Under the lock."""
        room = limits.OUTPUT_CHARS

        def write(text: str) -> None:
            nonlocal room
            if room > 0:
                self._waiting.append(text[:room] + "\n[Output is cut here.]\n" * (len(text) >= room))
                room -= len(text)

        self._keep_flushing()
        return write

    def flush(self) -> None:
        """Under the lock."""
        if text := "".join(self._waiting.popleft() for _ in range(len(self._waiting))):
            self._send(dap.event("output", category="stdout", output=text))

    def _keep_flushing(self) -> None:
        if not self._is_timed:
            self._is_timed = True
            self._reactor.call_later(_FLUSH_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._is_timed = False
        self.flush()
        if self._is_expected():
            self._keep_flushing()
