"""The Debug Adapter Protocol: its framing, and the messages that both the gateway and a job build."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from ..common import limits
from ..common.errors import ProtocolError
from .codec import check_nesting, load_object

Json = dict[str, Any]
LARGEST_REQUEST = limits.MIB
EDITOR = " (editor)"  # Ends an entry's `holder` if an editor is attached.
EDITOR_LABEL = "raydbg.editor"  # On a pause that an editor's breakpoint has caused: that editor's id.
STEP_LABEL = "raydbg.step"  # On the far end of a step into another process. It starts with the editor's id, if any.
SET_REQUESTS = SET_LINES, SET_FUNCTIONS, SET_FILTERS = (
    "setBreakpoints",
    "setFunctionBreakpoints",
    "setExceptionBreakpoints",
)
MOVES = ("continue", "next", "stepIn", "stepOut")
RAISED, UNCAUGHT = "raised", "uncaught"  # The filters.
# Arguments that the gateway adds.
VERSION = "raydbgVersion"  # Of a `set...` request. Of two on one subject, the higher counts.
OPENS_CHILDREN = "raydbgOpensChildren"  # Of `attach`.
_LONGEST_HEADER = 256


def frame(message: Json) -> bytes:
    body = json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


class Reader:
    """Splits a byte stream into DAP messages.

    It is strict about headers, so that a web page cannot slip a message in behind an HTTP request.
    """

    def __init__(self, largest: int = LARGEST_REQUEST) -> None:
        self._largest = largest
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Json]:
        self._buffer += data
        while (end := self._buffer.find(b"\r\n\r\n", 0, _LONGEST_HEADER)) >= 0:
            lines = [
                line for line in self._buffer[:end].lower().split(b"\r\n") if not line.startswith(b"content-type:")
            ]
            found = re.fullmatch(rb"content-length: *([0-9]{1,12}) *", lines[0]) if len(lines) == 1 else None
            if found is None:
                raise ProtocolError("a DAP message must start with Content-Length")
            if (size := int(found[1])) > self._largest:
                raise ProtocolError(f"a DAP message is over the limit of {self._largest} bytes")
            if len(self._buffer) < end + 4 + size:
                return
            body = bytes(self._buffer[end + 4 : end + 4 + size])
            del self._buffer[: end + 4 + size]
            yield check_nesting(load_object(body))
        if len(self._buffer) >= _LONGEST_HEADER:
            raise ProtocolError("a DAP message must start with Content-Length")


def request(seq: int, command: str, /, **arguments: Any) -> Json:
    return {"type": "request", "seq": seq, "command": command, "arguments": arguments}


def event(name: str, /, **body: Any) -> Json:
    return {"type": "event", "event": name, "body": body}


def output(text: str) -> Json:
    return event("output", category="console", output=f"{text}\n")


def response(to: Json, **body: Any) -> Json:
    return {"type": "response", "request_seq": to["seq"], "command": to["command"], "success": True, "body": body}


def failure(to: Json, text: str) -> Json:
    return {**response(to), "success": False, "message": text}


def digest(lines: list[str]) -> str:
    """A hash that is equal for two copies of a source file, whatever their encodings and line ends."""
    return hashlib.sha256("".join(lines).rstrip().encode("utf-8", "replace")).hexdigest()


def subject_of(request: Json) -> str:
    """What a `set...` request is about. The request replaces the last one on the same subject."""
    if request["command"] != SET_LINES:
        return str(request["command"])
    source = request["arguments"]["source"]
    suffix = " in the job" if "remote" in source else ""
    return f"{source['path']}{suffix}"


def filters_of(request: Json) -> list[str]:
    return list(request["arguments"].get("filters") or ())


def breakpoint_status(breakpoint: Json, why_not: str | None) -> Json:
    """What the response to a `set...` request says of one of its breakpoints."""
    known: Json = {key: breakpoint[key] for key in ("id", "line") if key in breakpoint}
    return {**known, "verified": True} if why_not is None else {**known, "verified": False, "message": why_not}
