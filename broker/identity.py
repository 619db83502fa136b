"""The broker's certificate and token.

One identity serves all of a user's brokers and outlives them, so a join string stays good when a broker
comes back on the same port.
"""

from __future__ import annotations

import dataclasses
import datetime
import hashlib
import hmac
import os
import secrets
import ssl
import tempfile

from ..protocol.address import ROLES, token_for
from ..storage import home
from .logs import log


@dataclasses.dataclass(frozen=True)
class Identity:
    certificate: str
    key: str = dataclasses.field(repr=False)
    token: str = dataclasses.field(repr=False)

    @property
    def pin(self) -> str:
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.certificate)).hexdigest()

    def role_of(self, token: str) -> str | None:
        offered = token.encode("utf-8", "replace")
        roles = [role for role in ROLES if hmac.compare_digest(offered, token_for(role, self.token).encode())]
        return roles[0] if roles else None

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.num_tickets = 0
        with tempfile.TemporaryDirectory() as folder:  # OpenSSL loads keys from files only.
            file = os.path.join(folder, "identity.pem")
            with open(file, "w", encoding="ascii", opener=home.open_private) as out:
                out.write(self.key + self.certificate)
            context.load_cert_chain(file)
        return context


def _file() -> str:
    return home.path("identity.json")


def load() -> Identity:
    """Read the stored identity. Raises FileNotFoundError, or home.Damaged."""
    fields = home.read(_file())
    try:
        identity = Identity(fields["certificate"], fields["key"], fields["token"])
        identity.tls_context()
        if not identity.token.startswith("client."):
            raise ValueError
    except (KeyError, TypeError, ValueError, AttributeError, ssl.SSLError):
        raise home.Damaged(f"{_file()} holds no usable key; delete it, and a new one is made") from None
    return identity


def load_or_create() -> Identity:
    try:
        return load()
    except FileNotFoundError:
        identity = _create()
    try:
        home.write(_file(), vars(identity), replace=False)
    except OSError as error:
        log.warning("cannot write %s (%s), so this key ends with this broker", _file(), error.strerror)
        return identity
    return load()


def rotate() -> None:
    home.write(_file(), vars(dataclasses.replace(load_or_create(), token=_new_token())))


def _new_token() -> str:
    return f"client.{secrets.token_hex(32)}"


def _create() -> Identity:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "raydbg")])
    today = datetime.datetime.now(datetime.timezone.utc)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(today - datetime.timedelta(days=1))
        .not_valid_after(today + datetime.timedelta(days=36500))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("raydbg")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Identity(certificate.public_bytes(pem).decode(), private.decode(), _new_token())
