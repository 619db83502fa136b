"""Encrypts what passes through a Slurm step's standard input and output, which srun sends over the network in clear.

Each side makes a key pair for the one conversation, so no secret has to reach the nodes beforehand.
"""

from __future__ import annotations

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


class KeyPair:
    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw).hex()

    def cipher_with(self, their_public: str) -> Cipher:
        """The cipher shared with the owner of this public key. Raises ValueError if it is no key."""
        shared = self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(their_public)))
        return Cipher(base64.urlsafe_b64encode(hashlib.sha256(shared).digest()))


class Cipher:
    """Encrypts data into one word of ASCII. If no key is given, it makes one."""

    def __init__(self, key: bytes | None = None) -> None:
        self.key = key or Fernet.generate_key()
        self._fernet = Fernet(self.key)

    def encrypt(self, data: bytes) -> bytes:
        return self._fernet.encrypt(data)

    def decrypt(self, word: bytes) -> bytes:
        """Decrypt a word. Raises ValueError if it was changed on the way, or was made with another key."""
        try:
            return self._fernet.decrypt(word.strip())
        except InvalidToken:
            raise ValueError("it is damaged, or was made with another key") from None
