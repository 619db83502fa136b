"""One editor's breakpoints and exception filters in this process.

They come as the editor's own `set...` requests, in two ways: in an armed item, from the broker, and on each session
that the editor has open here. Every request has a version, so whichever copy comes first counts, and only once.
"""

from __future__ import annotations

import weakref
from typing import Callable, NamedTuple

from ....protocol import dap
from ....protocol.dap import Json
from ...core.armed.host import ArmedHost
from ...core.pausing.pause import Pause
from ...core.tracing.step_plan import StepKind, StepPlan
from . import breakpoint_kinds
from .breakpoint_kinds import EditorBreakpoint, FunctionName
from .files import EditorsFile

Say = Callable[[str], None]


class _Part(NamedTuple):
    request: Json
    breakpoints: list[EditorBreakpoint]


class EditorBreakpoints:
    def __init__(self, editor: str, host: ArmedHost, say_without_session: Say) -> None:
        self.editor = editor
        self.consoles: list[Say] = []  # One for each session that is open here.
        self.shown: weakref.WeakSet[Pause] = weakref.WeakSet()  # The pauses that those sessions have held.
        self.is_dismissed = False  # The user has disconnected from this process.
        self._host, self._say_without_session = host, say_without_session
        self._parts: dict[str, _Part] = {}

    @property
    def job(self) -> str:
        return self._host.job

    @property
    def requests(self) -> list[Json]:
        return [part.request for part in list(self._parts.values())]

    @property
    def breakpoints(self) -> list[EditorBreakpoint]:
        if self.is_dismissed:
            return []
        return [editor_breakpoint for part in list(self._parts.values()) for editor_breakpoint in part.breakpoints]

    @property
    def wants_uncaught(self) -> bool:
        part = self._parts.get(dap.SET_FILTERS)
        return part is not None and not self.is_dismissed and dap.UNCAUGHT in dap.filters_of(part.request)

    def take(self, request: Json) -> None:
        """Apply a `set...` request, under the lock. Counts of hits start again with each new version."""
        key = dap.subject_of(request)
        version = request["arguments"].get(dap.VERSION)
        known = self._parts.get(key)
        if known is None or version is None or version > known.request["arguments"].get(dap.VERSION, 0):
            self._parts[key] = _Part(request, self._breakpoints_for(request))

    def statuses(self, request: Json) -> list[Json]:
        """The status of each breakpoint in the request. This reads source, so do not call it on the link thread."""
        arguments = request["arguments"]
        asked = arguments.get("breakpoints") or []
        if request["command"] == dap.SET_FUNCTIONS:
            missing = "This process has no such function in your code, so far."
            my_code = arguments.get("justMyCode") is not False
            found = [FunctionName(function, my_code=my_code).exists() for function in asked]
            return [dap.breakpoint_status(wanted, None if exists else missing) for wanted, exists in zip(asked, found)]
        places = EditorsFile(arguments["source"]).locate([wanted["line"] for wanted in asked]) if asked else []
        return [
            dap.breakpoint_status(wanted, place)
            if isinstance(place, str)
            else dap.breakpoint_status({**wanted, "line": place}, None)
            for wanted, place in zip(asked, places)
        ]

    def say(self, text: str) -> None:
        next(iter(self.consoles), self._say_without_session)(text)

    def has_stopped(self, pause: Pause) -> bool:
        return pause.stop is not None and pause.entry.labels.get(dap.EDITOR_LABEL) == self.editor

    def resume_unseen(self) -> None:
        """Resume the threads that the editor has stopped and never opened, as it goes away. Call it under the lock."""
        for pause in filter(self.has_stopped, self._host.pauses()):
            if pause not in self.shown and pause.session is None and not pause.listeners:
                pause.post(lambda: StepPlan(StepKind.CONTINUE))

    def _breakpoints_for(self, request: Json) -> list[EditorBreakpoint]:
        arguments = request["arguments"]
        asked = arguments.get("breakpoints") or []
        my_code = arguments.get("justMyCode") is not False
        if request["command"] == dap.SET_LINES:
            file = EditorsFile(arguments["source"])
            return [breakpoint_kinds.on_line(self, wanted, file) for wanted in asked]
        if request["command"] == dap.SET_FUNCTIONS:
            return [breakpoint_kinds.on_function(self, wanted, my_code=my_code) for wanted in asked]
        return [breakpoint_kinds.on_raise(self, my_code=my_code)] if dap.RAISED in dap.filters_of(request) else []
