"""Non-blocking sockets that move a link's bytes, raw or as websocket messages, and queue what cannot be sent yet."""

from __future__ import annotations

import socket
from collections import deque

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State

from ..common import limits
from .tls import Tls

_WOULD_BLOCK = (BlockingIOError, InterruptedError)
_FIRST_BUFFER = 16 * limits.KIB
_DATA = (Opcode.BINARY, Opcode.CONT)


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


class WebSocket(BufferedSocket):
    """Binary websocket messages over TLS, on websockets' sans-I/O core: it needs no thread and survives a fork."""

    def __init__(self, tls: Tls, core: ClientProtocol) -> None:
        super().__init__(tls.sock)
        self._tls = tls
        self.response: Response | None = None
        self.core = core
        self._take_output()

    def read(self) -> list[bytes]:
        if self.response is not None and self.core.state is not State.OPEN:
            raise ConnectionResetError("the other side closed the link")
        if data := self._tls.decrypt(self._receive()):
            self.core.receive_data(data)
        messages = []
        for event in self.core.events_received():
            if not isinstance(event, Frame):
                self.response = event if isinstance(event, Response) else None
            elif event.opcode in _DATA:
                messages.append(bytes(event.data))
        self._take_output()
        return messages

    def write(self, data: bytes) -> None:
        if self.core.state is not State.OPEN:
            raise ConnectionResetError("the other side closed the link")
        self.core.send_binary(data)
        self._take_output()

    def _take_output(self) -> None:
        self._enqueue(self._tls.encrypt(b"".join(self.core.data_to_send())))
