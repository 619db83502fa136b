"""The socket on which a woken process and its node agent talk. Both use this module."""

from __future__ import annotations

import os
import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def name(folder: str, pid: int) -> bytes:
    """Where a node agent listens for one process. `folder` is that process's in /proc, and `pid` what it calls itself.

    The name is abstract, so no file is left behind, whatever becomes of the node agent.
    """
    return f"\0raydbg-{os.stat(f'{folder}/ns/pid').st_ino}-{pid}".encode()


def peer_of(sock: socket.socket) -> tuple[int, int]:
    """The pid and the user at the other end, as the kernel vouches for them."""
    pid, user, _ = _CREDENTIALS.unpack(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return pid, user


def read_line(sock: socket.socket) -> bytes:
    """Read one line. It is empty if the other side hangs up first."""
    data = bytearray()
    while not data.endswith(b"\n"):
        chunk = sock.recv(1 << 16)
        if not chunk:
            return b""
        data += chunk
    return bytes(data)
