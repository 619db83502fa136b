"""Ends a wait in gloo, as gloo itself does at a time-out: by closing the connections of that group.

Every call of the group that is under way then raises RuntimeError, in DDP's C++ too. torch has no function for this:
`abort()` does not wake a waiting call.

Each group has a thread that polls its connections, and no others. Linux tells which those are.
"""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator

from ...runtime import job_sockets

_POLLING_THREAD = "gloo_tcp_loop\n"


def quiet_seconds(threads: set[str]) -> float | None:
    """The time since data last moved in the group that began these threads. None if no connection is found."""
    return min(map(job_sockets.quiet_seconds, job_sockets.established(_polled_by(threads))), default=None)


def cut(threads: set[str]) -> None:
    for connection in job_sockets.established(list(_polled_by(threads))):
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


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
