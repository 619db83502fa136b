"""The socket on which a woken process and the scout on its node talk. Both use this module."""

from __future__ import annotations

import os
import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def name(folder: str, pid: int) -> bytes:
    """Where a scout listens for one process. `folder` is that one's in /proc, and `pid` what it calls itself.

    The name is abstract, so no file is left behind, whatever becomes of the scout.
    """
    return f"\0raydbg-{os.stat(f'{folder}/ns/pid').st_ino}-{pid}".encode()


def peer_of(sock: socket.socket) -> tuple[int, int]:
    """The pid and the user at the other end, as the kernel vouches for them."""
    pid, user, _ = _CREDENTIALS.unpack(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return pid, user


def read_line(sock: socket.socket) -> bytes:
    """Empty if the other side hangs up first."""
    data = bytearray()
    while not data.endswith(b"\n"):
        if not (more := sock.recv(1 << 16)):
            return b""
        data += more
    return bytes(data)
