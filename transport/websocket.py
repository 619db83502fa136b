"""A socket that moves a link's bytes as websocket messages."""

from __future__ import annotations

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State

from .sockets import BufferedSocket
from .tls import Tls

_DATA = (Opcode.BINARY, Opcode.CONT)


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
