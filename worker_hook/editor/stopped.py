"""One stop, as an editor sees it: its frames, their sources, and its exception."""

from __future__ import annotations

import os
import traceback
import zlib

from ...protocol import dap
from ...protocol.dap import Json
from .. import frames, source
from ..pause import Stop
from ..reprs import describe_error
from . import pydevd_adapter

_REASONS = {"hook": "breakpoint", "breakpoint": "breakpoint", "failure": "exception", "interrupt": "pause"}
_LONGEST_CHAIN = 10


class Stopped:
    """Make it on the stopped thread."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop
        self.sources: dict[int, str] = {}
        rows = [(frame, line, "") for frame, line in reversed(stop.stack)]
        error = stop.value if stop.cause == "failure" else None
        for _ in range(_LONGEST_CHAIN):
            if error is None or (error := frames.cause_of(error)) is None:
                break
            entries = frames.trimmed(frames.traceback_entries(error.__traceback__))
            rows += [(frame, line, f"[{type(error).__name__}] ") for frame, line in reversed(entries)]
        self.shown = pydevd_adapter.Shown(list(dict.fromkeys(frame for frame, _, _ in rows)))
        ids = dict(zip(dict.fromkeys(frame for frame, _, _ in rows), self.shown.frame_ids))
        self.references = set(ids.values())  # The frame and variable ids that belong to this stop.
        self.frames: list[Json] = []
        for frame, line, prefix in rows:
            file, (lines, warning) = frame.f_code.co_filename, source.of_frame(frame)
            reference = zlib.crc32(os.fsencode(file)) % 0x7FFFFFFF + 1
            self.sources[reference] = "".join(lines)
            described = {"name": os.path.basename(file), "path": file, "sourceReference": reference}
            if not file.startswith("<"):
                described["path"] = os.path.abspath(file)
            described.update({"origin": warning} if warning else {"digest": dap.digest(lines)})
            row = {"id": ids[frame], "name": prefix + frame.f_code.co_name, "line": line, "column": 1}
            hint = "normal" if frames.is_users(frame) else "subtle"
            self.frames.append({**row, "source": described, "presentationHint": hint})

    def event(self, thread_id: int) -> Json:
        stop = self.stop
        text = {"text": describe_error(stop.value)} if stop.cause == "failure" else {}
        reason = _REASONS.get(stop.cause, "step")
        return dap.event("stopped", reason=reason, threadId=thread_id, allThreadsStopped=False, **text)

    def exception(self) -> Json:
        error = self.stop.value
        if self.stop.cause != "failure":
            raise ValueError("this stop is not at an exception")
        name, _, message = describe_error(error).partition(": ")
        trace = "".join(traceback.format_exception(type(error), error, error.__traceback__, limit=-50))[-100_000:]
        details = {"typeName": name, "message": message, "stackTrace": trace}
        return {"exceptionId": name, "description": message, "breakMode": "unhandled", "details": details}

    def note_references(self, body: Json) -> None:
        for each in (body, *body.get("scopes", ()), *body.get("variables", ())):
            if each.get("variablesReference"):
                self.references.add(each["variablesReference"])
