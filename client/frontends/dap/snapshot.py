"""An editor's session on a snapshot. The gateway answers every request itself."""

from __future__ import annotations

import io
import itertools
import math
import os
import traceback
from collections.abc import Iterable
from typing import Any, Callable, TypeVar

from ....common.errors import RaydbgError
from ....common.text import one_line
from ....protocol import dap
from ....protocol.dap import Json
from ....protocol.features.snapshots import Frame, Stack
from ...api import Client
from ...features.snapshots import about, arrays
from ...features.snapshots.containers import SavedItems
from ...features.snapshots.contents import error_line
from ...features.snapshots.stand_ins import NotSaved, brief, is_a
from ...features.snapshots.summary import Summary
from ...features.snapshots.tensors import is_dtensor
from ...features.snapshots.values import Values
from .editor import Editor

T = TypeVar("T")
Parts = Iterable[tuple[str, Any, str]]  # Each with its name, and the expression that gives it.
_MOST_PARTS, _VALUE_CHARS, _ANSWER_CHARS = 500, 300, 100_000
_MOST_IN_A_LINE = 8  # Elements. A larger array shows its statistics.
_NOT_LIVE = "this is a snapshot, which can be looked at but not run or changed"


class SnapshotDebugger:
    """Answers an editor from a snapshot. Each exception that led to the last is shown as a further thread."""

    def __init__(self, client: Client, editor: Editor, attach: Json) -> None:
        which = attach["arguments"]["snapshot"]
        if not isinstance(which, str):
            raise RaydbgError('"snapshot" takes an id or a file, in quotes; "" opens the newest failure')
        self._contents = contents = client.load_snapshot(which.strip() or None)
        self._editor, self._attach = editor, attach
        causes = [
            Stack(f"earlier: {one_line(error_line(error))[:80]}", error.frames)
            for error in contents.state.exceptions[:-1]
        ]
        self._stacks = [stack for stack in contents.state.threads + causes if stack.frames]
        self._frames = [frame for stack in self._stacks for frame in stack.frames]
        self._expandable: list[tuple[Callable[[], Parts], Values]] = []
        editor.send(dap.event("initialized"))

    def close(self) -> None:
        self._contents.close()

    def handle(self, request: Json) -> None:
        command, arguments = request["command"], request["arguments"]
        if command in dap.SET_REQUESTS:
            statuses = [dap.breakpoint_status(requested, _NOT_LIVE) for requested in arguments.get("breakpoints") or ()]
            self._editor.send(dap.response(request, breakpoints=statuses))
        elif command == "disconnect":
            self._editor.send(dap.response(request))
            self._editor.send(dap.event("terminated"))
        elif command == "configurationDone":
            self._editor.send(dap.response(request))
            self._editor.send(dap.response(self._attach))
            for line in (about.headline(self._contents), *about.notes(self._contents)):
                self._editor.say(line)
            self._say_stopped()
        elif command in _ANSWERS:
            self._editor.send(dap.response(request, **_ANSWERS[command](self, arguments)))
        else:
            self._editor.send(dap.failure(request, f"{command} is refused: {_NOT_LIVE}"))
            if command in dap.MOVES:  # An editor may take it for running already.
                self._say_stopped()

    def _say_stopped(self) -> None:
        errors = self._contents.state.exceptions
        why = {"reason": "exception", "text": error_line(errors[-1])} if errors else {"reason": "pause"}
        self._editor.send(dap.event("stopped", threadId=1, allThreadsStopped=True, **why))

    def _frame(self, arguments: Json) -> Frame:
        return _numbered(self._frames, arguments.get("frameId") or len(self._stacks[0].frames))

    def _threads(self, arguments: Json) -> Json:
        return {"threads": [{"id": number, "name": stack.name} for number, stack in enumerate(self._stacks, 1)]}

    def _stack_trace(self, arguments: Json) -> Json:
        stack = _numbered(self._stacks, arguments["threadId"])
        before = sum(len(stack.frames) for stack in self._stacks[: arguments["threadId"] - 1])
        numbered = list(enumerate(stack.frames, before + 1))[::-1]
        start = arguments.get("startFrame") or 0
        shown = [self._describe(number, frame) for number, frame in numbered[start:][: arguments.get("levels") or None]]
        return {"stackFrames": shown, "totalFrames": len(numbered)}

    def _describe(self, number: int, frame: Frame) -> Json:
        """A DAP frame. Its source is the snapshot's own, since the file on this machine may have changed overnight."""
        described: Json = {"id": number, "name": frame.function, "line": frame.line, "column": 1}
        if frame.source is not None and self._contents.source_of(frame):
            source = {"name": os.path.basename(frame.file), "path": frame.file, "sourceReference": frame.source + 1}
            described["source"] = {**source, **({"presentationHint": "deemphasize"} if frame.library else {})}
        return described

    def _source(self, arguments: Json) -> Json:
        number = (arguments.get("source") or {}).get("sourceReference") or arguments["sourceReference"]
        source = _numbered(self._contents.state.sources, number)
        if source.warning:
            self._editor.say(source.warning)
        return {"content": source.text, "mimeType": "text/x-python"}

    def _scopes(self, arguments: Json) -> Json:
        frame, contents, values = self._frame(arguments), self._contents, self._contents.values

        def scope(title: str, number: int | None) -> Json:
            names = contents.scope(number).names
            reference = self._refer(lambda: ((name, values(names[name]), name) for name in sorted(names)), values)
            return {"name": title, "variablesReference": reference, "expensive": False}

        return {"scopes": [scope("Locals", frame.variables), scope("Globals", frame.globals)]}

    def _refer(self, parts: Callable[[], Parts], values: Values) -> int:
        self._expandable.append((parts, values))
        return len(self._expandable)

    def _variables(self, arguments: Json) -> Json:
        parts, values = _numbered(self._expandable, arguments["variablesReference"])
        shown = []
        summary = Summary(values)
        try:
            for name, value, path in itertools.islice(parts(), 10 * _MOST_PARTS):
                is_large = summary.is_tensor_or_array(value) and math.prod(_shape_of(value, values)) > _MOST_IN_A_LINE
                text = summary.line_of(value) if is_large else brief(value, _VALUE_CHARS)
                shown.append(
                    {"name": name, "value": text, "evaluateName": path, **self._handle_for(value, path, values)}
                )
        except NotSaved as error:
            shown.append({"name": "...", "value": str(error), "variablesReference": 0})
        return {"variables": shown}

    def _handle_for(self, value: Any, path: str, values: Values) -> Json:
        summary = Summary(values)
        has_items = next(summary.items_of(value), None) is not None
        has_parts = has_items or summary.is_tensor_or_array(value) or values.attribute_names(value)
        reference = self._refer(lambda: _parts_of(value, path, values), values) if has_parts else 0
        return {"type": summary.type_of(value).rpartition(".")[2], "variablesReference": reference}

    def _evaluate(self, arguments: Json) -> Json:
        def answer(value: Any, values: Values) -> Json:
            is_silent = value is None and arguments.get("context") == "repl"
            text = "" if is_silent else brief(value, _ANSWER_CHARS, "exactly")
            text += "".join(f"\n({note})" for note in self._contents.take_notes())
            return {"result": text, **self._handle_for(value, arguments["expression"], values)}

        printed = io.StringIO()
        error = next(reversed(self._contents.state.exceptions), None)
        try:
            return self._contents.evaluate(self._frame(arguments), arguments["expression"], answer, printed, error)
        except NotSaved as raised:
            raise RaydbgError(f"Not saved: {raised}") from None
        except (Exception, SystemExit) as raised:
            raise RaydbgError(traceback.format_exception_only(type(raised), raised)[-1].strip()) from None
        finally:
            if printed.tell():
                self._editor.send(dap.event("output", category="stdout", output=printed.getvalue()[:_ANSWER_CHARS]))

    def _completions(self, arguments: Json) -> Json:
        typed = arguments["text"].split("\n")[(arguments.get("line") or 1) - 1][: arguments["column"] - 1]
        start, matches = self._contents.complete(self._frame(arguments), typed, [])
        return {"targets": [{"label": match, "length": len(typed) - start} for match in matches]}

    def _exception_info(self, arguments: Json) -> Json:
        if not (errors := self._contents.state.exceptions):
            raise RaydbgError("this snapshot is not of an exception")
        details = {"stackTrace": self._contents.traceback(self._stacks[0], errors[-1])}
        return {
            "exceptionId": errors[-1].name,
            "description": errors[-1].message,
            "breakMode": "unhandled",
            "details": details,
        }


