"""Answers an editor's requests. The link thread takes each, and hands on what reads files or runs the job's code."""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import Callable

from ....common.errors import RaydbgError
from ....protocol import dap
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.dap import Json
from ...core.inspection import evaluate
from ...core.inspection.reprs import describe_error
from ...core.pausing.pause import Pause
from ...core.tracing.step_plan import StepKind, StepPlan
from ...core.tracing.stop import Cause
from ...cpython import code_objects
from ...integrations.ray import stepping
from ...runtime import guard, threads
from . import moves, overview, pydevd_adapter
from .files import EditorsFile
from .session import EditorSession
from .stopped import Stopped

_RUNS = "this thread is running; pause it to see its variables"


class AnsweringSession(EditorSession):
    """Each `_on_...` method gives the response's body, or None if the response is sent some other way."""

    _running_sources: dict[int, str] | None = None  # Of the running threads that the editor has asked about.

    def on_message(self, message: Message) -> None:
        if isinstance(message, m.Dap) and {"seq", "command"} <= message.body.keys():
            request = {**message.body, "arguments": message.body.get("arguments") or {}}
            try:
                if (handler := _HANDLERS.get(request["command"])) is None:
                    raise RaydbgError(f"raydbg does not support {request['command']}")
                body = handler(self, request, request["arguments"])
            except (KeyError, TypeError, ValueError, AttributeError, RaydbgError) as error:
                text = str(error) if isinstance(error, RaydbgError) else f"bad request ({describe_error(error)})"
                self._send(dap.failure(request, text))
            else:
                if body is not None:
                    self._send(dap.response(request, **body))

    # The session.

    def _on_attach(self, request: Json, arguments: Json) -> Json | None:
        def load() -> None:
            try:
                pydevd_adapter.load()
            except Exception as error:
                if guard.is_the_jobs(error):
                    raise
                ours = f"raydbg failed inside the job ({guard.describe_fault(error)}); the task stays paused"
                with self._reactor:
                    text = str(error) if isinstance(error, RaydbgError) else ours
                    self._send(dap.failure(request, text))
                    self.leave(m.Ended("detached", text))
            else:
                self._send(dap.response(request, cwd=os.getcwd()))

        self._settings = arguments
        if stopped := next((pause for pause in self._pauses.values() if pause.stop is not None), None):
            stopped.post(load)
            return None
        return {"cwd": os.getcwd()}

    def _on_configured(self, request: Json, arguments: Json) -> Json:
        self._configured = True
        for pause in self._pauses.values():
            self.on_stop(pause)
        return {}

    def _on_set(self, request: Json, arguments: Json) -> None:
        def answer() -> Json:
            self._editors.settle()
            if request["command"] == dap.SET_FILTERS:
                return {}
            return {"breakpoints": self._editor_breakpoints.statuses(request)}

        self._editor_breakpoints.take(request)
        self._process.run_in_background(partial(self._respond, request, answer))

    def _on_disconnect(self, request: Json, arguments: Json) -> None:
        def resume() -> StepPlan:
            self._editors.settle()
            return StepPlan(StepKind.CONTINUE)

        stays = bool(arguments.get("suspendDebuggee") or arguments.get("restart"))
        stopped = [] if stays else [pause for pause in self._pauses.values() if pause.stop is not None]
        self._editor_breakpoints.is_dismissed = not stays
        self._send(dap.response(request))
        self.leave(m.Ended("detached"))
        for pause in stopped:
            pause.expressions.interrupt()
            pause.post(resume)

    # Looking.

    def _on_threads(self, request: Json, arguments: Json) -> Json:
        names = {key: f"{pause.entry.name} ({pause.entry.thread})" for key, pause in self._pauses.items()}
        for thread, _ in threads.of_the_job():
            names.setdefault(overview.thread_id(thread.ident), thread.name)
        return {"threads": [{"id": key, "name": name} for key, name in names.items()]}

    def _on_stack(self, request: Json, arguments: Json) -> Json | None:
        def of_running() -> Json:
            stack = overview.Stack.of_running(arguments["threadId"])
            self._running_sources = {**(self._running_sources or {}), **stack.sources}
            return stack.answer(arguments)

        if (pause := self._pauses.get(arguments["threadId"])) in self._stops:
            return self._stops[pause].stack.answer(arguments)
        self._process.run_in_background(partial(self._respond, request, of_running))
        return None

    def _on_source(self, request: Json, arguments: Json) -> Json:
        reference = arguments.get("sourceReference") or arguments["source"]["sourceReference"]
        known = [*(stopped.stack.sources for stopped in self._stops.values()), self._running_sources or {}]
        texts = filter(None, (sources.get(reference) for sources in known))
        return {"content": next(texts, "# The job has no source for this code.\n"), "mimeType": "text/x-python"}

    def _on_modules(self, request: Json, arguments: Json) -> None:
        self._process.run_in_background(partial(self._respond, request, partial(overview.modules, arguments)))

    def _on_exception(self, request: Json, arguments: Json) -> None:
        pause, stopped = self._stopped_thread(arguments)
        pause.post(partial(self._respond, request, stopped.exception))

    def _on_values(self, request: Json, arguments: Json) -> Json | None:
        def ask() -> None:
            try:
                self._respond(request, partial(stopped.ask_pydevd, pause, asked, write))
            finally:
                with self._reactor:
                    self._evaluating = max(0, self._evaluating - 1)

        if request["command"] == "scopes" and overview.is_running_frame(arguments["frameId"]):
            return {"scopes": []}
        reference = arguments.get("frameId") or arguments.get("variablesReference")
        pause, stopped = self._stop_with(reference)
        asked = request if reference else {**request, "arguments": {**arguments, "frameId": stopped.top_frame}}
        self._evaluating += 1
        write = self._printed.writer()
        pause.post(ask)
        return None

    # Moving.

    def _on_move(self, request: Json, arguments: Json) -> Json:
        pause, stopped = self._stopped_thread(arguments)
        kind = moves.MOVES[request["command"]]
        frame = stopped.stop.frame
        settings = self._settings

        def start() -> StepPlan:
            self._editors.settle()
            my_code = settings.get("justMyCode") is not False
            plan = moves.plan(kind, frame, my_code=my_code, keeps_results=bool(settings.get("showReturnValue")))
            if kind is StepKind.STEP and pause.stop is not None and pause.stop.failure is None:
                self._aim_at_call(plan, pause, arguments.get("targetId"))
            return plan

        del self._stops[pause]
        self._evaluating = 0  # What still waits is dropped as the thread resumes.
        pause.post(start)
        return {"allThreadsContinued": False} if kind is StepKind.CONTINUE else {}

    def _aim_at_call(self, plan: StepPlan, pause: Pause, target: int | None) -> None:
        """Aim the step at the chosen call. Follow a remote call, if the editor can open the task that it starts."""
        assert plan.frame is not None
        follows = self._settings.get(dap.OPENS_CHILDREN) and "ray" in sys.modules
        calls = moves.calls_ahead(plan.frame) if target or follows else []
        if target:
            calls = [call for call in calls if call.offsets.start == target]
            plan.call = calls[0].offsets if calls else range(0)
        if follows and any(call.is_remote for call in calls):
            try:
                stepping.into_next_call(pause.entry, self._editor_breakpoints.editor)
            except RaydbgError as error:
                self._say(f"raydbg: {error}")

    def _on_step_targets(self, request: Json, arguments: Json) -> None:
        def targets() -> Json:
            calls = moves.calls_ahead(stopped.stop.frame) if arguments["frameId"] == stopped.top_frame else []
            return {"targets": [{"id": call.offsets.start, "label": call.label} for call in calls]}

        pause, stopped = self._stop_with(arguments["frameId"])
        pause.post(partial(self._respond, request, targets))

    def _on_goto_targets(self, request: Json, arguments: Json) -> None:
        def targets() -> Json:
            file = EditorsFile(arguments["source"])
            line = arguments["line"]
            found = {
                jobs_line for code in codes if (jobs_line := file.jobs_line(code, line)) in code_objects.lines_of(code)
            }
            return {"targets": [{"id": target, "label": f"line {line}", "line": line} for target in found]}

        codes = [stopped.stop.frame.f_code for stopped in self._stops.values()]
        self._process.run_in_background(partial(self._respond, request, targets))

    def _on_goto(self, request: Json, arguments: Json) -> None:
        def jump() -> StepPlan | None:
            stop = stopped.stop
            if stop.cause.is_mid_line and stop.cause is not Cause.ARRIVAL:  # Python allows it only before a line.
                failure, plan = "", StepPlan(StepKind.JUMP, stop.frame, line, lines_only=True)
            else:
                failure, plan = pause.jump(line), None
            self._send(dap.failure(request, failure) if failure else dap.response(request))
            if not failure:
                with self._reactor:
                    self._jumping.add(pause)
                    if plan is None:
                        self.on_stop(pause)
            return plan

        pause, stopped = self._stopped_thread(arguments)
        line = int(arguments["targetId"])
        pause.post(jump)

    def _on_pause(self, request: Json, arguments: Json) -> Json:
        if (pause := self._pauses.get(arguments["threadId"])) is None:
            if (running := overview.running_thread(arguments["threadId"])) is None:
                raise RaydbgError("this thread has ended")
            pause = self._adopt_running(running[0])
        if pause.stop is None:
            pause.interrupt()
        else:
            pause.expressions.interrupt()
        return {}

    def _stopped_thread(self, arguments: Json) -> tuple[Pause, Stopped]:
        if (pause := self._pauses.get(arguments["threadId"])) is None or pause not in self._stops:
            raise RaydbgError("this thread is not stopped")
        return pause, self._stops[pause]

    def _stop_with(self, reference: int | None) -> tuple[Pause, Stopped]:
        """The stop that has this frame or variable. With None, any stop."""
        for pause, stopped in self._stops.items():
            if not reference or reference in stopped.references:
                return pause, stopped
        raise RaydbgError(_RUNS if overview.is_running_frame(reference or 0) else "that frame is not stopped now")

    def _respond(self, request: Json, work: Callable[[], Json]) -> None:
        """Send what `work` gives: a body, or a whole response. Call it without the lock, and not on the link thread."""
        try:
            body = work()
            self._send(body if body.get("type") == "response" else dap.response(request, **body), after_output=True)
        except BaseException as error:
            if evaluate.must_propagate(error):
                raise
            text = str(error) if isinstance(error, RaydbgError) else describe_error(error)
            self._send(dap.failure(request, text), after_output=True)


_HANDLERS: dict[str, Callable[[AnsweringSession, Json, Json], Json | None]] = {
    "attach": AnsweringSession._on_attach,
    "configurationDone": AnsweringSession._on_configured,
    **dict.fromkeys(dap.SET_REQUESTS, AnsweringSession._on_set),
    "disconnect": AnsweringSession._on_disconnect,
    "threads": AnsweringSession._on_threads,
    "stackTrace": AnsweringSession._on_stack,
    "source": AnsweringSession._on_source,
    "modules": AnsweringSession._on_modules,
    "exceptionInfo": AnsweringSession._on_exception,
    **dict.fromkeys(pydevd_adapter.REQUESTS, AnsweringSession._on_values),
    **dict.fromkeys(moves.MOVES, AnsweringSession._on_move),
    "stepInTargets": AnsweringSession._on_step_targets,
    "gotoTargets": AnsweringSession._on_goto_targets,
    "goto": AnsweringSession._on_goto,
    "pause": AnsweringSession._on_pause,
}
