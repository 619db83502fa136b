"""The stream to an attached client, whether a terminal or an editor is at its far end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Callable

from ....common.errors import ErrorCode
from ....common.text import clip
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.mux import Stream
from ....transport.reactor import Reactor

_PING_SECONDS = 15.0
_MOST_MISSED_PINGS = 4
_CHECK_SECONDS = 3.0


class SessionStream(ABC):
    """A session's stream, used under the lock. It pings its client, so that a dead one cannot hold the pause."""

    def __init__(self, reactor: Reactor, stream: Stream, request: m.Attach) -> None:
        self.who = clip(request.who, 100) or "someone"
        self.client = request.client
        self.is_unattended = request.unattended
        self.stream = stream
        self.left = False
        self._reactor = reactor
        self._next_ping = reactor.call_later(_PING_SECONDS, self._ping)
        self._checks: list[Callable[[bool], None]] = []  # Callbacks that wait to hear whether the client is there.
        stream.on_change = self._on_change

    @abstractmethod
    def on_message(self, message: Message) -> None: ...

    @abstractmethod
    def on_leave(self, *, lost: bool) -> None:
        """Called as the session ends. With `lost`, the client did not leave on purpose, and may come back."""

    def leave(self, farewell: m.Ended | m.Fault | None) -> None:
        if self.left:
            return
        self.left = True
        self._next_ping.cancel()
        if isinstance(farewell, m.Ended):
            self.stream.send(farewell)
        self.stream.close(farewell if isinstance(farewell, m.Fault) else None)
        self.on_leave(lost=not isinstance(farewell, m.Ended))
        self._answer_checks(False)

    def check_presence(self, outcome: Callable[[bool], None]) -> None:
        if not self._checks:
            self.stream.ping()
            waiting = self._checks

            def drop_if_unanswered() -> None:
                if waiting is self._checks:
                    self._drop()

            self._reactor.call_later(_CHECK_SECONDS, drop_if_unanswered)
        self._checks.append(outcome)

    def _answer_checks(self, is_present: bool) -> None:
        if self._checks:
            checks, self._checks = self._checks, []
            for outcome in checks:
                outcome(is_present)

    def _drop(self) -> None:
        self.leave(m.Fault(ErrorCode.LINK_LOST, "the client stopped answering"))

    def _ping(self) -> None:
        if self.stream.unanswered >= _MOST_MISSED_PINGS:
            self._drop()
        else:
            self.stream.ping()
            self._next_ping = self._reactor.call_later(_PING_SECONDS, self._ping)

    def _on_change(self) -> None:
        while not self.left and (message := self.stream.receive()) is not None:
            if isinstance(message, m.Detach):
                self.leave(m.Ended("detached"))
            else:
                self.on_message(message)
        if self.stream.closed:
            self.leave(None)
        self._answer_checks(True)
