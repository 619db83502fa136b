"""Carries one editor session to a job and back, and sets it up again after a lost link."""

from __future__ import annotations

import math
import threading
from typing import Callable

from ....common.errors import ErrorCode
from ....common.text import plain
from ....protocol import dap
from ....protocol import messages as m
from ....protocol.dap import Json
from ....protocol.ls_entry import Entry
from ...api import Client
from ...core.sessions.reconnect import ReconnectingStream
from .editor import Editor
from .paths import Paths

OURS = -1  # The seq of a request that the editor did not send, and whose response it must not see.
_MOST_PENDING = 1000


class Relay:
    def __init__(
        self,
        client: Client,
        editor: Editor,
        entry: Entry,
        request: m.Attach,
        configuration: Json,
        on_ready: Callable[[], None],
    ) -> None:
        """Raises RaydbgError if the pause is gone or held. `on_ready` is called once the job has taken the `attach`."""
        self.over = threading.Event()
        self._client, self._editor, self._on_ready = client, editor, on_ready
        self._paths = Paths(configuration)
        self._pending: dict[int, Json] = {}
        self._statuses: dict[int, list[Json]] = {}  # By request: what the laptop's files say of its breakpoints.
        self._setup: dict[str, Json] = {}  # The requests that a new stream must hear again, in order.
        self._stream = ReconnectingStream(
            client, entry.id, request, on_break=self._on_break, on_reconnect=self._on_reconnect
        )
        self._stream.reconnect_seconds = math.inf

    def forward(self, request: Json, statuses: list[Json] | None = None) -> None:
        command, arguments = request["command"], request["arguments"]
        if command == "gotoTargets":
            request = {**request, "arguments": {**arguments, "source": self._paths.to_job(arguments["source"])}}
        with self._client.reactor:
            if command in ("attach", *dap.SET_REQUESTS, "configurationDone"):
                self._setup[dap.subject_of(request)] = {**request, "seq": OURS}
            if statuses is not None:
                self._statuses[request["seq"]] = statuses
            refused = self._stream.current.closed or len(self._pending) >= _MOST_PENDING
            if not refused:
                self._pending[request["seq"]] = request
                self._stream.send(m.Dap(request))
        if refused and request["seq"] != OURS:
            self._fail(request, "the job cannot be reached just now, so this was not run")

    def run(self) -> str:
        """Pass on what the job sends, until the session is over. Gives the reason, if the job gave one."""
        try:
            while not self._editor.gone.is_set():
                message = self._stream.receive(0.5)
                if isinstance(message, m.Dap):
                    self._deliver(message.body)
                elif isinstance(message, m.Attached):
                    self._editor.say("reconnected")
                elif isinstance(message, (m.Ended, m.Fault)):
                    if message.text:
                        self._editor.say(message.text)
                    return message.reason if isinstance(message, m.Ended) else ""
            return ""
        finally:
            self.close()
            self._fail_pending("the session is over")
            self.over.set()

    def close(self) -> None:
        """Close the stream. With no `disconnect` before it, the task stays paused."""
        self._stream.close()

    def _deliver(self, message: Json) -> None:
        body = message.get("body") or {}
        if message.get("type") == "response":
            if message.get("command") == "attach" and message.get("success"):
                self._paths.remote_cwd = body.pop("cwd", "/")
                self._on_ready()
            if (request := self._pending.pop(message.get("request_seq", OURS), None)) is None or request["seq"] == OURS:
                return
            for frame in body.get("stackFrames", ()):
                frame["source"] = self._paths.to_editor(frame["source"])
                if frame.get("presentationHint") == "subtle":
                    frame["source"]["presentationHint"] = "deemphasize"
            if (statuses := self._statuses.pop(request["seq"], None)) is not None:
                message = dap.response(request, breakpoints=_combined(statuses, message))
        elif message.get("event") == "output":
            body["output"] = plain(str(body.get("output", "")))
        elif message.get("event") not in ("stopped", "thread"):
            return  # A job may not make the editor run commands, as with runInTerminal.
        self._editor.send(message)

    def _fail(self, request: Json, why: str) -> None:
        self._statuses.pop(request["seq"], None)
        self._editor.send(dap.response(request) if request["command"] == "disconnect" else dap.failure(request, why))

    def _fail_pending(self, why: str) -> None:
        with self._client.reactor:
            pending, self._pending = self._pending, {}
        for seq, request in pending.items():
            if seq != OURS:
                self._fail(request, why)

    def _on_break(self, fault: m.Fault) -> None:
        self._fail_pending(f"{fault.text}, so it is unknown whether this ran")
        if fault.code == ErrorCode.LINK_LOST:
            self._editor.say(f"{fault.text}; reconnecting...")

    def _on_reconnect(self, attached: m.Attached) -> None:
        for request in self._setup.values():
            self._stream.send(m.Dap(request))


def _combined(ours: list[Json], response: Json) -> list[Json]:
    """Merge the statuses: a breakpoint is verified if neither the laptop nor the job objects."""
    if not response.get("success"):
        return [dap.breakpoint_status(status, str(response.get("message"))) for status in ours]
    theirs = (response.get("body") or {}).get("breakpoints") or ()
    return [{**status, **from_job} if status["verified"] else status for status, from_job in zip(ours, theirs)]
