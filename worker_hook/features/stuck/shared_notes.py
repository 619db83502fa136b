"""How the ranks of a hung job agree, with no broker: through keys in the store that torch has given them.

Whether anything has happened shows in a value that has changed, so the nodes' clocks need not agree.
"""

from __future__ import annotations

import os
import socket
from typing import Any

from ...integrations import describe
from ...runtime import descriptors, threads


class SharedNotes:
    """The notes that the ranks share. Without a `store`, only one node's ranks can agree, and only on who is first."""

    def __init__(self, store: Any) -> None:
        self.store = store
        self._seen: dict[str, str] = {}
        self._claims: list[socket.socket] = []

    def read(self, key: str) -> str:
        is_there = self._is_usable() and self.store.check([key])
        self._seen[key] = self.store.get(key).decode() if is_there and self._is_usable() else ""
        return self._seen[key]

    def has_changed(self, key: str) -> bool:
        """Whether the note has changed since it was last read."""
        return self._seen.get(key, "") != self.read(key)

    def write(self, key: str, text: str) -> None:
        if self._is_usable():
            self.store.set(key, text)

    def append(self, key: str, text: str) -> None:
        if self._is_usable():
            self.store.append(key, text)

    def claim(self, key: str, label: str) -> bool:
        """True in the one rank that is first to change the note."""
        if not self._is_usable():
            return self._claim_on_this_node(key)
        wanted = f"{label} {os.urandom(8).hex()}"
        if self.store.compare_set(key, self._seen.get(key, ""), wanted).decode() != wanted:
            return False
        self._seen[key] = wanted
        return True

    def _claim_on_this_node(self, key: str) -> bool:
        """Bind a socket to the key, which only one process can. It never listens, and goes with this object."""
        try:
            claim = descriptors.new_socket(socket.AF_UNIX)
            claim.bind(f"\0{key}-{os.getuid()}-{describe.process('').job}".encode()[:100])
        except OSError:
            return False
        self._claims.append(claim)
        return True

    def _is_usable(self) -> bool:
        return self.store is not None and not threads.is_exiting()
