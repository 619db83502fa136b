"""The broker's listening socket, and the limits on connections that have shown no token yet."""

from __future__ import annotations

import asyncio
import asyncio.sslproto
import contextlib
import errno
import socket
import ssl
from collections import Counter
from typing import Any, Callable

from ..common import limits
from ..common.errors import RaydbgError
from ..transport.tls_connect import tune
from .logs import log

# A handshake can take 5 ms. In a longer queue, when a whole job dials at once, every dialler would give up
# before its turn and the broker would serve only those. With a full queue, the kernel has them try again.
_QUEUE = 256
_ACCEPTS_PER_TURN = 8  # Then the event loop serves the links that are up.
# asyncio gives each TLS connection a read buffer of 256 KiB, which at 10,000 links is 2.5 GB.
_IDLE_TLS_BUFFER = 8 * limits.KIB


def bind(host: str, port: int) -> socket.socket:
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=_QUEUE)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family, backlog=_QUEUE)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise RaydbgError(f"port {port} is taken; choose another --port, or leave it out") from None
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise RaydbgError(f"cannot listen on {host or '*'}:{port} ({why}); check --host and --port") from None


def widen_buffer(transport: Any) -> None:
    """Give a link that moves much data asyncio's usual buffer back."""
    with contextlib.suppress(AttributeError):
        transport._ssl_protocol.max_size = limits.PIECE_BYTES


class Listener:
    def __init__(self, sock: socket.socket, context: ssl.SSLContext, protocol: Callable[[], Any]) -> None:
        asyncio.sslproto.SSLProtocol.max_size = _IDLE_TLS_BUFFER  # type: ignore[attr-defined,unused-ignore]
        self.turned_away = 0
        self._sock = sock
        self._context = context
        self._protocol = protocol
        self._loop = asyncio.get_running_loop()
        self._unauthenticated: dict[tuple[str, int], tuple[socket.socket, asyncio.TimerHandle]] = {}
        self._handshakes: set[asyncio.Task[None]] = set()
        sock.setblocking(False)
        self._listen()

    def admit(self, peer: tuple[Any, ...]) -> None:
        """Stop counting and timing a connection, because it has shown a token or has ended."""
        if pending := self._unauthenticated.pop(peer[:2], None):
            _, timer = pending
            timer.cancel()

    def close(self) -> None:
        self._loop.remove_reader(self._sock)
        self._sock.close()
        for peer in list(self._unauthenticated):
            self._turn_away(peer)

    def _listen(self) -> None:
        if self._sock.fileno() >= 0:
            self._loop.add_reader(self._sock, self._accept)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                sock, peer = self._sock.accept()
            except (BlockingIOError, InterruptedError, ConnectionAbortedError):
                return
            except OSError as error:
                log.warning("cannot accept a connection (%s); raise `ulimit -n`", error.strerror)
                self._loop.remove_reader(self._sock)
                self._loop.call_later(1, self._listen)
                return
            peer = peer[:2]
            self.admit(peer)  # An earlier connection from the same port is over.
            if len(self._unauthenticated) >= limits.UNAUTHENTICATED:
                # The host with the most connections loses one, so that a flood does not lock others out.
                crowded = Counter(host for host, _ in self._unauthenticated).most_common(1)[0][0]
                self._turn_away(next((host, port) for host, port in self._unauthenticated if host == crowded))
            timer = self._loop.call_later(limits.HANDSHAKE_SECONDS, self._turn_away, peer)
            self._unauthenticated[peer] = sock, timer
            task = self._loop.create_task(self._handshake(sock, peer))
            self._handshakes.add(task)
            task.add_done_callback(self._handshakes.discard)

    async def _handshake(self, sock: socket.socket, peer: tuple[str, int]) -> None:
        try:
            tune(sock)
            await self._loop.connect_accepted_socket(self._protocol, sock, ssl=self._context)
        except OSError:
            self.admit(peer)
            sock.close()

    def _turn_away(self, peer: tuple[str, int]) -> None:
        sock, timer = self._unauthenticated.pop(peer)
        timer.cancel()
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
            self.turned_away += 1
