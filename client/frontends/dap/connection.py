"""One editor connection: a parent session, or the session of a pause.

The pause is known only at `attach`, or later. Until there is one, the gateway answers for it.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import TYPE_CHECKING, Callable

from ....common.errors import ProtocolError, RaydbgError
from ....protocol import dap, operations
from ....protocol import messages as m
from ....protocol.dap import Json
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...api import Client
from ...core.armed import setting
from ...core.brokers.view import View
from .breakpoint_set import BreakpointSet
from .breakpoint_sync import BreakpointSync
from .capabilities import CAPABILITIES
from .children import CHILD, PARENT, Children, label, parent_of
from .editor import Editor
from .relay import OURS, Relay

if TYPE_CHECKING:
    from .snapshot import SnapshotDebugger

_EMPTY: dict[str, Json] = {"loadedSources": {"sources": []}, "cancel": {}}
_WITH_NO_JOB: dict[str, Json] = {"threads": {"threads": []}, "modules": {"modules": []}, "disconnect": {}}


class Connection:
    def __init__(self, client: Client, editor: Editor) -> None:
        self._client, self._editor = client, editor
        self._opens_children = self._is_initialized = self._is_configured = False
        self._unanswered: Json | None = None  # The `attach` request.
        self._breakpoint_set: BreakpointSet | None = None
        self._breakpoint_sync: BreakpointSync | None = None  # This session's, or its parent's.
        self._relay: Relay | None = None
        self._children: Children | None = None
        self._snapshot: SnapshotDebugger | None = None
        self._lock = threading.RLock()  # So that a new relay misses no request.

    def run(self) -> None:
        try:
            for request in self._editor.requests():
                try:
                    if request["command"] in dap.MOVES and self._breakpoint_sync is not None:
                        self._breakpoint_sync.wait()  # The thread may be about to start a child, or a Ray task.
                    with self._lock:
                        self._handle(request)
                except (KeyError, TypeError, ValueError, AttributeError, RaydbgError) as error:
                    self._editor.send(
                        dap.failure(request, str(error) if isinstance(error, RaydbgError) else "bad request")
                    )
        except ProtocolError as error:
            print(f"raydbg: closed an editor's connection: {error}", file=sys.stderr)
        finally:
            self._editor.gone.set()
            if self._relay is not None:
                self._relay.close()
            if self._snapshot is not None:
                self._snapshot.close()

    def _handle(self, request: Json) -> None:
        command, arguments = request["command"], request["arguments"]
        relay = None if self._relay is None or self._relay.over.is_set() else self._relay
        if command == "disconnect" and self._children is not None:
            self._children.disconnect(request)
        self._is_configured |= command == "configurationDone"
        if command == "terminate":  # Stop never kills a worker.
            self._editor.send(dap.response(request))
            self._editor.send(dap.event("terminated"))
        elif command in _EMPTY:
            self._editor.send(dap.response(request, **_EMPTY[command]))
        elif self._snapshot is not None:
            self._snapshot.handle(request)
        elif command == "initialize":
            self._opens_children = bool(arguments.get("supportsStartDebuggingRequest"))
            # Without this, nvim-dap restarts a session by ending it, which would let its task run on.
            restarts = arguments.get("clientID", arguments.get("clientId")) == "neovim"
            self._editor.send(dap.response(request, **CAPABILITIES, supportsRestartRequest=restarts))
        elif command == "attach" and self._breakpoint_set is None and arguments.get("snapshot") is not None:
            from .snapshot import SnapshotDebugger

            self._snapshot = SnapshotDebugger(self._client, self._editor, request)
        elif command == "attach" and self._breakpoint_set is None:
            self._begin(request)
        elif command == "restart":
            raise RaydbgError("a cluster job cannot restart in place; the task stays as it is")
        elif command in ("attach", "launch"):
            raise RaydbgError('raydbg attaches once for each session; use "request": "attach"')
        elif command in dap.SET_REQUESTS:
            self._set(request, relay)
        elif relay is not None:
            relay.forward(request)
        elif command == "configurationDone":
            attach, self._unanswered = self._unanswered, None
            self._once_armed(lambda: [dap.response(asked) for asked in filter(None, (request, attach))])
        elif command in _WITH_NO_JOB:
            self._editor.send(dap.response(request, **_WITH_NO_JOB[command]))
            if command == "disconnect":
                self._editor.gone.set()
        else:
            raise RaydbgError("no task is stopped in this session; choose one in the call stack")

    def _set(self, request: Json, relay: Relay | None) -> None:
        if self._breakpoint_set is None:
            raise RaydbgError("set breakpoints after `attach`")
        for_jobs, statuses = self._breakpoint_set.update(request, is_repeat=not self._is_configured)
        if relay is None:
            breakpoint_sync = self._breakpoint_sync
            self._once_armed(
                lambda: [
                    dap.response(request, breakpoints=breakpoint_sync.bound(statuses) if breakpoint_sync else statuses)
                ]
            )
        else:
            relay.forward(for_jobs, statuses)
            self._once_armed(list)

    def _once_armed(self, messages: Callable[[], list[Json]]) -> None:
        def send() -> None:
            for message in messages():
                self._editor.send(message)

        if self._breakpoint_sync is None:
            send()
        else:
            self._breakpoint_sync.then(send)

    def _begin(self, attach: Json) -> None:
        configuration = attach["arguments"]
        selector = Selector(configuration.get("task") or None)
        parent = parent_of(configuration)
        editor_id = str(configuration.get(PARENT) or setting.new_id())
        self._breakpoint_set = BreakpointSet(editor_id, configuration) if parent is None else parent.breakpoint_set
        self._breakpoint_sync = None if parent is None else parent.breakpoint_sync
        self._unanswered = attach
        threading.Thread(target=self._attach, args=(attach, selector, self._breakpoint_set), daemon=True).start()

    def _attach(self, attach: Json, selector: Selector, breakpoint_set: BreakpointSet) -> None:
        editor = self._editor
        try:
            if child := attach["arguments"].get(CHILD):
                self._serve(self._client.only(selector.text), attach, breakpoint_set, whole_process=child == "process")
            else:
                with View(self._client, Selector(None), running=True, follow=True) as view:
                    self._lead(view, attach, selector, breakpoint_set)
        except RaydbgError as error:
            with self._lock:
                unanswered, self._unanswered = self._unanswered, None
            if unanswered is None:
                editor.say(str(error))
            else:
                editor.send(dap.failure(attach, str(error)))
        finally:
            editor.send(dap.event("terminated"))

    def _lead(self, view: View, attach: Json, selector: Selector, breakpoint_set: BreakpointSet) -> None:
        """Serve the session that the user has started, as opposed to a child session."""
        configuration, editor = attach["arguments"], self._editor
        view.refresh()
        if not view.connected:
            editor.say(f"waiting for a broker: {self._client.unreachable()}")
        if any(entry.holder for entry in view.entries()):  # Perhaps by this very laptop, before it slept.
            with contextlib.suppress(RaydbgError):
                self._client.call(operations.PROBE, None, "all", running=True, deadline=5)
        with contextlib.closing(
            BreakpointSync(self._client, editor, breakpoint_set, selector, view.keep_fresh())
        ) as breakpoint_sync:
            children = Children(editor, view, configuration, breakpoint_set, breakpoint_sync)
            self._breakpoint_sync, self._children = breakpoint_sync, children
            if self._opens_children and not configuration.get("task"):
                self._say_initialized()
                editor.say("paused tasks appear in the call stack, now and later.")
                children.run()
                editor.gone.wait()
                return
            steal = configuration.get("steal") is True

            def is_over() -> bool:
                return not (breakpoint_set.has_breakpoints and breakpoint_sync.has_running_job)

            entry = self._await_pause(view, children, steal=steal, give_up=bool)
            if entry is not None and self._opens_children:
                children.expect(entry)
                threading.Thread(target=children.run, daemon=True).start()
            while entry is not None and self._serve(entry, attach, breakpoint_set, whole_process=False) == "finished":
                if self._opens_children:
                    while not (is_over() or editor.gone.wait(0.2)):
                        pass
                    break
                entry = self._await_pause(view, children, steal=False, give_up=is_over)
            if children.opened:  # Ending this session would end those too.
                editor.gone.wait()

    def _await_pause(self, view: View, children: Children, *, steal: bool, give_up: Callable[[], bool]) -> Entry | None:
        while not (self._editor.gone.is_set() or give_up()):
            version = view.version
            stopped = children.wanted([entry for entry in view.entries() if entry.stopped])
            free = [entry for entry in stopped if entry.holder is None or steal]
            if free or (stopped and children.is_narrowed and self._relay is None):  # The refusal says who holds it.
                return (free or stopped)[0]
            if not self._is_initialized:
                self._editor.say("waiting for a task to pause...")
                self._say_initialized()
            view.changed(version, 0.5)
        return None

    def _say_initialized(self) -> None:
        """Send `initialized` once, after which the editor sends its breakpoints."""
        if not self._is_initialized:
            self._is_initialized = True
            self._editor.send(dap.event("initialized"))

    def _serve(self, entry: Entry, attach: Json, breakpoint_set: BreakpointSet, *, whole_process: bool) -> str:
        """Relay one pause's session, and return the reason why it ended."""
        configuration = {**attach["arguments"], dap.OPENS_CHILDREN: self._opens_children}
        request = m.Attach(mode="editor", whole_process=whole_process, editor=breakpoint_set.editor)
        request.steal = configuration.get("steal") is True
        relay = Relay(self._client, self._editor, entry, request, configuration, self._say_initialized)
        if self._breakpoint_sync is not None:
            self._breakpoint_sync.add_job_of(entry)
        self._editor.send(dap.event("process", name=label(entry), isLocalProcess=False, startMethod="attach"))
        with self._lock:
            self._relay = relay
            unanswered, self._unanswered = self._unanswered, None
            relay.forward({**attach, "arguments": configuration, "seq": attach["seq"] if unanswered else OURS})
            for set_request in breakpoint_set.requests.values():
                relay.forward({**set_request, "seq": OURS})
            if self._is_configured:
                relay.forward(dap.request(OURS, "configurationDone"))
        if (parent := parent_of(configuration)) is not None:
            parent.adopt(relay)
        return relay.run()
