"""A session's stream to its pause, which attaches again when a link on the way breaks.

This is the client's one reconnect loop: prompts, groups and editors all read their stream through it.
"""

from __future__ import annotations

import dataclasses
import math
import os
import time
from typing import Callable

from ....common.errors import ErrorCode, RaydbgError
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.mux import Stream
from ....transport.backoff import backoff
from ..brokers.broker_set import BrokerSet
from ..routes.finder import BrokerHandle

# The faults that are worth another try, and how long a broker that answers may then lack the pause before it
# counts as gone. A live process whose link was closed dials again at once. After a broker's restart, it may
# be waiting between two tries, or behind thousands of others.
_GRACE_SECONDS = {ErrorCode.WORKER_LOST: 3.0, ErrorCode.LINK_LOST: 60.0}
RECONNECT_SECONDS = 120.0
# A paused process that has lost its broker soon asks for another. One that does not has ended with it, as in Slurm.
_REQUEST_SECONDS = 15.0
_NOT_BACK = "the pause has not come back, so its job has probably ended; see: raydbg jobs"


@dataclasses.dataclass
class _Outage:
    fault: m.Fault  # What closed the stream.
    began: float
    tries: int = 0
    next_try: float = 0.0
    missing_since: float = math.inf  # Since when brokers have answered without knowing the pause.
    quiet_since: float = math.inf  # Since when there has been no broker, and no process that asks for one.


class ReconnectingStream:
    """A stream to one pause. `on_break` is called once when it breaks, before any try to get it back.

    `on_reconnect` is called under the reactor's lock, so what it sends is first on the new stream.
    """

    def __init__(
        self,
        brokers: BrokerSet,
        entry_id: str,
        request: m.Attach,
        *,
        on_break: Callable[[m.Fault], None],
        on_reconnect: Callable[[m.Attached], None],
    ) -> None:
        """Raises RaydbgError if the pause is gone or held."""
        self.request = dataclasses.replace(request, id=entry_id, who=brokers.who, client=os.urandom(16).hex())
        self.reconnect_seconds = RECONNECT_SECONDS  # How long to keep trying while no broker answers.
        self._brokers = brokers
        self._on_break, self._on_reconnect = on_break, on_reconnect
        self._outage: _Outage | None = None
        opened = self._attach(brokers.brokers())
        if isinstance(opened, m.Fault):
            raise RaydbgError(opened.text)
        self.request.steal = False  # Coming back must not take the pause from someone who came meanwhile.
        self.current, self.attached = opened

    def send(self, message: Message) -> None:
        """While the stream is broken, the message is dropped."""
        with self._brokers.reactor:
            self.current.send(message)

    def close(self) -> None:
        with self._brokers.reactor:
            self.current.close()

    def receive(self, timeout: float, unless: Callable[[], object] = bool) -> Message | None:
        """The next message, or None if there is none yet. The wait also ends once `unless()` is true.

        Call it again and again, since each call makes at most one try to reconnect. `Attached` says that a try
        has worked, and a `Fault` that the session is over.
        """
        with self._brokers.reactor:
            self._brokers.wait(lambda: self.current.readable or unless(), timeout)
            message = self.current.receive()
            if message is not None or not self.current.closed:
                return message
        if self._outage is not None:
            return self._try_again(self._outage)
        fault = self.current.fault or m.Fault(ErrorCode.GONE, "the session was closed")
        self._on_break(fault)
        if fault.code not in _GRACE_SECONDS:
            return fault
        self._outage = _Outage(fault, time.monotonic())
        return None

    def _try_again(self, outage: _Outage) -> m.Attached | m.Fault | None:
        if (early := outage.next_try - time.monotonic()) > 0:
            time.sleep(min(0.05, early))
            return None
        outage.tries += 1
        longest_wait = 1.0
        try:
            handles = self._brokers.scan()
            is_quiet = not handles and all(problem.code is ErrorCode.ENDED for problem in self._brokers.problems)
        except RaydbgError as error:
            if self._brokers.is_final(error):
                return m.Fault(ErrorCode.REFUSED, str(error))
            handles, is_quiet = [], False
            longest_wait = 15.0
        opened = self._attach(handles)
        if not isinstance(opened, m.Fault):
            with self._brokers.reactor:
                self.current, self.attached = opened
                self._outage = None
                self._on_reconnect(self.attached)
            return self.attached
        if opened.code not in (ErrorCode.GONE, *_GRACE_SECONDS):
            return opened
        now = time.monotonic()
        worker_lost = outage.fault.code == ErrorCode.WORKER_LOST
        outage.missing_since = min(outage.missing_since, now) if handles or worker_lost else math.inf
        if now - outage.missing_since >= _GRACE_SECONDS[outage.fault.code]:
            return outage.fault if worker_lost else m.Fault(ErrorCode.GONE, _NOT_BACK)
        outage.quiet_since = min(outage.quiet_since, now) if is_quiet else math.inf
        if now - outage.quiet_since >= _REQUEST_SECONDS and "ray.job_id" not in self.attached.entry.labels:
            return m.Fault(ErrorCode.GONE, _NOT_BACK)  # On Ray, the process would start a broker by itself.
        if now - outage.began > self.reconnect_seconds:
            return m.Fault(ErrorCode.LINK_LOST, f"no broker has answered for {self.reconnect_seconds:.0f}s")
        outage.next_try = now + backoff(outage.tries, longest_wait)
        return None

    def _attach(self, handles: list[BrokerHandle]) -> tuple[Stream, m.Attached] | m.Fault:
        fault = m.Fault(ErrorCode.GONE, f"the pause {self.request.id} is gone; see what there is with: raydbg ls")
        for handle in handles:
            with self._brokers.reactor:
                stream = handle.open(self.request)
            try:
                reply = self._brokers.receive(stream)
            except BaseException as error:
                if isinstance(error, RaydbgError) and stream.fault is not None:
                    reply = None  # This broker has refused; another may have the pause.
                else:
                    with self._brokers.reactor:
                        stream.close()
                    raise
            if isinstance(reply, m.Attached):
                return stream, reply
            if stream.fault is not None and stream.fault.code != ErrorCode.GONE:
                fault = stream.fault
        return fault
