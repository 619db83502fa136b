"""Looks at TCP connections that the job's libraries hold, through copies of their descriptors."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator

_TCP_INFO = struct.Struct("B43xI4xI")  # The state; the milliseconds since data was last sent, and received.
_ESTABLISHED = 1


def established(numbers: Iterable[int]) -> Iterator[socket.socket]:
    """Copies of the established connections. Each is closed before the next: the job may have few spare descriptors."""
    for number in numbers:
        with contextlib.suppress(OSError, struct.error):
            if os.readlink(f"/proc/self/fd/{number}").startswith("socket:"):
                with socket.socket(fileno=os.dup(number)) as copy:
                    if _info(copy)[0] == _ESTABLISHED:
                        yield copy


def quiet_seconds(connection: socket.socket) -> float:
    """The time since data last moved on the connection."""
    return min(_info(connection)[1:]) / 1000


def is_connected_to(port: int) -> bool:
    with contextlib.suppress(OSError):
        return any(
            connection.getpeername()[1] == port for connection in established(map(int, os.listdir("/proc/self/fd")))
        )
    return False


def _info(connection: socket.socket) -> tuple[int, ...]:
    return _TCP_INFO.unpack(connection.getsockopt(socket.SOL_TCP, socket.TCP_INFO, _TCP_INFO.size))
