"""Turns what an editor asks for into breakpoints: on a line, on a function, and on raised exceptions."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Protocol

from ....common import limits, outline
from ....common.outline import Statement
from ....common.text import clip
from ....protocol import dap
from ....protocol.dap import Json
from ...core.inspection import frames, job_files
from ...core.pausing.skips import skips
from ...core.process import stopping
from ...core.tracing.breakpoint import Breakpoint, BreakpointListener, BreakpointSpec, HitRule
from ...core.tracing.places import Raised, Statements
from ...core.tracing.stop import Stop
from ...cpython import statements
from ...integrations.cloudpickle import sent_code
from . import files, log_messages

if TYPE_CHECKING:
    from ...runtime.guard import Resume


class Editor(Protocol):
    """The editor, as its breakpoints see it."""

    editor: str  # Its id.

    @property
    def job(self) -> str: ...

    def say(self, text: str) -> None: ...


class EditorBreakpoint(BreakpointListener):
    """One of an editor's breakpoints. `asked` is its DAP form. `reason` goes into the editor's `stopped` event."""

    def __init__(self, editor: Editor, asked: Json, where: Statements | Raised, name: str, reason: str) -> None:
        self.id: int | None = asked.get("id")
        self.reason = reason
        self._editor = editor
        self._name = name
        hits = HitRule(count_test=str(asked.get("hitCondition") or "").strip())
        log = log_messages.source_of(str(asked["logMessage"])) if asked.get("logMessage") else None
        self.breakpoint = Breakpoint(BreakpointSpec(where, asked.get("condition") or "", hits, log), self)

    def may_stop(self, frame: FrameType) -> bool:
        site = stopping.site_of(self._editor.job, frame)
        reason = stopping.why_skipped(site, obeys_ranks=False, timeout_key=None)
        if reason is not None:
            skips.value.count_hit(site, reason, None)
        return reason is None

    def hold(self, stop: Stop) -> Resume:
        return stopping.stop_here(stop, sys.gettrace(), {dap.EDITOR_LABEL: self._editor.editor})

    def write_line(self, text: str) -> None:
        self._editor.say(clip(text, limits.OUTPUT_CHARS))

    def on_failure(self, why: str) -> None:
        self._editor.say(f"The breakpoint on {self._name} failed: {why}")


def on_line(editor: Editor, asked: Json, file: files.EditorsFile) -> EditorBreakpoint:
    line = int(asked["line"])
    where = Statements(file.may_be, lambda code: _offsets_of([file.statement_in(code, line)], code))
    return EditorBreakpoint(editor, asked, where, f"line {line}", "breakpoint")


def on_function(editor: Editor, asked: Json, *, my_code: bool) -> EditorBreakpoint:
    name = FunctionName(asked, my_code=my_code)
    where = Statements(name.may_be_in, name.offsets_in)
    return EditorBreakpoint(editor, asked, where, ".".join(name.parts), "function breakpoint")


def on_raise(editor: Editor, *, my_code: bool) -> EditorBreakpoint:
    where = Raised(frames.is_users_file if my_code else lambda file: not file.startswith("<frozen "))
    return EditorBreakpoint(editor, {}, where, "raised exceptions", "exception")


class FunctionName:
    """The name in a function breakpoint. It means every function whose dotted name ends with it."""

    def __init__(self, asked: Json, *, my_code: bool) -> None:
        self.parts = tuple(str(asked["name"]).strip().removesuffix("()").split("."))
        self._my_code = my_code

    def exists(self) -> bool:
        """Whether such a function is in a file that is loaded, or in one of the user's that could be."""
        if not all(map(str.isidentifier, self.parts)):
            return False
        known = dict.fromkeys([*job_files.loaded(), *job_files.importable()])
        return any(self._entries_in(file, ()) for file in known if file.endswith(".py") and self.may_be_in(file))

    def may_be_in(self, file: str) -> bool:
        return not self._my_code or frames.is_users_file(file) or job_files.module_name(file)[-1] in self.parts[:-1]

    def offsets_in(self, code: CodeType) -> dict[int, int]:
        if code.co_name != self.parts[-1]:
            return {}
        return _offsets_of(self._entries_in(sent_code.file_of(code), [code]), code)

    def _entries_in(self, file: str, codes: Sequence[CodeType]) -> list[Statement]:
        lines, is_current = files.text_of(file, codes)
        text = "".join(lines) if is_current else ""
        found = (self.parts[-1] in text and statements.outline_of_text(text)) or outline.of_code(codes)
        module = job_files.module_name(file)
        return [
            function.entry for function in found.functions if (module + function.name)[-len(self.parts) :] == self.parts
        ]


def _offsets_of(found: Iterable[Statement | None], code: CodeType) -> dict[int, int]:
    offsets: dict[int, int] = {}
    for statement in filter(None, found):
        offsets.update(statements.beginnings(statement, code))
    return offsets
