"""The frames that a link's byte stream is made of."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from ..common import limits
from ..common.errors import ProtocolError

OPEN, PART, DATA, CREDIT, CLOSE, PING, PONG = range(1, 8)
_HEADER = struct.Struct("!BII")


def header(kind: int, stream: int, length: int) -> bytes:
    if length > limits.FRAME_BYTES:
        raise ProtocolError(f"a frame of {length} bytes is over the limit of {limits.FRAME_BYTES}")
    return _HEADER.pack(kind, stream, length)


class FrameReader:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Yield (kind, stream, payload) for each frame that is now whole."""
        if self._rest:
            data = self._rest + data
        position = 0
        while len(data) - position >= _HEADER.size:
            kind, stream, length = _HEADER.unpack_from(data, position)
            if length > limits.FRAME_BYTES:
                raise ProtocolError(f"a frame of {length} bytes is over the limit of {limits.FRAME_BYTES}")
            start = position + _HEADER.size
            if start + length > len(data):
                break
            position = start + length
            yield kind, stream, data[start:position]
        self._rest = data[position:]