_ANSWERS: dict[str, Callable[[SnapshotDebugger, Json], Json]] = {
    "threads": SnapshotDebugger._threads,
    "stackTrace": SnapshotDebugger._stack_trace,
    "source": SnapshotDebugger._source,
    "scopes": SnapshotDebugger._scopes,
    "variables": SnapshotDebugger._variables,
    "evaluate": SnapshotDebugger._evaluate,
    "completions": SnapshotDebugger._completions,
    "exceptionInfo": SnapshotDebugger._exception_info,
    "modules": lambda *_: {"modules": []},
}


def _numbered(items: list[T], number: int) -> T:
    """The item with this number. DAP counts from 1."""
    if not 0 < number <= len(items):
        raise RaydbgError("the snapshot has nothing of that number")
    return items[number - 1]


def _shape_of(array: Any, values: Values) -> tuple[int, ...]:
    return tuple((values.node_for(array) or array).shape)


def _parts_of(value: Any, path: str, values: Values) -> Parts:
    yield from ((name, part, f"{path}.{name}") for name, part in values.attributes_of(value).items())
    items: Iterable[tuple[Any, Any]] = Summary(values).items_of(value)
    if is_dtensor(value):
        yield "this rank's shard", value._local_tensor, f"{path}.to_local()"
    elif arrays.is_array(value):
        yield "shape", _shape_of(value, values), f"{path}.shape"
        items = ((place, value[place]) for place in range([*_shape_of(value, values), 0][0]))
    for count, (key, item) in enumerate(items):
        if count == _MOST_PARTS:
            raise NotSaved(f"{_MOST_PARTS} are shown here; ask for others in the console")
        yield brief(key, 60), item, f"{path}[{brief(key, 200)}]"
    if is_a(value, SavedItems) and not value._saved_is_all:
        value._saved_refuse()
