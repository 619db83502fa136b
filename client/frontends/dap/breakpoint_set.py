"""All the breakpoints and exception filters of one editor, in the form in which jobs take them.

An editor tells each of its sessions of every change. The sessions that this process serves share one set.
"""

from __future__ import annotations

import threading
import time
import warnings
import zlib

from ....common import outline
from ....common.text import clip
from ....protocol import dap
from ....protocol.dap import Json
from .paths import Paths, lines_of


class BreakpointSet:
    def __init__(self, editor: str, configuration: Json) -> None:
        self.editor = editor  # The editor's id.
        self.version = 0  # Goes up with each change.
        self._paths = Paths(configuration)
        self._my_code = configuration.get("justMyCode") is not False
        self._requests: dict[str, Json] = {}
        self._lock = threading.Lock()

    @property
    def requests(self) -> dict[str, Json]:
        """The latest request on each subject."""
        return dict(self._requests)

    @property
    def has_breakpoints(self) -> bool:
        """Whether anything is set. The "uncaught" filter does not count, since editors have it on by default."""
        requests = self.requests.values()
        return any(request["arguments"]["breakpoints"] or dap.RAISED in dap.filters_of(request) for request in requests)

    @property
    def summary(self) -> str:
        words = []
        for arguments in (request["arguments"] for request in self.requests.values()):
            file = arguments.get("source", {}).get("name")
            words += [
                f"{file}:{requested['line']}" if file else requested["name"] for requested in arguments["breakpoints"]
            ]
            words += [f"{name} exceptions" for name in arguments.get("filters", ())]
        return clip(", ".join(words), 200) or "no line so far"

    def describe_project(self) -> list[str]:
        marked = [request["arguments"] for request in self.requests.values() if request["arguments"]["breakpoints"]]
        return self._paths.describe_project(
            [arguments["source"]["path"] for arguments in marked if "source" in arguments]
        )

    def update(self, request: Json, *, is_repeat: bool) -> tuple[Json, list[Json]]:
        """Gives the request as jobs take it, and what can be said of each breakpoint from here.

        With `is_repeat`, a new session is being told what the others know, which must not start hit counts again.
        """
        arguments, statuses = self._for_jobs(request["command"], request["arguments"])
        made = dap.request(0, request["command"], **arguments, justMyCode=self._my_code)
        with self._lock:
            subject = dap.subject_of(made)
            known = self._requests.get(subject)
            is_same = known and known["arguments"] == {
                **made["arguments"],
                dap.VERSION: known["arguments"][dap.VERSION],
            }
            if not (is_repeat and is_same):
                # By the clock, since with --stdio each session has a process and a set of its own.
                self.version = made["arguments"][dap.VERSION] = max(time.time_ns() // 1000, self.version + 1)
                self._requests[subject] = made
            return {**self._requests[subject], "seq": request["seq"]}, statuses

    def _for_jobs(self, command: str, arguments: Json) -> tuple[Json, list[Json]]:
        asked = [dict(requested) for requested in arguments.get("breakpoints") or ()]
        if command == dap.SET_FILTERS:
            return {"breakpoints": [], "filters": [str(name) for name in arguments.get("filters") or ()]}, []
        if command == dap.SET_FUNCTIONS:
            for requested in asked:
                requested["id"] = _id_of(requested["name"])
            wrong = "Give a function's name, such as forward or model.Block.forward."
            names = [requested["name"].strip().removesuffix("()").split(".") for requested in asked]
            troubles = [None if all(map(str.isidentifier, name)) else wrong for name in names]
            return {"breakpoints": asked}, list(map(dap.breakpoint_status, asked, troubles))
        source = self._paths.to_job(arguments["source"], with_marks=bool(asked))
        for requested in asked:
            requested["id"] = _id_of(f"{source['path']}:{int(requested['line'])}:{requested.get('column')}")
        troubles = [None] * len(asked) if arguments["source"].get("sourceReference") else _move(source["path"], asked)
        return {"source": source, "breakpoints": asked}, list(map(dap.breakpoint_status, asked, troubles))


def _move(path: str, breakpoints: list[Json]) -> list[str | None]:
    """Move each breakpoint to the next line that has code. Returns, for each, None or why that cannot be done."""
    if (lines := lines_of(path) if breakpoints else []) is None:
        return ["This file does not exist, or cannot be read as Python."] * len(breakpoints)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = outline.of_text("".join(lines))
    troubles: list[str | None] = []
    for requested in breakpoints:
        statement = found and found.at_or_after(requested["line"])
        requested["line"] = statement.line if statement else requested["line"]
        # Where this Python cannot read the file, the job's may.
        troubles.append("No code is on this line, or after it." if found and not statement else None)
    return troubles


def _id_of(place: str) -> int:
    """A breakpoint's id, which is the same in every session."""
    return zlib.crc32(place.encode("utf-8", "replace")) % 0x7FFFFFFF + 1
