"""Turns a command's stdio into a socket.

Bytes travel as lines of base64 behind a marker. Banners are then easy to skip, and nothing is lost to
srun, which passes on whole lines only, or to a terminal that rewrites line ends.

srun does not encrypt them. So a far end inside a Slurm step puts a public key in its first line, the near end answers
with its own, and all later lines are encrypted.
"""

from __future__ import annotations

import binascii
import contextlib
import re
import select
import socket
import subprocess
import threading
from collections import deque
from typing import IO, TYPE_CHECKING, Callable

from ....common.errors import Unreachable
from ....common.text import one_line
from ....protocol.version import PROTOCOL_VERSION, describe_mismatch

if TYPE_CHECKING:
    from ....protocol.cipher import Cipher, KeyPair

MARKER = b"raydbg%d " % PROTOCOL_VERSION
_FIRST_LINE = re.compile(rb"raydbg([0-9]{1,9}) (key \S+)?\s*$")  # Of any version.
_KEY = b"key "
_PIECE = 48 * 1024


def bridge(
    source: IO[bytes],
    sink: IO[bytes],
    on_marker: Callable[[], None] | None = None,
    *,
    on_other_version: Callable[[int], None],
    offers_key: bool = False,
) -> socket.socket:
    """A socket over the two streams. The near end passes `on_marker`. The socket closes after `on_other_version`."""
    ours, theirs = socket.socketpair()
    keys = [_new_keys()] if offers_key else []
    ciphers: list[Cipher] = []
    may_send = threading.Event()
    if on_marker is None and not offers_key:
        may_send.set()

    def inward() -> None:
        with contextlib.suppress(OSError, ValueError):
            while line := source.readline(4 * _PIECE):
                _, marked, encoded = line.partition(MARKER)
                if not marked and (first_line := _FIRST_LINE.search(line)):
                    on_other_version(int(first_line[1]))
                    break
                if encoded.startswith(_KEY) and not ciphers:
                    keys[:] = keys or [_new_keys()]
                    ciphers.append(keys[0].cipher_with(encoded.removeprefix(_KEY).decode().strip()))
                elif encoded.strip():
                    theirs.sendall(ciphers[0].decrypt(encoded) if ciphers else binascii.a2b_base64(encoded))
                if marked and (ciphers or not offers_key):
                    may_send.set()
                if marked and on_marker is not None:
                    on_marker()
        with contextlib.suppress(OSError):
            theirs.shutdown(socket.SHUT_RDWR)
        may_send.set()

    def write(text: bytes, before: bytes = b"") -> None:
        sink.write(before + MARKER + text + b"\n")
        sink.flush()

    def outward() -> None:
        with contextlib.suppress(OSError, ValueError), theirs, sink:
            may_send.wait()
            if keys and not offers_key:
                write(_KEY + keys[0].public.encode())
            while (ciphers or not keys) and (data := theirs.recv(_PIECE)):
                write(ciphers[0].encrypt(data) if ciphers else binascii.b2a_base64(data, newline=False))

    # The first line goes before anything is read: a side that refuses the other's version exits at once.
    with contextlib.suppress(OSError):
        write(_KEY + keys[0].public.encode() if offers_key else b"", before=b"\n")
    for direction in (inward, outward):
        threading.Thread(target=direction, name="raydbg-stdio", daemon=True).start()
    return ours


def _new_keys() -> KeyPair:
    from ....protocol.cipher import KeyPair

    return KeyPair()


class Command:
    """A command whose far end runs `raydbg pipe`."""

    def __init__(self, argv: list[str], environment: dict[str, str] | None = None) -> None:
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
        except OSError as error:
            raise Unreachable(
                f"cannot run {argv[0]} ({error.strerror}); install it, or check the route", "pipe"
            ) from None
        assert self._process.stdin and self._process.stdout
        self._stderr_lines: deque[str] = deque(maxlen=20)
        self._answered = threading.Event()
        self._stderr = threading.Thread(target=self._read_stderr, name="raydbg-stdio", daemon=True)
        self._stderr.start()
        self.other_version: int | None = None  # The far end's version of the protocol, if it is not ours.
        self.sock = bridge(
            self._process.stdout, self._process.stdin, self._answered.set, on_other_version=self._note_other_version
        )

    def answers(self, timeout: float) -> bool:
        """Whether the far end has started. The wait may include a password or MFA prompt."""
        try:
            for _ in range(int(timeout / 0.05)):
                if self._answered.wait(0.05):
                    return True
                if self.other_version is not None:
                    break
                if self._process.poll() is not None:
                    self._stderr.join(1)
                    select.select([self.sock], [], [], 1)  # It becomes readable once all its output has been read.
                    break
        except BaseException:
            self.stop()
            raise
        return self._answered.is_set()

    @property
    def status(self) -> int | None:
        return self._process.poll()

    @property
    def last_words(self) -> str:
        return self._stderr_lines[-1] if self._stderr_lines else "it said nothing"

    @property
    def last_lines(self) -> str:
        """The last few lines of stderr, for a command that adds a line after the one that names the cause."""
        return "; ".join(list(self._stderr_lines)[-4:]) or self.last_words

    def stop(self) -> None:
        self.sock.close()
        try:
            self._process.wait(0.02 if self._answered.is_set() else 0)
        except subprocess.TimeoutExpired:
            self._process.terminate()
            threading.Thread(target=self._process.wait, daemon=True).start()

    def _note_other_version(self, version: int) -> None:
        self.other_version = version
        self._stderr_lines.append(describe_mismatch("the far end", version))

    def _read_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stream:
            while line := stream.readline(4096):
                if text := one_line(line.decode("utf-8", "replace")).strip():
                    self._stderr_lines.append(text[:300])
