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
        """New text is looked for as long as `is_expected()` is true."""
        self._reactor, self._send, self._is_expected = reactor, send, is_expected
        self._waiting: deque[str] = deque()
        self._has_timer = False

    def writer(self) -> Callable[[str], None]:
        """A `write` function for one step or one expression. Call this under the lock."""
        room = limits.OUTPUT_CHARS

        def write(text: str) -> None:
            nonlocal room
            if room > 0:
                cut_note = "\n[Output is cut here.]\n" if len(text) >= room else ""
                self._waiting.append(text[:room] + cut_note)
                room -= len(text)

        self._keep_flushing()
        return write

    def flush(self) -> None:
        """Send the text that is waiting. Call it under the lock."""
        if text := "".join(self._waiting.popleft() for _ in range(len(self._waiting))):
            self._send(dap.event("output", category="stdout", output=text))

    def _keep_flushing(self) -> None:
        if not self._has_timer:
            self._has_timer = True
            self._reactor.call_later(_FLUSH_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._has_timer = False
        self.flush()
        if self._is_expected():
            self._keep_flushing()
