"""One stop, as an editor sees it: its frames, their sources, and its exception."""

from __future__ import annotations

import traceback
from functools import partial
from typing import Callable

from ....common import limits
from ....common.errors import RaydbgError
from ....protocol import dap
from ....protocol.dap import Json
from ...core.inspection import capture, evaluate, frames, looking, time_limit
from ...core.inspection.reprs import describe_error
from ...core.pausing.pause import Pause
from ...core.tracing.stop import Cause, Stop
from . import overview, pydevd_adapter
from .breakpoint_kinds import EditorBreakpoint

_LONGEST_CHAIN = 10


class Stopped:
    """One stop. Its methods run the job's code, so call them only on the stopped thread, without the lock."""

    def __init__(self, stop: Stop, settings: Json) -> None:
        """`settings` is the editor's configuration."""
        self.stop = stop
        rows = [(frame, line, "") for frame, line in reversed(stop.stack)]
        error = stop.failure
        for _ in range(_LONGEST_CHAIN):
            if error is None or (error := frames.cause_of(error)) is None:
                break
            entries = frames.trimmed(frames.traceback_entries(error.__traceback__))
            rows += [(frame, line, f"[{type(error).__name__}] ") for frame, line in reversed(entries)]
        self._shown = pydevd_adapter.Shown(list(dict.fromkeys(frame for frame, _, _ in rows)), settings)
        ids = dict(zip(dict.fromkeys(frame for frame, _, _ in rows), self._shown.frame_ids))
        self._by_id = {number: frame for frame, number in ids.items()}
        self.references = set(ids.values())  # The frame and variable ids that belong to this stop.
        self.stack = overview.Stack([(ids[frame], frame, line, prefix) for frame, line, prefix in rows])
        self.top_frame = ids[stop.frame]
        self._top_locals: int | None = None

    def events(self, thread_id: int, *, has_jumped: bool) -> list[Json]:
        """The events that tell the editor of this stop."""
        stop = self.stop
        breakpoints = [hit.listener for hit in stop.breakpoints if isinstance(hit.listener, EditorBreakpoint)]
        if breakpoints:
            reason = breakpoints[0].reason
        elif stop.cause is Cause.INTERRUPT:
            reason = "pause"
        else:
            reason = "goto" if has_jumped else stop.reason
        body = {"reason": reason, "threadId": thread_id, "allThreadsStopped": False}
        if ids := [hit.id for hit in breakpoints if hit.id is not None]:
            body["hitBreakpointIds"] = ids
        outputs = [dap.output(stop.header)] if stop.header else []
        if stop.failure is not None or stop.cause is Cause.RAISED:
            body["text"] = describe_error(self._error())
        if stop.failure is not None:
            outputs.append(dap.event("output", category="stderr", output=self._traceback()))
        return [*outputs, dap.event("stopped", **body)]

    def exception(self) -> Json:
        name, _, message = describe_error(self._error()).partition(": ")
        details = {"typeName": name, "message": message, "stackTrace": self._traceback()}
        mode = "unhandled" if self.stop.failure else "always"
        return {"exceptionId": name, "description": message, "breakMode": mode, "details": details}

    def ask_pydevd(self, pause: Pause, request: Json, write: Callable[[str], None]) -> Json:
        """pydevd's response to the request. `write` takes what the request prints."""
        arguments = request["arguments"]
        if arguments.get("context") == "hover":
            self._refuse_change(arguments)
        outer = capture.start(pause.ident, capture.Route(write, lambda: ""))
        try:
            replies = pause.expressions.run(partial(self._shown.answer, request), str(arguments.get("expression", "")))
            reply = next((message for message in replies if message["type"] == "response"), None)
            body = (reply or {}).get("body") or {}
            if body.get("scopes") and arguments["frameId"] == self.top_frame:
                self._top_locals = body["scopes"][0]["variablesReference"]
            elif "variables" in body and arguments["variablesReference"] == self._top_locals:
                extra = {f"(return) {name}": value for name, value in self.stop.results.items()}
                extra.update({f"${name}": value for name, value in self.stop.values.items()})
                body["variables"][:0] = pause.expressions.run(partial(self._shown.rows_for, extra))
        finally:
            capture.stop(pause.ident, outer)
        self._note_references(body)
        return reply or dap.failure(request, "debugpy gave no answer")

    def close(self) -> None:
        """Have pydevd let go of the frames, and of the values that it has worked out."""
        self._shown.close()
        self._by_id.clear()

    def _error(self) -> BaseException:
        if self.stop.error is None:
            raise RaydbgError("this stop is not at an exception")
        return self.stop.error

    def _traceback(self) -> str:
        error = self._error()
        try:
            lines = time_limit.run(lambda: traceback.format_exception(type(error), error, error.__traceback__, -50))
        except time_limit.TooSlow:
            lines = [f"{type(error).__name__}\n"]
        return "".join(lines)[-limits.OUTPUT_CHARS :]

    def _refuse_change(self, arguments: Json) -> None:
        """Refuse a hover that might change an object, since the user has only moved the mouse."""
        frame = self._by_id[arguments["frameId"]]
        try:
            time_limit.run(lambda: looking.follow(arguments["expression"], evaluate.Scope(frame)))
        except (looking.WouldChange, AttributeError):
            raise RaydbgError("not evaluated, since that may change the object; add it to Watch") from None
        except (ValueError, KeyError, SyntaxError):  # pydevd gives the answer, or words the error.
            pass

    def _note_references(self, body: Json) -> None:
        for part in (body, *body.get("scopes", ()), *body.get("variables", ())):
            if part.get("variablesReference"):
                self.references.add(part["variablesReference"])
