"""Many streams on one link, each with its own flow-control window.

The owner feeds `Mux.receive` with what arrives and writes out what `Mux.drain` returns. A Mux is not
thread-safe: its owner holds one lock, or runs one event loop.
"""

from __future__ import annotations

from collections import deque
from typing import Callable

from ..common import limits
from ..common.errors import ErrorCode, ProtocolError
from . import frames
from .codec import Message, decode, encode
from .messages import Fault, Request


def _nothing(*_: object) -> None:
    pass


class Stream:
    def __init__(self, mux: Mux, number: int) -> None:
        self.closed = False
        self.fault: Fault | None = None
        self.backlog = 0  # Bytes that wait for credit.
        self.unanswered = 0  # Pings since the far end was last heard.
        self.on_change: Callable[[], None] = _nothing
        self._mux = mux
        self._number = number
        self._may_send = self._may_receive = limits.WINDOW_BYTES
        self._taken = 0
        self._inbox: deque[tuple[int, bytes]] = deque()
        self._outbox: deque[tuple[int, bytes]] = deque()
        self._partial = bytearray()
        self._closing = False
        self._spliced: Stream | None = None  # The stream that this one is spliced to.

    def send(self, message: Message) -> None:
        """Queue a message. This never blocks: a sender of much data watches `backlog`."""
        if self.closed or self._closing:
            return
        data = encode(message)
        if len(data) > limits.MESSAGE_BYTES:
            raise ProtocolError(f"a message of {len(data)} bytes is over the limit of {limits.MESSAGE_BYTES}")
        for start in range(0, len(data), limits.PIECE_BYTES):
            end = start + limits.PIECE_BYTES
            self._outbox.append((frames.DATA if end >= len(data) else frames.PART, data[start:end]))
        self.backlog += len(data)
        self._push()

    def receive(self) -> Message | None:
        """The next message, if one is whole. Only what is taken here gives the sender credit."""
        while self._inbox:
            kind, piece = self._inbox.popleft()
            self._give_credit(len(piece))
            try:
                if len(self._partial) + len(piece) > limits.MESSAGE_BYTES:
                    raise ProtocolError(f"a message is over the limit of {limits.MESSAGE_BYTES} bytes")
                if kind == frames.PART:
                    self._partial += piece
                    continue
                if self._partial:
                    piece, self._partial = bytes(self._partial) + piece, bytearray()
                return decode(piece)
            except ProtocolError as error:
                self._inbox.clear()
                self.close(Fault(ErrorCode.REFUSED, str(error)))
                return None
        return None

    @property
    def readable(self) -> bool:
        return bool(self._inbox) or self.closed

    def ping(self) -> None:
        if not self.closed:
            self.unanswered += 1
            self._write(frames.PING)

    def close(self, fault: Fault | None = None) -> None:
        """End the stream: after what is queued, or at once with a fault."""
        if self.closed:
            return
        if fault is None and self._outbox:
            self._closing = True
            return
        self._write(frames.CLOSE, encode(fault) if fault else b"")
        self._finish(fault)

    def splice(self, other: Stream) -> None:
        """Join two fresh streams, so that each passes on the other's frames unread."""
        self._spliced, other._spliced = other, self

    def _write(self, kind: int, payload: bytes = b"") -> None:
        self._mux._write(kind, self._number, payload)

    def _push(self) -> None:
        while self._outbox and len(self._outbox[0][1]) <= self._may_send:
            kind, piece = self._outbox.popleft()
            self._may_send -= len(piece)
            self.backlog -= len(piece)
            self._write(kind, piece)
        if self._closing:
            self.close()

    def _give_credit(self, size: int) -> None:
        self._taken += size
        if self._taken >= limits.PIECE_BYTES and not self.closed:
            self._may_receive += self._taken
            self._write(frames.CREDIT, self._taken.to_bytes(4, "big"))
            self._taken = 0

    def _finish(self, fault: Fault | None) -> None:
        self.closed, self.fault, self.backlog = True, fault, 0
        self._outbox.clear()
        self._mux._streams.pop(self._number, None)
        if self._spliced is not None:
            self._spliced.close(fault)
            self._spliced = None

    def _on_frame(self, kind: int, payload: bytes) -> None:
        self.unanswered = 0
        spliced = self._spliced
        if kind == frames.CLOSE:
            fault = decode(payload) if payload else None
            self._finish(fault if isinstance(fault, Fault) else None)
        elif kind in (frames.PART, frames.DATA):
            self._may_receive -= len(payload)
            if self._may_receive < 0 or not payload:
                raise ProtocolError("a frame is empty or overruns its stream's window")
            if spliced is None:
                self._inbox.append((kind, payload))
        elif kind == frames.CREDIT:
            credit = int.from_bytes(payload[:4], "big")
            if spliced is None:
                self._may_send += credit
                self._push()
            elif spliced._may_receive + credit > limits.WINDOW_BYTES:
                raise ProtocolError("credit was given for bytes that were never sent")
            else:
                spliced._may_receive += credit
        elif kind == frames.PING and spliced is None:
            self._write(frames.PONG)
        if spliced is not None and kind != frames.CLOSE:
            spliced._write(kind, payload)
        else:
            self.on_change()


