"""The broker's HTTP routes: the websocket of each link, and the routes for operating it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Callable

from aiohttp import WSMsgType, web

from ..protocol import limits
from ..protocol.address import ROLES
from ..protocol.errors import ProtocolError
from ..protocol.messages import SUBPROTOCOL
from ..protocol.mux import Mux
from .listener import widen_buffer
from .registry import Peer

if TYPE_CHECKING:
    from .server import Broker

log = logging.getLogger("raydbg.broker")


class Routes:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._refused = 0
        self._routes: dict[tuple[str, str], Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]]]
        self._routes = {("GET", "link"): self._link, ("GET", "metrics"): self._metrics}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Only the path's last part counts, since an ingress may put any prefix before it."""
        route = (request.method, request.path.rpartition("/")[2])
        if "Origin" in request.headers:
            return _plain(403, "browsers may not use a broker")
        if route == ("GET", "healthz"):
            return _plain(200, "ok")
        if route not in self._routes:
            return _plain(404, "no such route")
        role = self._broker.identity.role_of(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if role is None:
            self._refused += 1
            if self._refused & (self._refused - 1) == 0:  # The 1st, 2nd, 4th...: a flood cannot fill the log.
                log.warning("refused a wrong token from %s (%d so far)", request.remote, self._refused)
            return _plain(401, "the token is missing or wrong")
        if request.transport is not None:
            self._broker.listener.admit(request.transport.get_extra_info("peername") or ())
        return await self._routes[route](request, role)

    async def _link(self, request: web.BaseRequest, role: str) -> web.StreamResponse:
        board = self._broker.board
        socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL], compress=False, max_msg_size=2 * limits.FRAME_BYTES, timeout=1
        )
        if SUBPROTOCOL not in request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split():
            return _plain(426, f"this broker speaks the websocket subprotocol {SUBPROTOCOL}")
        if role != "client" and len(board.peers) >= limits.LINKS:
            return _plain(503, f"this broker holds its limit of {limits.LINKS} links")
        await socket.prepare(request)
        mux = Mux(dialler=False)
        writer = _Writer(socket, mux, request.transport)
        peer = Peer(role, request.remote or "?", mux, writer.hang_up)
        board.join(peer)
        try:
            async for message in socket:
                if message.type is not WSMsgType.BINARY:
                    raise ProtocolError("a link carries binary messages of at most 2 MiB")
                if len(message.data) >= limits.PIECE_BYTES:
                    widen_buffer(request.transport)
                mux.receive(message.data)
                if mux.unsent > limits.UNSENT_BYTES:
                    raise ProtocolError("the link sends requests but reads no answers")
        except ProtocolError as error:
            log.warning("dropped a %s link from %s: %s", role, peer.origin, error)
            board.dismiss(peer, str(error))
            await writer.finished()
        finally:
            board.leave(peer, closed_by_peer=not isinstance(socket.exception(), TimeoutError))
        return socket

    async def _metrics(self, request: web.BaseRequest, role: str) -> web.StreamResponse:
        if role != "client":
            return _plain(403, "metrics need a client token")
        board = self._broker.board
        links = Counter(peer.role for peer in board.peers)
        states = Counter(entry.state for entry in board.registry.entries.values())
        refusals = {"token": self._refused, "handshake": self._broker.listener.turned_away}
        families = [
            ("links", "gauge", "Open links", "role", {each: links[each] for each in ROLES}),
            ("entries", "gauge", "Listed entries", "state", {each: states[each] for each in _STATES}),
            ("requests_total", "counter", "Requests served", "type", board.requests),
            ("refused_total", "counter", "Connections refused", "reason", refusals),
        ]
        lines = []
        for name, kind, summary, label, values in families:
            lines += [f"# HELP raydbg_{name} {summary}", f"# TYPE raydbg_{name} {kind}"]
            lines += [f'raydbg_{name}{{{label}="{key}"}} {value}' for key, value in values.items()]
        return _plain(200, "\n".join(lines))


_STATES = ("paused", "attached", "running")


def _plain(status: int, text: str) -> web.Response:
    response = web.Response(status=status, text=text + "\n")
    response.force_close()
    return response


class _Writer:
    """Sends a Mux's output, with a task that exists only while there is some."""

    def __init__(self, socket: web.WebSocketResponse, mux: Mux, transport: asyncio.Transport | None) -> None:
        self._socket = socket
        self._mux = mux
        self._transport = transport
        self._task: asyncio.Task[None] | None = None
        self._hanging_up = False
        mux.on_output = self._start

    def hang_up(self) -> None:
        self._hanging_up = True
        self._start()
        if self._transport is not None:  # In case the peer reads nothing more.
            asyncio.get_running_loop().call_later(1, self._transport.abort)

    async def finished(self) -> None:
        if self._task is not None:
            await self._task

    def _start(self) -> None:
        if self._task is None:
            self._task = asyncio.get_running_loop().create_task(self._write())

    async def _write(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # The reading side sees the same and cleans up.
            while batches := self._mux.drain():
                for batch in batches:
                    await self._socket.send_bytes(batch)
            if self._hanging_up and self._transport is not None:
                self._transport.close()
        self._task = None
