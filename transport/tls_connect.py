"""Opens a TLS connection to the first of a broker's endpoints that proves to be that broker.

It runs in one thread. Each attempt is a generator that yields the socket and event that it waits for.
"""

from __future__ import annotations

import base64
import errno
import hashlib
import hmac
import os
import selectors
import socket
import ssl
import time
from collections import deque
from collections.abc import Generator, Iterator
from functools import cache
from typing import Any, Callable, TypeVar
from urllib.parse import unquote, urlsplit

from ..common.errors import Unreachable
from ..protocol.address import CA, Address, Endpoint
from .sockets import Selector
from .tls import Tls

T = TypeVar("T")
Steps = Generator[tuple[socket.socket, int], None, T]
NewSocket = Callable[[int], socket.socket]  # Makes a TCP socket of that family.

_STAGGER_SECONDS = 0.05
_PROXY_DELAY_SECONDS = 0.5
# The failure that got furthest explains the most.
_HOPS = ("name", "tcp", "proxy", "tls")
_IN_PROGRESS = (0, errno.EINPROGRESS, errno.EWOULDBLOCK)


def connect(
    address: Address, timeout: float, grace: float = 0.0, new_socket: NewSocket = socket.socket
) -> tuple[Tls, Endpoint]:
    """Try the address's endpoints, and return the first that completes the handshake. Raises Unreachable.

    Once a host has accepted the TCP connection, it gets at least `grace` seconds more for the handshake, since it
    may be a broker with a queue of other diallers.
    """
    failures: list[Unreachable] = []
    waiting = deque((0.0, endpoint, _direct(address, endpoint, new_socket)) for endpoint in address.endpoints)
    for endpoint in address.endpoints:
        if proxy := proxy_for(endpoint):
            waiting.append((_PROXY_DELAY_SECONDS, endpoint, _proxied(address, endpoint, proxy, new_socket)))
    began = next_start = time.monotonic()
    with Selector() as selector:
        try:
            while (waiting or selector.get_map()) and (now := time.monotonic()) < began + timeout:
                due = max(next_start, began + waiting[0][0]) if waiting else began + timeout
                if waiting and (now >= due or not selector.get_map()):
                    _, endpoint, starts = waiting.popleft()
                    ready = [(endpoint, steps) for steps in _started(starts, failures)]
                    next_start = time.monotonic() + _STAGGER_SECONDS
                else:
                    keys = [key for key, _ in selector.select(min(due, began + timeout) - now)]
                    ready = [selector.unregister(key.fd).data for key in keys]
                for endpoint, steps in ready:
                    try:
                        key = selector.register(*next(steps), (endpoint, steps))
                        if key.events == selectors.EVENT_READ and grace:
                            timeout = max(timeout, time.monotonic() - began + grace)
                            grace = 0.0
                    except StopIteration as won:
                        return won.value, endpoint
                    except Unreachable as failure:
                        failures.append(failure)
            if selector.get_map():
                endpoint = next(iter(selector.get_map().values())).data[0]
                failures.append(_no_answer(endpoint, f"no reply in {timeout:.0f}s"))
        finally:
            for key in list(selector.get_map().values()):
                key.data[1].close()
    raise max(failures or [_no_answer(address.endpoints[0], "no time")], key=lambda error: _HOPS.index(error.hop))


def secure(sock: socket.socket, address: Address, timeout: float) -> Tls:
    """Do the TLS handshake on a socket that already leads to the broker."""
    steps = _handshake(sock, address, address.endpoints[0])
    deadline = time.monotonic() + timeout
    try:
        while wait_for(*next(steps), deadline):
            pass
    except StopIteration as done:
        secured: Tls = done.value
        return secured
    steps.close()
    raise _no_answer(address.endpoints[0], f"no reply in {timeout:.0f}s")


def wait_for(sock: socket.socket, events: int, deadline: float) -> bool:
    with Selector() as selector:
        selector.register(sock, events)
        return time.monotonic() < deadline and bool(selector.select(deadline - time.monotonic()))


def proxy_for(endpoint: Endpoint) -> str | None:
    proxy = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if not proxy or endpoint.host in ("localhost", "::1") or endpoint.host.startswith("127."):
        return None
    import urllib.request

    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    return None if bypass(str(endpoint)) else proxy


def _started(starts: Iterator[Steps[T]], failures: list[Unreachable]) -> list[Steps[T]]:
    try:
        return list(starts)
    except Unreachable as failure:
        failures.append(failure)
        return []


def _no_answer(endpoint: Endpoint, why: str) -> Unreachable:
    return Unreachable(f"no broker answers at {endpoint} ({why})", "tcp")


