"""The addresses at which a broker can be dialled."""

from __future__ import annotations

import ipaddress
import socket

import ifaddr

from ..protocol.address import Endpoint

_WILDCARDS = ("", "0.0.0.0", "::")
_MOST_ENDPOINTS = 12


def loopback_for(host: str, port: int) -> Endpoint:
    return Endpoint({"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host.strip("[]")), port)


def own_endpoints(host: str, port: int) -> list[Endpoint]:
    """Where others may reach this host. Addresses go before the name, which may be slow to resolve."""
    if host not in _WILDCARDS:
        return [loopback_for(host, port)]
    found = [
        ipaddress.ip_address(ip.ip if isinstance(ip.ip, str) else ip.ip[0])
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
    ]
    versions = {"0.0.0.0": (4,), "::": (6,)}.get(host, (4, 6))
    usable = [ip for ip in found if not ip.is_loopback and not ip.is_link_local and ip.version in versions]
    if not usable:
        return [loopback_for(host, port)]
    usable.sort(key=lambda ip: ip.version)
    return [Endpoint(str(name), port) for name in (*usable[:_MOST_ENDPOINTS], socket.gethostname())]
