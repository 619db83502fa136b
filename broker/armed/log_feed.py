"""Carries one logpoint's lines to the client that set it, for as long as that client is there."""

from __future__ import annotations

import asyncio
import dataclasses
from typing import Callable

from ...common import limits
from ...common.errors import ErrorCode
from ...protocol.armed import ArmedList, Logged
from ...protocol.messages import Fault
from ...protocol.mux import Stream

_PING_SECONDS = 5.0
_MISSED_PINGS = 6


class LogFeed:
    """The stream of one logpoint. A client that reads too slowly loses lines and is told how many; nothing waits."""

    def __init__(self, stream: Stream, on_end: Callable[[], object]) -> None:
        self._stream = stream
        self._on_end = on_end
        self._held: dict[str, Logged] = {}  # By process: what the client must still hear, without the lines.
        self._timer = asyncio.get_running_loop().call_later(_PING_SECONDS, self._ping)
        stream.on_change = self._on_change
        stream.send(ArmedList([]))  # Tells the client that the logpoint is armed.

    def take(self, logged: Logged) -> None:
        if self._stream.backlog > limits.WINDOW_BYTES or logged.process in self._held:
            earlier = self._held.get(logged.process)
            dropped = logged.dropped + len(logged.lines) + (earlier.dropped if earlier else 0)
            if earlier or len(self._held) < limits.LINKS:
                self._held[logged.process] = dataclasses.replace(logged, lines=[], dropped=dropped)
        else:
            self._stream.send(logged)

    def end(self, fault: Fault) -> None:
        self._timer.cancel()
        self._stream.close(fault)

    def _on_change(self) -> None:
        if self._stream.closed and not self._timer.cancelled():
            self._timer.cancel()
            self._on_end()
        while self._held and not self._stream.backlog:
            self._stream.send(self._held.popitem()[1])

    def _ping(self) -> None:
        if self._stream.unanswered >= _MISSED_PINGS:
            self._stream.close(Fault(ErrorCode.GONE, "this command did not answer the broker"))
            self._on_change()
        else:
            self._stream.ping()
            self._timer = asyncio.get_running_loop().call_later(_PING_SECONDS, self._ping)
