"""One editor connection: a parent session, or the session of a pause.

The pause is known only at `attach`, so the gateway answers `initialize` itself.
"""

from __future__ import annotations

import contextlib
import sys
import threading

from ...protocol import dap
from ...protocol.dap import Json
from ...protocol.errors import ProtocolError, RaydbgError
from ...protocol.ls_entry import Entry
from ...protocol.selectors import Selector
from ..api import Client
from ..brokers.view import View
from .children import CHILD, Children, adopt, label
from .editor import Editor
from .relay import Relay

CAPABILITIES = {
    "supportsConfigurationDoneRequest": True,
    "supportsConditionalBreakpoints": True,
    "supportsHitConditionalBreakpoints": True,
    "supportsLogPoints": True,
    "supportsEvaluateForHovers": True,
    "supportsSetVariable": True,
    "supportsSetExpression": True,
    "supportsCompletionsRequest": True,
    "supportsExceptionInfoRequest": True,
    "supportsDelayedStackTraceLoading": True,
    "supportsValueFormattingOptions": True,
    "supportsClipboardContext": True,
    "supportsSingleThreadExecutionRequests": True,
    "supportSuspendDebuggee": True,
    "exceptionBreakpointFilters": [],
}
_EMPTY: dict[str, Json] = {
    "setExceptionBreakpoints": {},
    "setFunctionBreakpoints": {"breakpoints": []},
    "loadedSources": {"sources": []},
    "cancel": {},
}


class Connection:
    def __init__(self, client: Client, editor: Editor) -> None:
        self._client, self._editor = client, editor
        self._opens_children = self._attaching = False
        self._relay: Relay | None = None
        self._children: Children | None = None

    def run(self) -> None:
        try:
            for request in self._editor.requests():
                try:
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

    def _handle(self, request: Json) -> None:
        command, arguments = request["command"], request["arguments"]
        if command == "disconnect" and self._children is not None:
            self._children.disconnect(request)
        if command == "terminate":  # Stop never kills a worker.
            self._editor.send(dap.response(request))
            self._editor.send(dap.event("terminated"))
        elif command == "initialize":
            self._opens_children = bool(arguments.get("supportsStartDebuggingRequest"))
            self._editor.send(dap.response(request, **CAPABILITIES))
        elif command in _EMPTY:
            self._editor.send(dap.response(request, **_EMPTY[command]))
        elif command == "attach" and not self._attaching:
            selector = Selector(arguments.get("task") or None)
            self._attaching = True
            threading.Thread(target=self._attach, args=(request, selector), daemon=True).start()
        elif command in ("attach", "launch", "restart"):
            raise RaydbgError('raydbg attaches once for each session; use "request": "attach"')
        elif self._relay is not None and not self._relay.over.is_set():
            self._relay.forward(request)
        elif command == "setBreakpoints":
            unbound = [{"verified": False, "line": each["line"]} for each in arguments.get("breakpoints") or ()]
            self._editor.send(dap.response(request, breakpoints=unbound))
        elif command in ("threads", "configurationDone", "disconnect"):
            self._editor.send(dap.response(request, **({"threads": []} if command == "threads" else {})))
            if command == "disconnect":
                self._editor.gone.set()
        else:
            raise RaydbgError("no task is stopped in this session; choose one in the call stack")

    def _attach(self, request: Json, selector: Selector) -> None:
        configuration, editor = request["arguments"], self._editor
        child = configuration.get(CHILD)
        answered = False
        try:
            if child:
                named = self._client.only(selector.text)
                self._relay = Relay(self._client, editor, named, request, whole_process=child == "process")
                answered = True
                self._serve(named, request)
                return
            with View(self._client, Selector(None), running=True, follow=True) as view:
                view.refresh()
                if not view.connected:
                    editor.say(f"waiting for a broker: {self._client.unreachable()}")
                if any(entry.holder for entry in view.entries()):  # Perhaps by this very laptop, before it slept.
                    with contextlib.suppress(RaydbgError):
                        self._client.call("probe", "all", running=True, deadline=5)
                children = self._children = Children(editor, view.keep_fresh(), configuration)
                if self._opens_children and not configuration.get("task"):
                    answered = True
                    editor.send(dap.event("initialized"))
                    editor.send(dap.response(request))
                    editor.say("paused tasks appear in the call stack, now and later.")
                    children.run()
                    editor.gone.wait()
                elif (entry := self._await_pause(view, selector, steal=configuration.get("steal") is True)) is not None:
                    children.skip(entry)
                    self._relay = Relay(self._client, editor, entry, request, whole_process=False)
                    answered = True
                    others = threading.Thread(target=children.run, daemon=True)
                    if self._opens_children:
                        others.start()
                    self._serve(entry, request)
                    if children.opened:  # Ending this session would end those too.
                        editor.gone.wait()
        except RaydbgError as error:
            editor.say(str(error)) if answered else editor.send(dap.failure(request, str(error)))
        finally:
            editor.send(dap.event("terminated"))

    def _await_pause(self, view: View, selector: Selector, *, steal: bool) -> Entry | None:
        told = False
        while not self._editor.gone.is_set():
            version = view.version
            stopped = selector.choose(each for each in view.entries() if each.stopped)
            free = [each for each in stopped if each.holder is None or steal]
            if free or (stopped and selector.text != "all"):  # For a named one, the refusal says who holds it.
                return (free or stopped)[0]
            if not told:
                told = True
                self._editor.say("waiting for a task to pause...")
            view.changed(version, 0.5)
        return None

    def _serve(self, entry: Entry, attach: Json) -> None:
        assert self._relay is not None
        self._editor.send(dap.event("process", name=label(entry), isLocalProcess=False, startMethod="attach"))
        self._relay.forward(attach)
        adopt(attach["arguments"], self._relay)
        self._relay.run()
