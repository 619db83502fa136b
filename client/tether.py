"""A session's stream, and getting it back when a link on the way breaks."""

from __future__ import annotations

import dataclasses
import math
import os
import time
from typing import TYPE_CHECKING

from ..protocol import messages as m
from ..protocol.errors import RaydbgError
from ..protocol.mux import Stream
from ..transport.dial import backoff
from .routes.finder import BrokerHandle
from .view import FINAL_HOPS

if TYPE_CHECKING:
    from .api import Client

# How long a broker that answers may lack the pause before it counts as gone. A process whose link was
# closed dials again at once if it lives; after a broker's restart it may be in its back-off.
_GRACE_SECONDS = {m.WORKER_LOST: 3.0, m.LINK_LOST: 30.0}
PATIENCE_SECONDS = 120.0


class Tether:
    def __init__(self, client: Client, entry_id: str, request: m.Attach) -> None:
        self.request = dataclasses.replace(request, id=entry_id, who=client.who, client=os.urandom(16).hex())
        self.patience = PATIENCE_SECONDS
        self._client = client
        self._tries = 0
        self._broken_at = self._missing_since = self._next_try = math.inf
        self._first_fault: m.Fault | None = None

    def open(self) -> tuple[Stream, m.Attached]:
        """Raises RaydbgError if the pause is gone or held."""
        opened = self._attach(self._client.brokers())
        if isinstance(opened, m.Fault):
            raise RaydbgError(opened.text)
        self.request.steal = False  # Coming back must not take the pause from someone who came meanwhile.
        return opened

    @staticmethod
    def can_mend(fault: m.Fault | None) -> bool:
        return fault is not None and fault.code in _GRACE_SECONDS

    def mend(self, fault: m.Fault) -> tuple[Stream, m.Attached] | m.Fault | None:
        """One try. None means: call again. A fault means that the session is over."""
        now = time.monotonic()
        if self._first_fault is None:
            self._first_fault, self._tries, self._broken_at, self._next_try = fault, 0, now, now
            self._missing_since = math.inf
        if now < self._next_try:
            time.sleep(min(0.05, self._next_try - now))
            return None
        self._tries += 1
        longest = 1.0
        try:
            brokers = self._client.scan()
        except RaydbgError as error:
            if getattr(error, "hop", "") in FINAL_HOPS or self._client.closed:
                return m.Fault(m.REFUSED, str(error))
            brokers, longest = [], 15.0
        opened = self._attach(brokers)
        if not isinstance(opened, m.Fault):
            self._first_fault = None
            return opened
        if opened.code not in (m.GONE, *_GRACE_SECONDS):
            return opened
        now = time.monotonic()
        dead = self._first_fault.code == m.WORKER_LOST
        self._missing_since = min(self._missing_since, now) if brokers or dead else math.inf
        if now - self._missing_since >= _GRACE_SECONDS[self._first_fault.code]:
            return self._first_fault if dead else m.Fault(m.GONE, "the pause has not come back")
        if now - self._broken_at > self.patience:
            return m.Fault(m.LINK_LOST, f"no broker has answered for {self.patience:.0f}s")
        self._next_try = now + backoff(self._tries, longest)
        return None

    def _attach(self, brokers: list[BrokerHandle]) -> tuple[Stream, m.Attached] | m.Fault:
        fault = m.Fault(m.GONE, f"the pause {self.request.id} is gone; see what there is with: raydbg ls")
        for broker in brokers:
            with self._client.reactor:
                stream = broker.open(self.request)
            try:
                reply = self._client.receive(stream)
            except RaydbgError:
                reply = None
            except BaseException:
                with self._client.reactor:
                    stream.close()
                raise
            if isinstance(reply, m.Attached):
                return stream, reply
            if stream.fault is not None and stream.fault.code != m.GONE:
                fault = stream.fault
        return fault
