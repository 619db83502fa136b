"""Ends a wait in gloo, as gloo itself does at a time-out: by closing the connections of that group.

Every call of the group that is under way then raises RuntimeError, in DDP's C++ too. torch has no function for this:
`abort()` does not wake a waiting call.

Each group has a thread that polls its connections, and no others. Linux tells which those are.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Iterator

_POLLING_THREAD = "gloo_tcp_loop\n"
_TCP_INFO = struct.Struct("B43xI4xI")  # The state; the milliseconds since data was last sent, and received.
_ESTABLISHED = 1


class Connections(list[socket.socket]):
    def quiet_seconds(self) -> float:
        """Since data last moved on any of them."""
        return min(moment for each in self for moment in _info(each)[1:]) / 1000

    def cut(self) -> None:
        for each in self:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def connections(threads: set[str]) -> Iterator[Connections]:
    """`threads` are those that began with the group. There are none if they cannot be found."""
    with contextlib.ExitStack() as copies:
        found = Connections()
        for number in _polled_by(threads):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/self/fd/{number}").startswith("socket:"):
                    copy = copies.enter_context(socket.socket(fileno=os.dup(number)))
                    if _info(copy)[0] == _ESTABLISHED:
                        found.append(copy)
        yield found


def _info(connection: socket.socket) -> tuple[int, ...]:
    return _TCP_INFO.unpack(connection.getsockopt(socket.SOL_TCP, socket.TCP_INFO, _TCP_INFO.size))


def _polled_by(threads: set[str]) -> Iterator[int]:
    for thread in threads:
        with contextlib.suppress(OSError):
            if _read(f"task/{thread}/comm") == _POLLING_THREAD and (poller := _poller_of(thread)) is not None:
                rows = map(str.split, _read(f"fdinfo/{poller}").splitlines())
                yield from [int(row[1]) for row in rows if row[:1] == ["tfd:"]]


def _poller_of(thread: str) -> int | None:
    """The first argument of the epoll_wait that the thread is in, nearly all the time."""
    for _ in range(1000):
        call = _read(f"task/{thread}/syscall").split()
        with contextlib.suppress(OSError, IndexError):
            if os.readlink(f"/proc/self/fd/{int(call[1], 16)}") == "anon_inode:[eventpoll]":
                return int(call[1], 16)
        os.sched_yield()
    return None


def _read(name: str) -> str:
    with open(f"/proc/self/{name}", "rb") as file:
        return file.read().decode(errors="replace")
