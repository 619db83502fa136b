"""Drives links from ordinary threads.

All state is touched inside `with reactor:`, and leaving that block sends what was queued. A thread that
calls `wait` polls the sockets if no other thread is doing so, and otherwise sleeps until the polling thread
has news. So the sockets have one owner at a time, and a process that can start no thread still works.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import math
import selectors
import socket
import threading
import time
from typing import Callable

from ..common.errors import ErrorCode, ProtocolError, RaydbgError
from ..protocol.messages import Fault
from ..protocol.mux import Mux
from .sockets import BufferedSocket, Selector

_LONGEST_POLL = 3600.0
Pair = tuple[socket.socket, socket.socket]


class Timer:
    def __init__(self, action: Callable[[], None]) -> None:
        self.action: Callable[[], None] | None = action

    def cancel(self) -> None:
        self.action = None


class Channel:
    """A connection that a reactor polls."""

    def __init__(self, reactor: Reactor, connection: BufferedSocket, on_data: Callable[[bytes], None]) -> None:
        self.connection = connection
        self.closed = False
        self.on_close: Callable[[str], None] = lambda why: None
        self._on_data = on_data
        self._reactor = reactor
        reactor._channels.add(self)
        reactor._wake()

    def write(self, data: bytes) -> None:
        self.connection.write(data)
        self._reactor._dirty.add(self)

    def close(self, why: str) -> None:
        if not self.closed:
            self.closed = True
            self._reactor._channels.discard(self)
            self._reactor._wake()
            self.connection.close()
            self._closed(why)

    def _closed(self, why: str) -> None:
        self.on_close(why)

    def _flush(self) -> None:
        self.connection.flush()

    def _serve(self, *, read: bool) -> None:
        try:
            if read:
                for data in self.connection.read():
                    self._on_data(data)
            if not self.closed:
                self._flush()
        except (OSError, ProtocolError) as error:
            self.close(str(error))
        except BaseException:  # A signal handler may have raised half-way through a frame.
            self.close("it was interrupted")
            raise


class Link(Channel):
    """A channel that carries a Mux. It pings, and closes after `missed_pings` pings that got no answer.

    Counting pings, not seconds, keeps a link whose own process was stopped or held the GIL. With `may_rest`,
    it stops pinging once all that it sent has arrived, and leaves the watch to TCP keepalive.
    """

    def __init__(
        self,
        reactor: Reactor,
        connection: BufferedSocket,
        mux: Mux,
        ping_every: float,
        missed_pings: int,
        *,
        may_rest: bool = False,
    ) -> None:
        super().__init__(reactor, connection, mux.receive)
        self.mux = mux
        mux.on_output = lambda: reactor._dirty.add(self)
        mux.on_output()

        def beat() -> None:
            if mux.unanswered >= missed_pings:
                self.close("it stopped answering")
                return
            if not (may_rest and mux.settled):
                mux.ping()
            self._beat = reactor.call_later(ping_every, beat)

        self._beat = reactor.call_later(ping_every, beat)

    def _flush(self) -> None:
        for batch in self.mux.drain():
            self.connection.write(batch)
        self.connection.flush()

    def _closed(self, why: str) -> None:
        self._beat.cancel()
        self.on_close(why)
        self.mux.abort(Fault(ErrorCode.LINK_LOST, f"the link to the broker broke ({why})"))


class Reactor:
    def __init__(self, new_pair: Callable[[], Pair] = socket.socketpair) -> None:
        self.failure: str | None = None  # Why `drive_until` has stopped, if an error stopped it.
        self._cause: BaseException | None = None
        self._news = threading.Condition(threading.RLock())
        self._depth = 0
        self._polling = False
        self._channels: set[Channel] = set()
        self._dirty: set[Channel] = set()
        self._timers: list[tuple[float, int, Timer]] = []
        self._selector: tuple[dict[Channel, bool], selectors.BaseSelector] | None = None
        self._order = itertools.count()
        self._new_pair = new_pair
        self._bell: Pair | None = None  # The wake-up socket pair: a byte sent to its second socket ends the poll.

    def __enter__(self) -> Reactor:
        self._news.acquire()
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._depth == 1:
                self._flush()
        finally:
            self._depth -= 1
            self._news.release()

    def call_later(self, delay: float, action: Callable[[], None]) -> Timer:
        timer = Timer(action)
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), timer))
        if self._timers[0][2] is timer:
            self._wake()
        return timer

    def notify(self) -> None:
        """Have waiting threads look again, after a change that came from no socket or timer."""
        self._news.notify_all()
        self._wake()

    def wait(self, done: Callable[[], object], timeout: float | None = None, *, drive: bool = True) -> bool:
        """Block until `done()`, which runs under the lock. Without `drive`, leave polling to others."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with self:
            while True:
                self.check()
                self._flush()
                if done():
                    return True
                left = min(deadline - time.monotonic(), _LONGEST_POLL)
                if left <= 0:
                    return False
                if drive and not self._polling:
                    try:
                        self._poll(left)
                    finally:  # Last, or a woken thread would only block again on the lock.
                        self._news.notify_all()
                else:
                    depth, self._depth = self._depth, 0
                    try:
                        self._news.wait(left)
                    finally:
                        self._depth = depth

    def drive_until(self, done: Callable[[], object]) -> None:
        """Poll on behalf of threads that wait without `drive`. If a callback raises, their waits raise."""
        with self:
            try:
                self.wait(done)
            except BaseException as error:
                self.failure = f"raydbg failed ({error!r}); paused tasks stay paused, so connect again"
                self._cause = error
                self.abandon()  # Nobody would answer on these links, so let the jobs know at once.
                self.notify()

    def check(self) -> None:
        """Raises RaydbgError once a callback's error has stopped `drive_until`."""
        if self.failure is not None:
            raise RaydbgError(self.failure) from self._cause

    def abandon(self) -> None:
        """Close every socket, with no lock and no callback: for the end, and for the child of a fork."""
        for channel in list(self._channels):
            channel.closed = True
            channel.connection.close()
        self._channels.clear()
        self.close_wakeup()

    def open_wakeup(self) -> Pair:
        """Create the wake-up socket pair. Polling does so too; call this sooner to learn that no descriptor is left."""
        if self._bell is None:
            first, second = self._new_pair()
            first.setblocking(False)
            second.setblocking(False)
            self._bell = first, second
        return self._bell

    def close_wakeup(self) -> None:
        bell, self._bell = self._bell, None
        self._selector = None
        for end in bell or ():
            end.close()

    def try_sockets(self) -> None:
        """Read every socket, since no poll reports one whose number the job has reused. Call on the polling thread."""
        self._empty_bell()
        for channel in list(self._channels):
            channel._serve(read=True)

    def _wake(self) -> None:
        if self._polling and self._bell is not None:
            with contextlib.suppress(OSError):
                self._bell[1].send(b"!")

    def _empty_bell(self) -> None:
        try:
            if self._bell is None or self._bell[0].recv(4096):
                return
        except BlockingIOError:
            return
        except OSError:
            pass
        self.close_wakeup()

    def _flush(self) -> None:
        while self._dirty:
            channel = self._dirty.pop()
            if not channel.closed:
                channel._serve(read=False)
                if channel.closed or channel.connection.unsent:
                    self.notify()

    def _current_selector(self) -> selectors.BaseSelector:
        wanted = {channel: bool(channel.connection.unsent) for channel in self._channels}
        if self._selector is None or wanted != self._selector[0]:
            selector = Selector()
            selector.register(self.open_wakeup()[0].fileno(), selectors.EVENT_READ)
            for channel, writing in wanted.items():
                events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writing else 0)
                selector.register(channel.connection.sock.fileno(), events, channel)
            self._selector = wanted, selector
        return self._selector[1]

    def _poll(self, timeout: float) -> None:
        if self._timers:
            timeout = min(timeout, self._timers[0][0] - time.monotonic())
        selector = self._current_selector()
        depth, self._depth = self._depth, 0
        self._polling = True
        for _ in range(depth):
            self._news.release()
        try:
            ready = selector.select(max(timeout, 0))
        except OSError:  # Another thread closed one of the sockets.
            ready = []
        finally:
            for _ in range(depth):
                self._news.acquire()
            self._depth = depth
            self._polling = False
        for key, events in ready:
            if key.data is None:
                self._empty_bell()
            elif not key.data.closed:
                key.data._serve(read=bool(events & selectors.EVENT_READ))
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            action = heapq.heappop(self._timers)[2].action
            if action is not None:
                action()
