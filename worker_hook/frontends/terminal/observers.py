"""The clients that watch a prompt. They can hold up neither it nor the job."""

from __future__ import annotations

from ....common import limits
from ....common.errors import ErrorCode
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.mux import Stream


class Observers:
    """The streams of those clients. Call the methods under the lock."""

    def __init__(self) -> None:
        self._streams: list[Stream] = []

    def add(self, stream: Stream, greeting: list[Message]) -> None:
        self._streams = [other for other in self._streams if not other.closed]
        if len(self._streams) >= limits.OBSERVERS:
            stream.close(m.Fault(ErrorCode.REFUSED, f"{limits.OBSERVERS} clients observe this pause already"))
            return
        self._streams.append(stream)
        for message in greeting:
            stream.send(message)

    def send(self, message: Message) -> None:
        for stream in self._streams:
            if stream.backlog > limits.WINDOW_BYTES:
                stream.close(m.Fault(ErrorCode.REFUSED, "this observer fell too far behind"))
            stream.send(message)

    def close(self, why: str) -> None:
        for stream in self._streams:
            stream.send(m.Ended("finished", why))
            stream.close()
