"""An editor's session: one pause, or every pause of this process, each as a thread."""

from __future__ import annotations

import dataclasses
import os
import zlib
from functools import partial
from typing import Callable

from ...protocol import dap, limits
from ...protocol import messages as m
from ...protocol.codec import Message
from ...protocol.dap import Json
from ...protocol.errors import RaydbgError
from ...protocol.mux import Stream
from .. import capture, evaluate, frames
from ..holder import Holder
from ..pause import Pause
from ..reprs import describe_error
from ..tracer import Go, Motion
from . import pydevd_adapter
from .gutter import Gutter
from .stopped import Stopped

_MOVES = {"continue": Go.CONTINUE, "next": Go.NEXT, "stepIn": Go.STEP, "stepOut": Go.OUT}


def _thread_id(pause: Pause) -> int:
    """From the pause's id, so that it is the same after a lost link."""
    return zlib.crc32(pause.entry.id.encode()) % 0x7FFFFFFF + 1


class EditorSession(Holder):
    """Runs under the lock, except for the errands that it gives to paused threads."""

    def __init__(self, pause: Pause, stream: Stream, request: m.Attach) -> None:
        super().__init__(pause.agent.reactor, stream, request)
        self.who += dap.EDITOR
        self.whole_process = request.whole_process
        self._agent = pause.agent
        self._pauses: dict[int, Pause] = {}
        self._stops: dict[Pause, Stopped] = {}
        self._gutter = Gutter(lambda text: self._send(dap.output(text), droppable=True))
        self._configured = False
        self._my_code = True
        self._agent.editors.append(self)
        for each in list(self._agent.pauses.values()) if self.whole_process else [pause]:
            if each is pause or (each.holder is None and (each.stop is not None or each.awaited)):
                self.adopt(each)
        stream.send(m.Attached(pause.entry))

    def adopt(self, pause: Pause) -> None:
        self._pauses[_thread_id(pause)] = pause
        pause.take(self)
        pause.tracer.breakpoints = self._gutter
        if self._configured:
            self._send(dap.event("thread", reason="started", threadId=_thread_id(pause)))
            self.on_stop(pause)

    def on_stop(self, pause: Pause) -> None:
        if self._configured and pause.stop is not None:
            pause.post(partial(self._present, pause))

    def on_resume(self, pause: Pause) -> None:
        self._forget_stop(pause)

    def on_end(self, pause: Pause, why: str) -> None:
        self._part_with(pause, m.Ended("finished", why))

    def give_up(self, pause: Pause, fault: m.Fault) -> None:
        self._part_with(pause, fault)

    def on_leave(self, *, lost: bool) -> None:
        self._agent.editors.remove(self)
        for pause in list(self._pauses.values()):
            self._release(pause, lost)

    def _part_with(self, pause: Pause, farewell: m.Ended | m.Fault) -> None:
        self._release(pause, True)
        self._send(dap.event("thread", reason="exited", threadId=_thread_id(pause)))
        if not self._pauses:
            self.leave(farewell)

    def _release(self, pause: Pause, lost: bool) -> None:
        self._pauses = {key: each for key, each in self._pauses.items() if each is not pause}
        self._forget_stop(pause)
        pause.tracer.breakpoints = None
        if not lost and pause.stop is None:
            pause.tracer.motion = Motion(Go.CONTINUE)
        pause.let_go(self, lost=lost)

    def _forget_stop(self, pause: Pause) -> None:
        if (stopped := self._stops.pop(pause, None)) is not None:
            stopped.shown.close()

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
            return self._set_breakpoints(arguments)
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
            return self._stops[self._pauses[arguments["threadId"]]].exception()
        elif command in pydevd_adapter.REQUESTS:
            self._inspect(request, arguments)
        elif command in _MOVES:
            return self._move(self._pauses[arguments["threadId"]], _MOVES[command])
        elif command == "pause":
            pause = self._pauses[arguments["threadId"]]
            pause.interrupt() if pause.stop is None else pause.interrupter.fire()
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

    def _set_breakpoints(self, arguments: Json) -> Json:
        stacks = [each.stop.stack for each in self._pauses.values() if each.stop is not None]
        running = {frame.f_code.co_filename for stack in stacks for frame, _ in stack}
        verdicts = self._gutter.set(arguments["source"], arguments.get("breakpoints") or [], running)
        for pause in self._pauses.values():
            if pause.stop is None and self._gutter:
                pause.retrace()
        return {"breakpoints": verdicts}

    def _move(self, pause: Pause, go: Go) -> Json:
        if pause not in self._stops:
            raise RaydbgError("this thread is not stopped")
        frame = self._stops[pause].stop.frame
        motion = Motion(go, None if go is Go.STEP else frame, lines_only=True)
        self._forget_stop(pause)
        pause.post(lambda: dataclasses.replace(motion, my_code=self._my_code and frames.is_users(frame)))
        return {"allThreadsContinued": False} if go is Go.CONTINUE else {}

    def _disconnect(self, request: Json, *, stay: bool) -> None:
        stopped = [each for each in self._pauses.values() if each.stop is not None and not stay]
        self._send(dap.response(request))
        self.leave(m.Ended("detached"))
        for pause in stopped:
            pause.interrupter.fire()
            pause.post(lambda: Motion(Go.CONTINUE))

    def _inspect(self, request: Json, arguments: Json) -> None:
        reference = arguments.get("frameId") or arguments.get("variablesReference")
        owners = [pause for pause, each in self._stops.items() if not reference or reference in each.references]
        if not owners:
            raise RaydbgError("that frame is not stopped now")
        stopped = self._stops[owners[0]]
        if not reference:
            request = {**request, "arguments": {**arguments, "frameId": stopped.frames[0]["id"]}}
        owners[0].post(partial(self._answering, request, partial(self._ask_pydevd, owners[0], stopped, request)))

    # These run on a paused thread, without the lock.

    def _present(self, pause: Pause) -> None:
        assert pause.stop is not None
        with self._reactor:
            self._forget_stop(pause)
        try:
            pydevd_adapter.load()
        except RaydbgError as error:
            with self._reactor:
                self.leave(m.Ended("detached", str(error)))
            return
        stopped = Stopped(pause.stop)
        with self._reactor:
            self._stops[pause] = stopped
            if pause.holder is not self:
                self._forget_stop(pause)
                return
            if pause.stop.header:
                self._send(dap.output(pause.stop.header))
            self._send(stopped.event(_thread_id(pause)))

    def _answering(self, request: Json, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            if evaluate.must_propagate(error):
                raise
            self._send(dap.failure(request, describe_error(error)))

    def _ask_pydevd(self, pause: Pause, stopped: Stopped, request: Json) -> None:
        printed: list[str] = []
        room = limits.OUTPUT_CHARS

        def write(text: str) -> None:
            nonlocal room
            if room > 0:
                printed.append(text[:room] + "\n[Output is cut here.]\n" * (len(text) >= room))
                room -= len(text)

        outer = capture.start(pause.ident, capture.Route(write, lambda: ""))
        try:
            replies = pause.interrupter.run(partial(stopped.shown.answer, request))
        finally:
            capture.stop(pause.ident, outer)
        if printed:
            self._send(dap.event("output", category="stdout", output="".join(printed)))
        reply = next((each for each in replies if each["type"] == "response"), None)
        if reply is None:
            raise RaydbgError("debugpy gave no answer")
        stopped.note_references(reply.get("body") or {})
        self._send(reply)


def _name(pause: Pause) -> str:
    return f"{pause.entry.name} ({pause.entry.thread})"