def _why(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()


def _resolve(endpoint: Endpoint) -> list[tuple[int, Any]]:
    try:
        # As bytes, since a str would load the IDNA codec into the job.
        found = socket.getaddrinfo(endpoint.host.encode(), endpoint.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Unreachable(f"the name {endpoint.host} does not resolve ({_why(error)})", "name") from None
    return [(family, target) for family, _, _, _, target in found]


def _direct(address: Address, endpoint: Endpoint, new_socket: NewSocket) -> Iterator[Steps[Tls]]:
    def attempt(family: int, target: Any) -> Steps[Tls]:
        try:
            sock = yield from _tcp(new_socket(family), target)
        except OSError as error:
            raise _no_answer(endpoint, _why(error)) from None
        return (yield from _handshake(sock, address, endpoint))

    for family, target in _resolve(endpoint):
        yield attempt(family, target)


def _proxied(address: Address, endpoint: Endpoint, proxy: str, new_socket: NewSocket) -> Iterator[Steps[Tls]]:
    try:
        url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        gateway = Endpoint(url.hostname or "", url.port or 80)
        if url.scheme != "http" or not gateway.host:
            raise ValueError
    except ValueError:
        raise Unreachable(f"{endpoint} does not answer, and https_proxy is no http:// URL", "name") from None
    request = f"CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\n"
    if url.username:
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        request += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"

    def attempt(family: int, target: Any) -> Steps[Tls]:
        try:
            sock = yield from _tcp(new_socket(family), target)
            yield from _tunnel(sock, f"{request}\r\n".encode())
        except OSError as error:
            text = f"no broker answers at {endpoint}, directly or through the proxy {gateway} ({_why(error)})"
            raise Unreachable(text, "proxy") from None
        return (yield from _handshake(sock, address, endpoint))

    for family, target in _resolve(gateway):
        yield attempt(family, target)


def _tcp(sock: socket.socket, target: Any) -> Steps[socket.socket]:
    try:
        sock.setblocking(False)
        tune(sock)
        code = sock.connect_ex(target)
        if code in _IN_PROGRESS:
            yield sock, selectors.EVENT_WRITE
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))
    except BaseException:
        sock.close()
        raise
    return sock


def tune(sock: socket.socket) -> None:
    """Set no delay, and a keepalive that finds a dead host in two minutes, even while a job holds the GIL."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4)):
        if hasattr(socket, option):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def format_peer(name: Any) -> str:
    """A socket's address as text that is equal at both ends, though a dual-stack listener sees IPv4 as IPv6."""
    return f"{name[0].removeprefix('::ffff:')} {name[1]}" if isinstance(name, tuple) else ""


def _tunnel(sock: socket.socket, request: bytes) -> Steps[None]:
    try:
        sock.sendall(request)
        reply = b""
        while b"\r\n\r\n" not in reply and len(reply) < 16384:
            yield sock, selectors.EVENT_READ
            if not (data := sock.recv(4096)):
                break
            reply += data
        status = reply.partition(b"\r\n")[0].decode("ascii", "replace").split()[1:]
        if status[:1] != ["200"]:
            raise ConnectionError(f"it said: {' '.join(status)[:80] or 'nothing'}")
    except BaseException:
        sock.close()
        raise


@cache
def _context_for_pins() -> ssl.SSLContext:
    """A TLS context that checks neither CA nor host name, since `_handshake` checks the pin in their place."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    # This is the curve of the broker's certificate. Some systems prefer P-384, which would take the broker ten times
    # as long. From 3.5 on, OpenSSL's own choice is quick, and resists quantum computers.
    if ssl.OPENSSL_VERSION_INFO < (3, 5):
        context.set_ecdh_curve("prime256v1")
    return context


def _handshake(sock: socket.socket, address: Address, endpoint: Endpoint) -> Steps[Tls]:
    context = ssl.create_default_context() if address.pin == CA else _context_for_pins()
    try:
        try:
            sock.setblocking(False)
            tls = Tls(sock, context, endpoint.host)
            yield from tls.handshake()
        except ssl.SSLCertVerificationError as error:
            text = f"the certificate of {endpoint} is not trusted ({error.verify_message})"
            raise Unreachable(f"{text}; for a private CA, set SSL_CERT_FILE", "tls") from None
        except (OSError, ValueError) as error:
            raise Unreachable(f"what listens at {endpoint} is no broker ({_why(error)})", "tls") from None
        digest = hashlib.sha256(tls.peers_certificate()).hexdigest()
        if address.pin != CA and not hmac.compare_digest(digest, address.pin):
            text = f"the certificate at {endpoint} does not match the pin, so no token was sent"
            raise Unreachable(f"{text}; get a fresh join string with: raydbg broker address", "tls")
    except BaseException:
        sock.close()
        raise
    return tls
