"""What every session has in common, whether a terminal or an editor is at its far end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

from ..protocol import messages as m
from ..protocol.codec import Message
from ..protocol.mux import Stream
from ..protocol.text import clip
from ..transport.reactor import Reactor

if TYPE_CHECKING:
    from .pause import Pause

_PING_SECONDS = 15.0
_PATIENCE = 4
_CONTEST_SECONDS = 3.0


class Holder:
    """Runs under the lock. It pings its client, so that a dead one cannot hold off the time-out."""

    def __init__(self, reactor: Reactor, stream: Stream, request: m.Attach) -> None:
        self.who = clip(request.who, 100) or "someone"
        self.client = request.client
        self.stream = stream
        self.left = False
        self._reactor = reactor
        self._beat = reactor.call_later(_PING_SECONDS, self._ping)
        self._contests: list[Callable[[bool], None]] = []
        stream.on_change = self._on_change

    def on_message(self, message: Message) -> None:
        raise NotImplementedError

    def on_leave(self, *, lost: bool) -> None:
        raise NotImplementedError

    def on_stop(self, pause: Pause) -> None:
        pass

    def on_resume(self, pause: Pause) -> None:
        pass

    def on_end(self, pause: Pause, why: str) -> None:
        self.leave(m.Ended("finished", why))

    def give_up(self, pause: Pause, fault: m.Fault) -> None:
        """Someone else takes this pause."""
        self.leave(fault)

    def leave(self, farewell: m.Ended | m.Fault | None) -> None:
        if self.left:
            return
        self.left = True
        self._beat.cancel()
        if isinstance(farewell, m.Ended):
            self.stream.send(farewell)
        self.stream.close(farewell if isinstance(farewell, m.Fault) else None)
        self.on_leave(lost=not isinstance(farewell, m.Ended))
        self._settle(False)

    def contest(self, outcome: Callable[[bool], None]) -> None:
        """Find out whether the client is still there. One that is not, such as a laptop asleep, is dropped."""
        if not self._contests:
            self.stream.ping()
            waiting = self._contests
            self._reactor.call_later(_CONTEST_SECONDS, lambda: self._drop() if waiting is self._contests else None)
        self._contests.append(outcome)

    def _settle(self, there: bool) -> None:
        if self._contests:
            contests, self._contests = self._contests, []
            for outcome in contests:
                outcome(there)

    def _drop(self) -> None:
        self.leave(m.Fault(m.LINK_LOST, "the client stopped answering"))

    def _ping(self) -> None:
        if self.stream.unanswered >= _PATIENCE:
            self._drop()
        else:
            self.stream.ping()
            self._beat = self._reactor.call_later(_PING_SECONDS, self._ping)

    def _on_change(self) -> None:
        while not self.left and (message := self.stream.receive()) is not None:
            if isinstance(message, m.Detach):
                self.leave(m.Ended("detached"))
            else:
                self.on_message(message)
        if self.stream.closed:
            self.leave(None)
        self._settle(True)
