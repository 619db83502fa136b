"""The editor at the other end of one connection."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Callable

from ...protocol import dap
from ...protocol.dap import Json
from ...protocol.errors import ProtocolError
from ...protocol.text import plain


class Editor:
    def __init__(self, read: Callable[[], bytes], write: Callable[[bytes], object]) -> None:
        self.gone = threading.Event()
        self._read, self._write = read, write
        self._seq = itertools.count(1)
        self._writing = threading.Lock()

    def requests(self) -> Iterator[Json]:
        reader = dap.Reader()
        while data := self._read():
            for message in reader.feed(data):
                if message.get("type") == "request":
                    message["arguments"] = message.get("arguments") or {}
                    kinds = (type(message.get(name)) for name in ("seq", "command", "arguments"))
                    if tuple(kinds) != (int, str, dict):
                        raise ProtocolError("a DAP request needs a seq, a command and an object of arguments")
                    yield message

    def send(self, message: Json) -> None:
        """From any thread. The messages of several sources get one numbering here."""
        with self._writing, contextlib.suppress(OSError):
            self._write(dap.frame({**message, "seq": next(self._seq)}))

    def say(self, text: str) -> None:
        self.send(dap.output(plain(f"raydbg: {text}")))
