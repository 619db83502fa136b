"""Sockets that are safe in a process which may close any descriptor, and then open its own files under that number.

They sit at high numbers, which the job is unlikely to reach, check before each use that the number is still theirs,
and raise no SIGPIPE.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import itertools
import math
import os
import socket
import sys
import time
from collections.abc import Iterator
from functools import cache
from typing import Any, Callable

_USUAL_LIMIT = 1024
_ROOM_AT_THE_TOP = 32
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
_MACOS_NO_SIGPIPE = 0x1022
_last_loss = [-math.inf]


def seconds_since_a_loss() -> float:
    """The time since we last found that the job had closed one of our descriptors."""
    return time.monotonic() - _last_loss[0]


@contextlib.contextmanager
def may_be_closed() -> Iterator[None]:
    """Ends the block quietly if the job closes one of our descriptors meanwhile. That is its right, and no fault."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EBADF, errno.ENOTSOCK):
            raise
        _last_loss[0] = time.monotonic()


def _checked(method: Callable[..., Any], *flags: int) -> Any:
    def call(self: OwnSocket, *arguments: Any) -> Any:
        if not self.is_ours():
            raise OSError(errno.EBADF, "the job has closed our descriptor")
        return method(self, *arguments, *flags)

    return call


class OwnSocket(socket.socket):
    _identity: tuple[int, int] | None = None

    def __init__(self, family: int, number: int) -> None:
        super().__init__(family, socket.SOCK_STREAM, 0, number)
        self._identity = self._identify()
        if sys.platform == "darwin":
            self.setsockopt(socket.SOL_SOCKET, _MACOS_NO_SIGPIPE, 1)

    send = _checked(socket.socket.send, _NO_SIGNAL)
    sendall = _checked(socket.socket.sendall, _NO_SIGNAL)
    recv = _checked(socket.socket.recv)
    recv_into = _checked(socket.socket.recv_into)
    connect_ex = _checked(socket.socket.connect_ex)
    getsockopt = _checked(socket.socket.getsockopt)
    setsockopt = _checked(socket.socket.setsockopt)
    setblocking = _checked(socket.socket.setblocking)

    def is_ours(self) -> bool:
        with contextlib.suppress(OSError):
            if self._identify() == self._identity:
                return True
        if self.fileno() >= 0:
            _last_loss[0] = time.monotonic()
        return False

    def close(self) -> None:
        if not self.is_ours():
            self.detach()
        with contextlib.suppress(OSError):
            super().close()

    def __del__(self) -> None:
        """Close only our own descriptor, unlike Python's `__del__`. This may run as the modules are torn down."""
        try:
            self.close()
        except Exception:
            self.detach()

    def _identify(self) -> tuple[int, int]:
        status = os.fstat(self.fileno())
        return status.st_dev, status.st_ino


def new_socket(family: int) -> socket.socket:
    if (libc := _libc()) and (numbers := _moved(libc, map(libc.socket, [family], [socket.SOCK_STREAM], [0]))):
        return OwnSocket(family, numbers[0])
    return _adopt(socket.socket(family))


def new_pair() -> tuple[socket.socket, socket.socket]:
    if libc := _libc():
        ends = libc.Pair(-1, -1)
        made = filter(None, map(libc.socketpair, [socket.AF_UNIX], [socket.SOCK_STREAM], [0], [ends]))
        if numbers := _moved(libc, itertools.chain(made, ends)):
            return OwnSocket(socket.AF_UNIX, numbers[0]), OwnSocket(socket.AF_UNIX, numbers[1])
    first, second = socket.socketpair()
    with second:
        return _adopt(first), _adopt(second)


def _moved(libc: Any, creating: Iterator[int]) -> list[int]:
    """Create descriptors, move them up, and close the low numbers. Empty if that failed.

    It is one chain of C iterators, and libc is called with the GIL held. So the job's threads never get to see a
    low number taken, and cannot close it and open something else there before we close it.
    """
    to_move, to_close = itertools.tee(creating)
    moving = map(libc.fcntl, to_move, itertools.repeat(fcntl.F_DUPFD_CLOEXEC), itertools.repeat(_first_number()))
    numbers = [number for number, _ in list(zip(moving, map(libc.close, to_close)))]
    if min(numbers) >= 0:
        return numbers
    for number in numbers:
        libc.close(number)
    return []


def _adopt(sock: socket.socket) -> OwnSocket:
    """Move a socket to a high number without libc. This way also raises the right error when no descriptor is free."""
    with sock:
        return OwnSocket(sock.family, fcntl.fcntl(sock, fcntl.F_DUPFD_CLOEXEC, _first_number()))


def _first_number() -> int:
    return max(3, min(os.sysconf("SC_OPEN_MAX"), _USUAL_LIMIT) - _ROOM_AT_THE_TOP)


@cache
def _libc() -> Any:
    try:
        import ctypes
    except ImportError:  # As in a subinterpreter of Python 3.12.
        return None
    libc: Any = ctypes.PyDLL(None)
    if sys.platform == "darwin":  # There, variadic arguments are passed differently.
        libc.fcntl.argtypes = [ctypes.c_int, ctypes.c_int]
    libc.Pair = ctypes.c_int * 2
    return libc
