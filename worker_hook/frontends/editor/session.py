"""An editor's session: which pauses it holds, and how it shows their stops. `requests.py` answers the editor."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Callable, Protocol

from ....common import limits
from ....common.errors import RaydbgError
from ....protocol import dap
from ....protocol import messages as m
from ....protocol.dap import Json
from ....protocol.mux import Stream
from ...core.inspection import capture
from ...core.pausing.pause import Pause
from ...core.pausing.roles import PauseHost
from ...core.pausing.session_stream import SessionStream
from ...integrations import describe
from ...integrations.ray import stepping
from ...runtime import guard
from ...runtime.threads import JobThread
from . import overview, pydevd_adapter
from .editor_breakpoints import EditorBreakpoints, Say
from .printed import Printed
from .stopped import Stopped


class Process(PauseHost[Pause], Protocol):
    """What an editor needs of the process that it is attached to."""

    pause_listeners: list[Callable[[Pause], None]]  # They are offered each stop that nobody holds.

    def pauses(self) -> list[Pause]: ...
    def add(self, pause: Pause) -> Pause: ...
    def run_in_background(self, work: Callable[[], None]) -> None: ...


class BreakpointsByEditor(Protocol):
    """Keeps the breakpoints of all the editors that reach this process."""

    def join(self, editor: str, console: Say) -> EditorBreakpoints: ...
    def leave(self, editor_breakpoints: EditorBreakpoints, console: Say) -> None: ...
    def settle(self) -> None:
        """Without the lock: put what has changed into effect."""


class EditorSession(SessionStream):
    """Its methods run under the lock, except for the work items that it gives to paused threads."""

    def __init__(
        self, process: Process, editors: BreakpointsByEditor, pause: Pause, stream: Stream, request: m.Attach
    ) -> None:
        super().__init__(process.reactor, stream, request)
        self.who += dap.EDITOR
        self._process, self._editors = process, editors
        self._pauses: dict[int, Pause] = {}  # By the editor's thread id.
        self._stops: dict[Pause, Stopped] = {}
        self._jumping: set[Pause] = set()
        self._settings: Json = {}  # The editor's configuration.
        self._configured = False
        self._evaluating = 0
        self._takes_all = request.whole_process
        self._editor_breakpoints = editors.join(request.editor or describe.new_id(), self._say)
        self._printed = Printed(process.reactor, partial(self._send, droppable=True), self._may_print)
        process.pause_listeners.append(self._consider)
        self._adopt(pause)
        for other in process.pauses():
            if other.session is None and (other.stop is not None or other.is_awaited):
                self._consider(other)
        stream.send(m.Attached(pause.entry))

    def on_stop(self, pause: Pause) -> None:
        if self._configured and pause.stop is not None:
            pause.post(partial(self._present, pause))

    def on_resume(self, pause: Pause) -> None:
        self._stops.pop(pause, None)
        if pause.is_stepping:
            capture.start(pause.ident, capture.Route(self._printed.writer(), also_to_log=True))

    def on_end(self, pause: Pause, why: str) -> None:
        self._drop_pause(pause, m.Ended("finished", why))

    def give_up(self, pause: Pause, fault: m.Fault) -> None:
        self._drop_pause(pause, fault)

    def on_leave(self, *, lost: bool) -> None:
        self._process.pause_listeners.remove(self._consider)
        self._editors.leave(self._editor_breakpoints, self._say)
        for pause in list(self._pauses.values()):
            self._release(pause, lost)

    def _consider(self, pause: Pause) -> None:
        if self._takes_all or self._editor_breakpoints.has_stopped(pause):
            self._adopt(pause)

    def _adopt(self, pause: Pause) -> None:
        self._pauses[overview.thread_id(pause.ident)] = pause
        self._editor_breakpoints.shown.add(pause)
        pause.take(self)
        pause.obey_no_breakpoints()  # A breakpoint from an earlier prompt would not show among the editor's.
        if self._configured:
            self._send(dap.event("thread", reason="started", threadId=overview.thread_id(pause.ident)))
            self.on_stop(pause)

    def _adopt_running(self, thread: JobThread) -> Pause:
        pause = next((other for other in self._process.pauses() if other.ident == thread.ident), None)
        if pause is None:
            template = next(iter(self._pauses.values())).entry
            entry = dataclasses.replace(
                template, id=describe.new_id(), thread=thread.name, labels=dict(template.labels)
            )
            pause = self._process.add(Pause(self._process, entry, thread))
        elif pause.session is not None:
            raise RaydbgError(f"{pause.session.who} is attached to this thread")
        self._adopt(pause)
        return pause

    def _drop_pause(self, pause: Pause, farewell: m.Ended | m.Fault) -> None:
        self._printed.flush()
        self._release(pause, True)
        self._send(dap.event("thread", reason="exited", threadId=overview.thread_id(pause.ident)))
        if not self._pauses:
            self.leave(farewell)

    def _release(self, pause: Pause, lost: bool) -> None:
        self._pauses = {key: other for key, other in self._pauses.items() if other is not pause}
        if (stopped := self._stops.pop(pause, None)) is not None and pause.stop is not None:
            pause.post(stopped.close)  # Before the next editor shows the same frames to pydevd.
        if pause.stop is None:
            capture.stop(pause.ident)
        pause.let_go(self, lost=lost)

    def _may_print(self) -> bool:
        if self.left:
            return False
        return bool(self._evaluating) or any(
            pause.stop is None and pause.is_stepping for pause in self._pauses.values()
        )

    def _say(self, text: str) -> None:
        self._send(dap.output(text), droppable=True, after_output=True)

    def _send(self, message: Json, *, droppable: bool = False, after_output: bool = False) -> None:
        with self._reactor:
            if after_output:
                self._printed.flush()
            if not (droppable and self.stream.backlog > limits.WINDOW_BYTES):
                self.stream.send(m.Dap(message))

    def _present(self, pause: Pause) -> None:
        """Tell the editor of the stop that the calling thread is at. Without the lock."""
        assert pause.stop is not None
        if pause.session is not self:
            return
        stepping.cancel()  # An F11 that has not come to a remote call must not stop a later one.
        with self._reactor:
            earlier = self._stops.pop(pause, None)
            has_jumped = pause in self._jumping
            self._jumping.discard(pause)
        if earlier is not None:
            earlier.close()
        try:
            pydevd_adapter.load()
        except RaydbgError as error:
            with self._reactor:
                self.leave(m.Ended("detached", str(error)))
            return
        with guard.Contained("cannot show the stop to an editor") as block:
            stopped = Stopped(pause.stop, self._settings)
            pause.before_leaving_stop(stopped.close)
            events = stopped.events(overview.thread_id(pause.ident), has_jumped=has_jumped)
        with self._reactor:
            if block.fault is not None:
                self.leave(m.Ended("detached", f"raydbg failed inside the job ({block.fault}); the task stays paused"))
                return
            if pause.session is self:
                self._stops[pause] = stopped
                for event in events:
                    self._send(event, after_output=True)
                return
        stopped.close()