class Mux:
    def __init__(self, *, dialler: bool) -> None:
        self.on_output: Callable[[], None] = _nothing  # There is something to drain.
        self.on_message: Callable[[Message], None] = _nothing
        self.on_request: Callable[[Stream, Request], None] = refuse
        self.fault: Fault | None = None
        self.unanswered = 0  # Pings since the peer was last heard.
        self._sent_since_ping = True
        self._next = 1 if dialler else 2
        self._streams: dict[int, Stream] = {}
        self._reader = frames.FrameReader()
        self._output: list[bytes] = []

    def send(self, message: Message) -> None:
        self._write(frames.DATA, 0, encode(message))

    def ping(self) -> None:
        self.unanswered += 1
        self._write(frames.PING, 0, b"")
        self._sent_since_ping = False

    @property
    def has_streams(self) -> bool:
        return bool(self._streams)

    @property
    def settled(self) -> bool:
        """Whether the last thing sent was a ping, and the peer has been heard since."""
        return not (self._sent_since_ping or self.unanswered)

    def open(self, request: Request) -> Stream:
        """Open a stream. If that cannot be done, the stream comes back closed, with the fault."""
        stream = Stream(self, self._next)
        self._next += 2
        payload = encode(request)
        fault = self.fault or self._too_many()
        if len(payload) > limits.FRAME_BYTES:
            fault = Fault(ErrorCode.REFUSED, f"the request is over the limit of {limits.FRAME_BYTES} bytes")
        if fault:
            stream._finish(fault)
        else:
            self._streams[stream._number] = stream
            stream._write(frames.OPEN, payload)
        return stream

    def relay(self, stream: Stream, request: Request) -> None:
        """Carry another link's stream onwards over this one."""
        onward = self.open(request)
        if onward.closed:
            stream.close(onward.fault)
        else:
            stream.splice(onward)

    def receive(self, data: bytes) -> None:
        self.unanswered = 0
        for kind, number, payload in self._reader.feed(data):
            if self.fault is not None:
                return
            if number == 0:
                if kind == frames.DATA:
                    self.on_message(decode(payload))
                elif kind == frames.PING:
                    self._write(frames.PONG, 0, b"")
            elif kind == frames.OPEN:
                self._accept(number, decode(payload))
            elif kind <= frames.PONG and number in self._streams:
                self._streams[number]._on_frame(kind, payload)

    def drain(self) -> list[bytes]:
        """What is to be sent, in batches that each fit a websocket message."""
        batches, start, size = [], 0, 0
        for index, part in enumerate(self._output, 1):
            size += len(part)
            if size >= limits.PIECE_BYTES or index == len(self._output):
                batches.append(b"".join(self._output[start:index]))
                start, size = index, 0
        self._output.clear()
        return batches

    def abort(self, fault: Fault) -> None:
        """The link is gone: close every stream with this fault."""
        self.fault = self.fault or fault
        for stream in list(self._streams.values()):
            if not stream.closed:
                stream._finish(fault)
                stream.on_change()

    def _too_many(self) -> Fault | None:
        if len(self._streams) < limits.STREAMS_PER_LINK:
            return None
        return Fault(ErrorCode.REFUSED, f"a link carries at most {limits.STREAMS_PER_LINK} streams; close some first")

    def _accept(self, number: int, request: Message) -> None:
        if number % 2 == self._next % 2 or number in self._streams:
            raise ProtocolError(f"stream {number} is not the peer's to open")
        stream = Stream(self, number)
        if fault := self._too_many():
            stream.close(fault)
            return
        self._streams[number] = stream
        if isinstance(request, Request):
            self.on_request(stream, request)
        else:
            refuse(stream, request)

    def _write(self, kind: int, number: int, payload: bytes) -> None:
        if self.fault is not None:
            return
        first = not self._output
        self._sent_since_ping = True
        header = frames.header(kind, number, len(payload))
        self._output += (header, payload)
        if first:
            self.on_output()


def refuse(stream: Stream, request: Message) -> None:
    stream.close(Fault(ErrorCode.REFUSED, f"the other side takes no {type(request).__name__} request"))
