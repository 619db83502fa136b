"""Carries one editor session to a job and back, and sets it up again after a lost link."""

from __future__ import annotations

import math
import threading

from ...protocol import dap
from ...protocol import messages as m
from ...protocol.dap import Json
from ...protocol.entry import Entry
from ...protocol.text import plain
from ..api import Client
from ..tether import Tether
from .editor import Editor
from .paths import Paths

_OURS = -1  # The seq of a request that the editor did not send, and whose response it must not see.
_MOST_PENDING = 1000


class Relay:
    def __init__(self, client: Client, editor: Editor, entry: Entry, attach: Json, *, whole_process: bool) -> None:
        """Raises RaydbgError if the pause is gone or held."""
        self.over = threading.Event()
        self._client, self._editor = client, editor
        self._paths = Paths(attach["arguments"])
        self._pending: dict[int, Json] = {}
        self._setup: dict[str, Json] = {}  # The requests that a new stream must hear again, in order.
        steal = attach["arguments"].get("steal") is True
        self._tether = Tether(client, entry.id, m.Attach(mode="editor", whole_process=whole_process, steal=steal))
        self._tether.patience = math.inf
        self._stream, _ = self._tether.open()

    def forward(self, request: Json) -> None:
        command, arguments = request["command"], request["arguments"]
        key = command
        if command == "setBreakpoints":
            source = self._paths.to_job(arguments["source"])
            request, key = {**request, "arguments": {**arguments, "source": source}}, source["path"]
        with self._client.reactor:
            if command in ("attach", "setBreakpoints", "configurationDone"):
                self._setup[key] = {**request, "seq": _OURS}
            refused = self._stream.closed or len(self._pending) >= _MOST_PENDING
            if not refused:
                self._pending[request["seq"]] = request
                self._stream.send(m.Dap(request))
        if refused and request["seq"] != _OURS:
            self._fail(request, "the job cannot be reached just now, so this was not run")

    def run(self) -> None:
        """Pass on what the job sends, until the session is over."""
        try:
            while not self._editor.gone.is_set():
                with self._client.reactor:
                    self._client.wait(lambda: self._stream.readable, 0.5)
                    message = self._stream.receive()
                    closed = message is None and self._stream.closed
                if isinstance(message, m.Dap):
                    self._deliver(message.body)
                elif isinstance(message, m.Ended):
                    if message.text:
                        self._editor.say(message.text)
                    return
                elif closed and not self._mend():
                    return
        finally:
            self.close()
            self._fail_pending("the session is over")
            self.over.set()

    def close(self) -> None:
        """With no `disconnect` before it, the task stays paused."""
        with self._client.reactor:
            self._stream.close()

    def _deliver(self, message: Json) -> None:
        body = message.get("body") or {}
        if message.get("type") == "response":
            if self._pending.pop(message.get("request_seq", _OURS), None) is None or message["request_seq"] == _OURS:
                return
            for frame in body.get("stackFrames", ()):
                frame["source"] = self._paths.to_editor(frame["source"])
            if message["command"] == "attach" and message["success"]:
                self._paths.remote_cwd = body.pop("cwd", "/")
                self._editor.send(dap.event("initialized"))
        elif message.get("event") == "output":
            body["output"] = plain(str(body.get("output", "")))
        elif message.get("event") not in ("stopped", "thread"):
            return  # A job may not make the editor run commands, as with runInTerminal.
        self._editor.send(message)

    def _fail(self, request: Json, why: str) -> None:
        self._editor.send(dap.response(request) if request["command"] == "disconnect" else dap.failure(request, why))

    def _fail_pending(self, why: str) -> None:
        with self._client.reactor:
            pending, self._pending = self._pending, {}
        for seq, request in pending.items():
            if seq != _OURS:
                self._fail(request, why)

    def _mend(self) -> bool:
        fault = self._stream.fault or m.Fault(m.GONE, "the session was closed")
        self._fail_pending(f"{fault.text}, so it is unknown whether this ran")
        if fault.code == m.LINK_LOST:
            self._editor.say(f"{fault.text}; reconnecting...")
        outcome = None if Tether.can_mend(fault) else fault
        while outcome is None and not self._editor.gone.is_set():
            mended = self._tether.mend(fault)
            if isinstance(mended, tuple):
                with self._client.reactor:
                    self._stream = mended[0]
                    for request in self._setup.values():
                        self._stream.send(m.Dap(request))
                self._editor.say("reconnected")
                return True
            outcome = mended
        if outcome is not None:
            self._editor.say(outcome.text)
        return False
