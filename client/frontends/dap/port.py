"""Listens for editors on loopback, and lets in only this user's."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import sys
import threading
import time
from functools import partial

from ....common.errors import RaydbgError
from ...api import Client
from .connection import Connection
from .editor import Editor

_MOST_CONNECTIONS = 256
_ESTABLISHED = "01"


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used ({os.strerror(error.errno or 0)})"
        fix = "choose another, and give the same to `raydbg vscode --port`"
        raise RaydbgError(f"the editors' port {port} {why}; {fix}") from None


def serve(client: Client, listener: socket.socket) -> None:
    room = threading.Semaphore(_MOST_CONNECTIONS)

    def converse(sock: socket.socket) -> None:
        with sock, contextlib.suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            Connection(client, Editor(partial(sock.recv, 1 << 16), sock.sendall)).run()
        room.release()

    listener.settimeout(0.5)  # So that Ctrl-C works on Windows.
    while True:
        try:
            sock, peer = listener.accept()
        except socket.timeout:
            continue
        except OSError:  # Out of descriptors, or the editor gave up.
            time.sleep(0.5)
            continue
        if not _is_this_users(peer, listener.getsockname()):
            print("raydbg: refused a connection to the editors' port that is not this user's", file=sys.stderr)
            sock.close()
        elif room.acquire(blocking=False):
            threading.Thread(target=converse, args=(sock,), daemon=True).start()
        else:
            print(f"raydbg: refused an editor: {_MOST_CONNECTIONS} are connected already", file=sys.stderr)
            sock.close()


def serve_stdio(client: Client) -> None:
    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    Connection(client, Editor(partial(os.read, 0, 1 << 16), write)).run()


def _is_this_users(peer: tuple[str, int], ours: tuple[str, int]) -> bool:
    return _owner(peer, ours) == os.geteuid() if sys.platform == "linux" else is_of_own_process(peer, ours)


def is_of_own_process(peer: tuple[str, int], ours: tuple[str, int]) -> bool:
    """Whether one of this user's processes has the other end. macOS and Windows tell that of one's own processes."""
    import psutil

    user = psutil.Process().username()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            list_connections = getattr(process, "net_connections", None) or process.connections  # Before psutil 6.
            if process.username() != user:
                continue
            for connection in list_connections("tcp"):
                ends = [(end[0].removeprefix("::ffff:"), end[1]) for end in (connection.laddr, connection.raddr) if end]
                if ends == [peer, ours] and connection.status == psutil.CONN_ESTABLISHED:
                    return True
    return False


def _owner(peer: tuple[str, int], ours: tuple[str, int]) -> int | None:
    """The uid behind the other end. A socket that has been closed shows as root's, so only a live one counts."""
    for table, prefix in (("tcp", b""), ("tcp6", bytes(10) + b"\xff\xff")):
        ends = []
        for host, port in (peer, ours):
            packed = prefix + socket.inet_aton(host)
            words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
            ends.append("".join(f"{word:08X}" for word in words) + f":{port:04X}")
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as rows:
            for fields in map(str.split, rows):
                if fields[1:4] == [*ends, _ESTABLISHED] and fields[9] != "0":
                    return int(fields[7])
    return None
