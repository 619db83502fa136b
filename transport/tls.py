"""TLS in memory, beside a plain socket.

OpenSSL is never given the descriptor. It would use write(), which raises SIGPIPE, and which succeeds on any file
that has taken the number of a socket that the job has closed.
"""

from __future__ import annotations

import selectors
import socket
import ssl
from collections.abc import Iterator

_RECORD_BYTES = 16384  # The most that one TLS record holds.


class Tls:
    def __init__(self, sock: socket.socket, context: ssl.SSLContext, host: str) -> None:
        self.sock = sock
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        # As bytes, since a str would load the IDNA codec into the job.
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host.encode())

    def handshake(self) -> Iterator[tuple[socket.socket, int]]:
        """Do the handshake, yielding the non-blocking socket and each event to wait for. Raises OSError."""
        done = False
        while not done:
            try:
                self._session.do_handshake()
                done = True
            except ssl.SSLWantReadError:
                pass
            unsent = self._outgoing.read()
            while unsent:
                try:
                    unsent = unsent[self.sock.send(unsent) :]
                except BlockingIOError:
                    yield self.sock, selectors.EVENT_WRITE
            if not done:
                yield self.sock, selectors.EVENT_READ
                data = self.sock.recv(_RECORD_BYTES)
                if data:
                    self._incoming.write(data)
                else:
                    self._incoming.write_eof()

    def peers_certificate(self) -> bytes:
        return self._session.getpeercert(binary_form=True) or b""

    def encrypt(self, data: bytes) -> bytes:
        """The bytes to send for `data`, with whatever TLS itself has to send."""
        if data:
            self._session.write(data)
        return self._outgoing.read()

    def decrypt(self, data: memoryview) -> bytes:
        """Decrypt the whole records. The start of the next record is kept for the next call."""
        self._incoming.write(data)
        pieces = []
        try:
            while self._incoming.pending and (piece := self._session.read(_RECORD_BYTES)):
                pieces.append(piece)
        except (ssl.SSLWantReadError, ssl.SSLZeroReturnError):  # After a zero return, the socket is closed too.
            pass
        return b"".join(pieces)
