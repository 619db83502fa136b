"""One stop, as an editor sees it: its frames, their sources, and its exception."""

from __future__ import annotations

import os
import traceback
import zlib
from functools import partial

from ...protocol import dap, limits
from ...protocol.dap import Json
from ...protocol.errors import RaydbgError
from ..inspection import capture, evaluate, frames, looking, source, time_limit
from ..inspection.reprs import describe_error
from ..pausing.pause import Pause
from ..tracing.stop import Cause, Stop
from . import pydevd_adapter

_LONGEST_CHAIN = 10


class Stopped:
    """Its methods run the job's code, so they are for the stopped thread alone, without the lock."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop
        self.sources: dict[int, str] = {}
        rows = [(frame, line, "") for frame, line in reversed(stop.stack)]
        error = stop.failure
        for _ in range(_LONGEST_CHAIN):
            if error is None or (error := frames.cause_of(error)) is None:
                break
            entries = frames.trimmed(frames.traceback_entries(error.__traceback__))
            rows += [(frame, line, f"[{type(error).__name__}] ") for frame, line in reversed(entries)]
        self._shown = pydevd_adapter.Shown(list(dict.fromkeys(frame for frame, _, _ in rows)))
        ids = dict(zip(dict.fromkeys(frame for frame, _, _ in rows), self._shown.frame_ids))
        self._by_id = {number: frame for frame, number in ids.items()}
        self.references = set(ids.values())  # The frame and variable ids that belong to this stop.
        self.frames: list[Json] = []
        for frame, line, prefix in rows:
            file, (lines, warning) = frames.file_of(frame), source.of_frame(frame)
            reference = zlib.crc32(os.fsencode(file)) % 0x7FFFFFFF + 1
            self.sources[reference] = "".join(lines)
            described = {"name": os.path.basename(file), "path": file, "sourceReference": reference}
            if not file.startswith("<"):
                described["path"] = os.path.abspath(file)
            described.update({"origin": warning} if warning else {"digest": dap.digest(lines)})
            row = {"id": ids[frame], "name": prefix + frames.name_of(frame), "line": line, "column": 1}
            hint = "normal" if frames.is_users(frame) else "subtle"
            self.frames.append({**row, "source": described, "presentationHint": hint})

    def event(self, thread_id: int) -> Json:
        stop = self.stop
        text = {} if stop.failure is None else {"text": describe_error(stop.failure)}
        reason = "pause" if stop.cause is Cause.INTERRUPT else stop.cause.reason
        return dap.event("stopped", reason=reason, threadId=thread_id, allThreadsStopped=False, **text)

    def exception(self) -> Json:
        error = self.stop.failure
        if error is None:
            raise RaydbgError("this stop is not at an exception")
        name, _, message = describe_error(error).partition(": ")
        lines = time_limit.run(lambda: traceback.format_exception(type(error), error, error.__traceback__, limit=-50))
        trace = "".join(lines)[-100_000:]
        details = {"typeName": name, "message": message, "stackTrace": trace}
        return {"exceptionId": name, "description": message, "breakMode": "unhandled", "details": details}

    def ask_pydevd(self, pause: Pause, request: Json) -> list[Json]:
        """What to send the editor: what the request has printed, if anything, and then the response."""
        printed: list[str] = []
        room = limits.OUTPUT_CHARS

        def write(text: str) -> None:
            nonlocal room
            if room > 0:
                printed.append(text[:room] + "\n[Output is cut here.]\n" * (len(text) >= room))
                room -= len(text)

        if request["arguments"].get("context") == "hover":
            self._refuse_change(request["arguments"])
        outer = capture.start(pause.ident, capture.Route(write, lambda: ""))
        try:
            replies = pause.interruptibly(partial(self._shown.answer, request))
        finally:
            capture.stop(pause.ident, outer)
        output = [dap.event("output", category="stdout", output="".join(printed))] if printed else []
        reply = next((each for each in replies if each["type"] == "response"), None)
        self._note_references((reply or {}).get("body") or {})
        return [*output, reply or dap.failure(request, "debugpy gave no answer")]

    def close(self) -> None:
        """Have pydevd let go of the frames, and of the values that it has worked out."""
        self._shown.close()
        self._by_id.clear()

    def _refuse_change(self, arguments: Json) -> None:
        """The user has only moved the mouse."""
        frame = self._by_id[arguments["frameId"]]
        try:
            time_limit.run(lambda: looking.follow(arguments["expression"], evaluate.Scope(frame)))
        except (looking.WouldChange, AttributeError):
            raise RaydbgError("not evaluated, since that may change the object; add it to Watch") from None
        except (ValueError, KeyError, SyntaxError):  # pydevd gives the answer, or words the error.
            pass

    def _note_references(self, body: Json) -> None:
        for each in (body, *body.get("scopes", ()), *body.get("variables", ())):
            if each.get("variablesReference"):
                self.references.add(each["variablesReference"])
