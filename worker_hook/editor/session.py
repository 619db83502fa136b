"""An editor's session: one pause, or every pause of this process, each as a thread."""

from __future__ import annotations

import dataclasses
import os
import zlib
from functools import partial
from typing import Callable, Protocol

from ...protocol import dap, limits
from ...protocol import messages as m
from ...protocol.codec import Message
from ...protocol.dap import Json
from ...protocol.errors import RaydbgError
from ...protocol.mux import Stream
from ...transport.reactor import Reactor
from ..inspection import evaluate, frames
from ..inspection.reprs import describe_error
from ..pausing.pause import Pause
from ..pausing.session_stream import SessionStream
from ..support import guard
from ..tracing.motion import Go, Motion
from . import gutter, pydevd_adapter
from .stopped import Stopped

_MOVES = {"continue": Go.CONTINUE, "next": Go.NEXT, "stepIn": Go.STEP, "stepOut": Go.OUT}


def _thread_id(pause: Pause) -> int:
    """From the pause's id, so that it is the same after a lost link."""
    return zlib.crc32(pause.entry.id.encode()) % 0x7FFFFFFF + 1


class Process(Protocol):
    """What an editor needs of the process that it is attached to."""

    reactor: Reactor
    takers: list[Callable[[Pause], None]]  # The first of them gets each stop that nobody holds.

    def pauses(self) -> list[Pause]: ...
    def run_aside(self, work: Callable[[], None]) -> None: ...


