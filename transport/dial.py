"""Dials a broker: TLS, the pin, the token, and the broker's welcome."""

from __future__ import annotations

import logging
import re
import selectors
import socket
import time
from http import HTTPStatus
from typing import NamedTuple

from websockets.client import ClientProtocol
from websockets.typing import Subprotocol
from websockets.uri import WebSocketURI

from ..common import limits
from ..common.errors import ProtocolError, Unreachable
from ..protocol.address import Address, Endpoint
from ..protocol.codec import Message
from ..protocol.messages import SUBPROTOCOL, Hello, Welcome
from ..protocol.mux import Mux
from ..protocol.version import __version__, describe_mismatch
from . import tls_connect
from .websocket import WebSocket
from .whoami import whoami

TIMEOUT_SECONDS = 8.0
_REFUSALS = {
    401: ("token", "refused the token; get a fresh join string with: raydbg broker address"),
    503: ("broker", "is full or is stopping; try again, or start another broker"),
}
# Outside the logging tree: a job that logs at DEBUG would otherwise print the token with the headers.
_SILENT = logging.Logger("raydbg.websocket", logging.CRITICAL + 1)


class Dialled(NamedTuple):
    connection: WebSocket
    mux: Mux
    welcome: Welcome
    early: list[Message]  # What arrived together with the welcome.

    @property
    def direct(self) -> bool:
        """Whether the broker sees this socket's own address, so that no NAT or proxy lies between the two.

        TCP keepalive then watches the whole link, and nothing cuts the link for being silent.
        """
        own = tls_connect.format_peer(self.connection.sock.getsockname())
        return hasattr(socket, "TCP_KEEPIDLE") and bool(own) and own == self.welcome.seen_as


def dial(
    address: Address,
    key: str = "",
    *,
    timeout: float = TIMEOUT_SECONDS,
    grace: float = 0.0,
    through: socket.socket | None = None,
    new_socket: tls_connect.NewSocket = socket.socket,
) -> Dialled:
    """Open a link to a broker. Raises Unreachable. `through` is a socket that already leads to the broker.

    `tls_connect.connect` explains `grace`.
    """
    if through is None:
        tls, endpoint = tls_connect.connect(address, timeout, grace, new_socket)
    else:
        tls, endpoint = tls_connect.secure(through, address, timeout), address.endpoints[0]
    try:
        return _greet(WebSocket(tls, _request(address, endpoint)), endpoint, key, max(timeout, grace))
    except BaseException:
        tls.sock.close()
        raise


def _request(address: Address, endpoint: Endpoint) -> ClientProtocol:
    uri = WebSocketURI(True, endpoint.host, endpoint.port, f"{address.prefix}/link", "")
    subprotocols = [Subprotocol(SUBPROTOCOL)]
    core = ClientProtocol(uri, subprotocols=subprotocols, max_size=2 * limits.FRAME_BYTES, logger=_SILENT)
    request = core.connect()
    request.headers["Authorization"] = f"Bearer {address.token}"
    core.send_request(request)
    return core


def _explain_refusal(broker: str, status: int, body: bytes) -> Unreachable:
    if status == HTTPStatus.UPGRADE_REQUIRED and (theirs := re.search(rb"raydbg\.v([0-9]{1,9})", body)):
        return Unreachable(describe_mismatch(broker, int(theirs[1])), "version")
    unknown = ("ingress", f"answered HTTP {status}; check the ingress and the path prefix")
    hop, text = _REFUSALS.get(status, unknown)
    return Unreachable(f"{broker} {text}", hop)


def _greet(connection: WebSocket, endpoint: Endpoint, key: str, timeout: float) -> Dialled:
    deadline = time.monotonic() + timeout
    mux = Mux(dialler=True)
    arrived: list[Message] = []
    mux.on_message = arrived.append
    try:
        while not arrived:
            connection.flush()
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if connection.unsent else 0)
            if not tls_connect.wait_for(connection.sock, events, deadline):
                raise TimeoutError(f"no reply in {timeout:.0f}s")
            for data in connection.read():
                mux.receive(data)
            if connection.response is not None and (status := connection.response.status_code) != 101:
                raise _explain_refusal(f"the broker at {endpoint}", status, bytes(connection.response.body or b""))
            if connection.core.handshake_exc is not None:
                raise ProtocolError("it is no websocket server")
        if not isinstance(arrived[0], Welcome):
            raise ProtocolError("it sent no welcome")
    except (OSError, ProtocolError) as error:
        raise Unreachable(f"the broker at {endpoint} did not finish the handshake ({error})", "broker") from None
    mux.send(Hello(key, whoami(), __version__))
    return Dialled(connection, mux, arrived[0], arrived[1:])
