"""Join strings: where a broker is, how to recognise it, and the token that it accepts."""

from __future__ import annotations

import dataclasses
import hmac
import re
from typing import NamedTuple

from ..common.errors import BadInput
from ..common.formats import unwrap

SCHEME = "raydbg://"
ROLES = ("client", "worker", "uplink")
CA = "ca"
_FIX = "copy the whole line that `raydbg broker address` prints"
_HOST = r"\[(?P<v6>[0-9A-Fa-f:.]+(?:%[\w.\-]+)?)\]|(?P<name>[A-Za-z0-9_\-]{1,63}(?:\.[A-Za-z0-9_\-]{1,63})*\.?)"


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_endpoint(text: str, default_port: int | None = None) -> Endpoint:
    text = text.strip()
    if text.count(":") > 1 and not text.startswith("["):
        text = f"[{text}]"
    found = re.fullmatch(rf"(?:{_HOST})(?::(?P<port>[0-9]{{1,5}}))?", text)
    port = int(found["port"]) if found and found["port"] else default_port
    if not found or port is None or (found["port"] and not 0 < port < 65536):
        raise BadInput(f"{text[:80]!r} is not a host and port; write it like n1:40112 or [fd00::1]:40112")
    return Endpoint(found["v6"] or found["name"], port)


def parse_prefix(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._~%/\-]*", text):
        raise BadInput("the path prefix may hold only letters, digits and ._~%/-")
    return "/" + text.strip("/") if text.strip("/") else ""


def token_for(role: str, client_token: str) -> str:
    if role == "client":
        return client_token
    secret = client_token.partition(".")[2]
    return f"{role}.{hmac.new(secret.encode(), role.encode(), 'sha256').hexdigest()}"


@dataclasses.dataclass(frozen=True)
class Address:
    endpoints: tuple[Endpoint, ...]
    token: str = dataclasses.field(repr=False)
    pin: str  # The certificate's SHA-256 in hex, or CA.
    prefix: str = ""

    @property
    def role(self) -> str:
        return self.token.partition(".")[0]

    def for_role(self, role: str) -> Address:
        if role == self.role:
            return self
        if self.role != "client":
            raise BadInput(
                f"this join string is for the {self.role} role, not the {role} role; "
                f"get the right one with: raydbg broker address --role {role}"
            )
        return dataclasses.replace(self, token=token_for(role, self.token))

    def reveal(self) -> str:
        """The join string. It holds the token, so `str()` does not give it."""
        pin = CA if self.pin == CA else f"sha256={self.pin}"
        return f"{SCHEME}{self.token}@{','.join(map(str, self.endpoints))}{self.prefix}#{pin}"

    def __str__(self) -> str:
        return str(self.endpoints[0])


def parse_address(text: str) -> Address:
    """Parse a join string. Errors never quote the text, which may hold a token."""
    text = "".join(unwrap(text).split())  # A terminal or a mail program may have wrapped the line.
    if not text.lower().startswith(SCHEME):
        raise BadInput(f"the join string does not start with {SCHEME}; {_FIX}")
    token, at, rest = text[len(SCHEME) :].partition("@")
    if not at or not re.fullmatch(rf"(?:{'|'.join(ROLES)})\.[0-9a-f]{{64}}", token.lower()):
        raise BadInput(f"the join string's token is missing or malformed; {_FIX}")
    rest, _, pin = rest.partition("#")
    if not re.fullmatch(rf"sha256=[0-9a-f]{{64}}|{CA}", pin.lower()):
        raise BadInput(f"the join string's certificate pin is missing or malformed; {_FIX}")
    hosts, _, prefix = rest.partition("/")
    try:
        endpoints = tuple(parse_endpoint(host) for host in hosts.split(","))
    except BadInput:
        raise BadInput(f"the join string's HOST:PORT list is malformed; {_FIX}") from None
    return Address(endpoints, token.lower(), pin.lower().removeprefix("sha256="), parse_prefix(prefix))
