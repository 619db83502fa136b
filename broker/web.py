"""The broker's HTTP routes: the websocket of each link, and the routes for operating it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable
from typing import Callable, Protocol

from aiohttp import WSMsgType, web

from ..common import limits
from ..common.errors import ProtocolError
from ..protocol.address import ROLES
from ..protocol.messages import SUBPROTOCOL
from ..protocol.mux import Mux
from ..transport.tls_connect import format_peer
from .identity import Identity
from .link_output import Writer, Writers
from .listener import Listener, widen_buffer
from .logs import log
from .registry import Peer
from .router import Router


class BrokerParts(Protocol):
    """What the routes use of a broker. Each request reads it again, since a new token replaces the identity."""

    router: Router
    identity: Identity
    listener: Listener


class Routes:
    def __init__(self, broker: BrokerParts) -> None:
        self._broker = broker
        self._refused = 0
        self._writers = Writers()
        self._routes: dict[tuple[str, str], Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]]]
        self._routes = {("GET", "link"): self._link, ("GET", "metrics"): self._metrics}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Route a request. Only the path's last part counts, since an ingress may put any prefix before it."""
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
        router = self._broker.router
        socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL], compress=False, max_msg_size=2 * limits.FRAME_BYTES, timeout=1
        )
        if SUBPROTOCOL not in request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split():
            return _plain(426, f"this broker speaks the websocket subprotocol {SUBPROTOCOL}")
        if role != "client" and len(router.peers) >= limits.LINKS:
            return _plain(503, f"this broker holds its limit of {limits.LINKS} links")
        await socket.prepare(request)
        if (transport := request.transport) is None:
            return socket
        mux = Mux(dialler=False)
        writer = Writer(self._writers, mux, transport)
        peer = Peer(role, request.remote or "?", mux, writer.hang_up)
        router.join(peer, format_peer(transport.get_extra_info("peername")))
        try:
            async for message in socket:
                if message.type is not WSMsgType.BINARY:
                    raise ProtocolError("a link carries binary messages of at most 2 MiB")
                if len(message.data) >= limits.PIECE_BYTES:
                    widen_buffer(transport)
                mux.receive(message.data)
                self._writers.flush()
                if writer.unsent > limits.UNSENT_BYTES:
                    raise ProtocolError("the link sends requests but reads no answers")
        except ProtocolError as error:
            log.warning("dropped a %s link from %s: %s", role, peer.origin, error)
            router.dismiss(peer, str(error))
        finally:
            router.leave(peer, closed_by_peer=not isinstance(socket.exception(), TimeoutError))
        return socket

    async def _metrics(self, request: web.BaseRequest, role: str) -> web.StreamResponse:
        if role != "client":
            return _plain(403, "metrics need a client token")
        router = self._broker.router
        links = Counter(peer.role for peer in router.peers)
        states = Counter(entry.state for entry in router.registry.entries.values())
        refusals = {"token": self._refused, "handshake": self._broker.listener.turned_away}
        families = [
            ("links", "gauge", "Open links", "role", {name: links[name] for name in ROLES}),
            ("entries", "gauge", "Listed entries", "state", {name: states[name] for name in _STATES}),
            ("requests_total", "counter", "Requests served", "type", router.requests),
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
