"""Puts the links' output on their connections.

aiohttp's send would cost a task for each link that has something to say. Nothing here waits for a slow
reader: the streams' windows bound what can pile up.
"""

from __future__ import annotations

import asyncio

from websockets.frames import Frame, Opcode

from ..protocol.mux import Mux


class Writers:
    """The writers that have output, which is sent at the next `flush`, or else on the loop's next turn."""

    def __init__(self) -> None:
        self._due: list[Writer] = []
        self._turn: asyncio.Handle | None = None

    def add(self, writer: Writer) -> None:
        self._due.append(writer)
        self._turn = self._turn or asyncio.get_running_loop().call_soon(self._on_turn)

    def flush(self) -> None:
        due, self._due = self._due, []
        for writer in due:
            writer.flush()

    def _on_turn(self) -> None:
        self._turn = None
        self.flush()


class Writer:
    def __init__(self, writers: Writers, mux: Mux, transport: asyncio.Transport) -> None:
        self._mux = mux
        self._transport = transport
        mux.on_output = lambda: writers.add(self)

    @property
    def unsent(self) -> int:
        return 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()

    def flush(self) -> None:
        for batch in self._mux.drain():
            if not self._transport.is_closing():
                self._transport.write(Frame(Opcode.BINARY, batch).serialize(mask=False))

    def hang_up(self) -> None:
        self.flush()
        if not self._transport.is_closing():
            self._transport.close()
        asyncio.get_running_loop().call_later(1, self._transport.abort)  # In case the peer reads nothing more.