class EditorSession(SessionStream):
    """Runs under the lock, except for the errands that it gives to paused threads."""

    def __init__(self, process: Process, pause: Pause, stream: Stream, request: m.Attach) -> None:
        super().__init__(process.reactor, stream, request)
        self.who += dap.EDITOR
        self._process = process
        self._pauses: dict[int, Pause] = {}  # By the editor's thread id.
        self._stops: dict[Pause, Stopped] = {}
        self._gutter = gutter.Gutter(lambda text: self._send(dap.output(text), droppable=True))
        self._configured = False
        self._my_code = True
        if request.whole_process:
            process.takers.append(self._adopt)
        for each in process.pauses() if request.whole_process else [pause]:
            if each is pause or (each.session is None and (each.stop is not None or each.is_awaited)):
                self._adopt(each)
        stream.send(m.Attached(pause.entry))

    def _adopt(self, pause: Pause) -> None:
        self._pauses[_thread_id(pause)] = pause
        pause.take(self)
        pause.heed_nobody()  # A breakpoint from an earlier prompt would have no dot in the gutter.
        pause.heed(self._gutter)
        if self._configured:
            self._send(dap.event("thread", reason="started", threadId=_thread_id(pause)))
            self.on_stop(pause)

    def on_stop(self, pause: Pause) -> None:
        if self._configured and pause.stop is not None:
            pause.post(partial(self._present, pause))

    def on_resume(self, pause: Pause) -> None:
        self._stops.pop(pause, None)

    def on_end(self, pause: Pause, why: str) -> None:
        self._part_with(pause, m.Ended("finished", why))

    def give_up(self, pause: Pause, fault: m.Fault) -> None:
        self._part_with(pause, fault)

    def on_leave(self, *, lost: bool) -> None:
        if self._adopt in self._process.takers:
            self._process.takers.remove(self._adopt)
        self._gutter.clear()
        for pause in list(self._pauses.values()):
            self._release(pause, lost)

    def _part_with(self, pause: Pause, farewell: m.Ended | m.Fault) -> None:
        self._release(pause, True)
        self._send(dap.event("thread", reason="exited", threadId=_thread_id(pause)))
        if not self._pauses:
            self.leave(farewell)

    def _release(self, pause: Pause, lost: bool) -> None:
        self._pauses = {key: each for key, each in self._pauses.items() if each is not pause}
        if (stopped := self._stops.pop(pause, None)) is not None and pause.stop is not None:
            pause.post(stopped.close)  # Before the next editor shows the same frames to pydevd.
        pause.heed_nobody()
        pause.let_go(self, lost=lost)

    def _send(self, message: Json, *, droppable: bool = False) -> None:
        with self._reactor:
            if not (droppable and self.stream.backlog > limits.WINDOW_BYTES):
                self.stream.send(m.Dap(message))

    def on_message(self, message: Message) -> None:
        if isinstance(message, m.Dap) and {"seq", "command"} <= message.body.keys():
            request = message.body
            try:
                body = self._answer(request, request.get("arguments") or {})
            except (KeyError, TypeError, ValueError, AttributeError, RaydbgError) as error:
                text = str(error) if isinstance(error, RaydbgError) else f"bad request ({describe_error(error)})"
                self._send(dap.failure(request, text))
            else:
                if body is not None:
                    self._send(dap.response(request, **body))

    def _answer(self, request: Json, arguments: Json) -> Json | None:
        """The response's body, or None if the response is sent some other way."""
        command = request["command"]
        if command == "attach":
            self._my_code = arguments.get("justMyCode") is not False
            self._attach(request)
        elif command == "configurationDone":
            self._configured = True
            for pause in self._pauses.values():
                self.on_stop(pause)
            return {}
        elif command == "setBreakpoints":
            self._set_breakpoints(request, arguments)
        elif command == "threads":
            return {"threads": [{"id": key, "name": _name(each)} for key, each in self._pauses.items()]}
        elif command == "stackTrace":
            stopped = self._stops.get(self._pauses[arguments["threadId"]])
            rows, start = stopped.frames if stopped else [], arguments.get("startFrame") or 0
            return {"stackFrames": rows[start:][: arguments.get("levels") or None], "totalFrames": len(rows)}
        elif command == "source":
            reference = arguments.get("sourceReference") or arguments["source"]["sourceReference"]
            texts = (each.sources[reference] for each in self._stops.values() if each.sources.get(reference))
            return {"content": next(texts, "# The job has no source for this code.\n"), "mimeType": "text/x-python"}
        elif command == "exceptionInfo":
            pause = self._pauses[arguments["threadId"]]
            exception = self._stops[pause].exception
            pause.post(partial(self._respond, request, lambda: [dap.response(request, **exception())]))
        elif command in pydevd_adapter.REQUESTS:
            self._inspect(request, arguments)
        elif command in _MOVES:
            return self._move(self._pauses[arguments["threadId"]], _MOVES[command])
        elif command == "pause":
            pause = self._pauses[arguments["threadId"]]
            pause.interrupt() if pause.stop is None else pause.interrupt_expression()
            return {}
        elif command == "disconnect":
            self._disconnect(request, stay=bool(arguments.get("suspendDebuggee") or arguments.get("restart")))
        else:
            raise RaydbgError(f"raydbg does not support {command}")
        return None

    def _attach(self, request: Json) -> None:
        def load() -> None:
            try:
                pydevd_adapter.load()
            except RaydbgError as error:
                with self._reactor:
                    self._send(dap.failure(request, str(error)))
                    self.leave(m.Ended("detached", str(error)))
            else:
                self._send(dap.response(request, cwd=os.getcwd()))

        if stopped := next((each for each in self._pauses.values() if each.stop is not None), None):
            stopped.post(load)
        else:
            self._send(dap.response(request, cwd=os.getcwd()))

    def _set_breakpoints(self, request: Json, arguments: Json) -> None:
        wanted, breakpoints = arguments["source"], arguments.get("breakpoints") or []
        self._gutter.set(wanted, breakpoints)
        for pause in self._pauses.values():
            if pause.stop is None and breakpoints:
                pause.retrace()
        stacks = [each.stop.stack for each in self._pauses.values() if each.stop is not None]
        running = {frames.file_of(frame) for stack in stacks for frame, _ in stack}

        def verify() -> list[Json]:
            return [dap.response(request, breakpoints=gutter.verify(wanted, breakpoints, running))]

        self._process.run_aside(partial(self._respond, request, verify))

    def _move(self, pause: Pause, go: Go) -> Json:
        if pause not in self._stops:
            raise RaydbgError("this thread is not stopped")
        frame = self._stops.pop(pause).stop.frame
        motion = Motion(go, None if go is Go.STEP else frame, lines_only=True)
        pause.post(lambda: dataclasses.replace(motion, my_code=self._my_code and frames.is_users(frame)))
        return {"allThreadsContinued": False} if go is Go.CONTINUE else {}

    def _disconnect(self, request: Json, *, stay: bool) -> None:
        stopped = [each for each in self._pauses.values() if each.stop is not None and not stay]
        self._send(dap.response(request))
        self.leave(m.Ended("detached"))
        for pause in stopped:
            pause.interrupt_expression()
            pause.post(lambda: Motion(Go.CONTINUE))

    def _inspect(self, request: Json, arguments: Json) -> None:
        reference = arguments.get("frameId") or arguments.get("variablesReference")
        owners = [pause for pause, each in self._stops.items() if not reference or reference in each.references]
        if not owners:
            raise RaydbgError("that frame is not stopped now")
        stopped = self._stops[owners[0]]
        if not reference:
            request = {**request, "arguments": {**arguments, "frameId": stopped.frames[0]["id"]}}
        owners[0].post(partial(self._respond, request, partial(stopped.ask_pydevd, owners[0], request)))

    # These run without the lock, and not on the link thread.

    def _present(self, pause: Pause) -> None:
        """Tell the editor of the stop that the calling thread is at."""
        assert pause.stop is not None
        if pause.session is not self:
            return
        with self._reactor:
            earlier = self._stops.pop(pause, None)
        if earlier is not None:
            earlier.close()
        try:
            pydevd_adapter.load()
        except RaydbgError as error:
            with self._reactor:
                self.leave(m.Ended("detached", str(error)))
            return
        with guard.Contained("cannot show the stop to an editor") as block:
            stopped = Stopped(pause.stop)
            pause.before_leaving_stop(stopped.close)
            event = stopped.event(_thread_id(pause))
        if block.fault is not None:
            with self._reactor:
                self.leave(m.Ended("detached", f"raydbg failed inside the job ({block.fault}); the task stays paused"))
            return
        with self._reactor:
            if pause.session is self:
                self._stops[pause] = stopped
                if pause.stop.header:
                    self._send(dap.output(pause.stop.header))
                self._send(event)
                return
        stopped.close()

    def _respond(self, request: Json, work: Callable[[], list[Json]]) -> None:
        try:
            for message in work():
                self._send(message)
        except BaseException as error:
            if evaluate.must_propagate(error):
                raise
            self._send(dap.failure(request, str(error) if isinstance(error, RaydbgError) else describe_error(error)))


def _name(pause: Pause) -> str:
    return f"{pause.entry.name} ({pause.entry.thread})"
