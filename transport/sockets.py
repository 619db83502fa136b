"""A non-blocking socket that moves a link's bytes, and queues what cannot be sent yet."""

from __future__ import annotations

import selectors
import socket
from collections import deque
from typing import Callable

from ..common import limits

_WOULD_BLOCK = (BlockingIOError, InterruptedError)
_FIRST_BUFFER = 16 * limits.KIB
Selector: Callable[[], selectors.BaseSelector] = getattr(selectors, "PollSelector", selectors.SelectSelector)


class BufferedSocket:
    """A socket that carries raw bytes. Every method raises OSError once the other side is gone."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self.sock = sock
        self.unsent = 0
        self._queue: deque[memoryview] = deque()
        self._buffer = memoryview(b"")
        self._filled_buffer = True

    def read(self) -> list[bytes]:
        return [bytes(data)] if (data := self._receive()) else []

    def write(self, data: bytes) -> None:
        self._enqueue(data)

    def flush(self) -> None:
        while self._queue:
            try:
                sent = self.sock.send(self._queue[0])
            except _WOULD_BLOCK:
                return
            self.unsent -= sent
            if sent == len(self._queue[0]):
                self._queue.popleft()
            else:
                self._queue[0] = self._queue[0][sent:]

    def close(self) -> None:
        """Close with no shutdown. After a fork, a TLS or TCP shutdown would end the parent's link too."""
        self.sock.close()

    def _receive(self) -> memoryview:
        """The bytes that have arrived, in a buffer that the next call overwrites."""
        if self._filled_buffer and len(self._buffer) < limits.PIECE_BYTES:
            self._buffer = memoryview(bytearray(max(4 * len(self._buffer), _FIRST_BUFFER)))
        try:
            size = self.sock.recv_into(self._buffer)
        except _WOULD_BLOCK:
            size = 0
        else:
            if not size:
                raise ConnectionResetError("the other side closed the link")
        self._filled_buffer = size == len(self._buffer)
        return self._buffer[:size]

    def _enqueue(self, data: bytes) -> None:
        if data:
            self._queue.append(memoryview(data))
            self.unsent += len(data)
