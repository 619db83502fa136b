"""The editor at the other end of one connection."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any, Callable

from ....common.errors import ProtocolError
from ....common.text import plain
from ....protocol import dap
from ....protocol.dap import Json

_COUNTED = {"linesStartAt1": ("line", "endLine"), "columnsStartAt1": ("column", "endColumn")}


class Editor:
    def __init__(self, read: Callable[[], bytes], write: Callable[[bytes], object]) -> None:
        self.gone = threading.Event()
        self._read, self._write = read, write
        self._seq = itertools.count(1)
        self._writing = threading.Lock()
        self._from_zero: set[str] = set()  # The keys whose numbers this editor counts from 0, and raydbg from 1.

    def requests(self) -> Iterator[Json]:
        reader = dap.Reader()
        while data := self._read():
            for message in reader.feed(data):
                if message.get("type") == "request":
                    message["arguments"] = message.get("arguments") or {}
                    kinds = (type(message.get(name)) for name in ("seq", "command", "arguments"))
                    if tuple(kinds) != (int, str, dict):
                        raise ProtocolError("a DAP request needs a seq, a command and an object of arguments")
                    if message["command"] == "initialize":
                        from_zero = [name for name in _COUNTED if message["arguments"].get(name) is False]
                        self._from_zero = {key for name in from_zero for key in _COUNTED[name]}
                    yield self._shifted(message, 1)

    def send(self, message: Json) -> None:
        """Send a message, from any thread. The messages of several sources get one numbering here."""
        with self._writing, contextlib.suppress(OSError):
            self._write(dap.frame({**self._shifted(message, -1), "seq": next(self._seq)}))

    def say(self, text: str) -> None:
        self.send(dap.output(plain(f"raydbg: {text}")))

    def _shifted(self, value: Any, by: int) -> Any:
        if not self._from_zero or not isinstance(value, (dict, list)):
            return value
        if isinstance(value, list):
            return [self._shifted(item, by) for item in value]
        return {
            key: item + by if key in self._from_zero and type(item) is int else self._shifted(item, by)
            for key, item in value.items()
        }
