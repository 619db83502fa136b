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
    """Each copy is closed as the next is asked for, since the job may have few descriptors to spare."""
    for number in numbers:
        with contextlib.suppress(OSError, struct.error):
            if os.readlink(f"/proc/self/fd/{number}").startswith("socket:"):
                with socket.socket(fileno=os.dup(number)) as copy:
                    if _info(copy)[0] == _ESTABLISHED:
                        yield copy


def quiet_seconds(connection: socket.socket) -> float:
    """Since data last moved on it."""
    return min(_info(connection)[1:]) / 1000


def is_connected_to(port: int) -> bool:
    with contextlib.suppress(OSError):
        return any(each.getpeername()[1] == port for each in established(map(int, os.listdir("/proc/self/fd"))))
    return False


def _info(connection: socket.socket) -> tuple[int, ...]:
    return _TCP_INFO.unpack(connection.getsockopt(socket.SOL_TCP, socket.TCP_INFO, _TCP_INFO.size))
