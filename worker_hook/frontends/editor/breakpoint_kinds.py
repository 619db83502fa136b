"""An editor's breakpoints as rows of the process's table: on a line, on a function, and on raised exceptions."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Protocol

from ....common import limits, outline
from ....common.outline import Statement
from ....common.text import clip
from ....protocol.dap import Json
from ...core.inspection import frames, job_files
from ...core.inspection.hot_expression import HotExpression
from ...core.inspection.reprs import describe_error
from ...core.pausing.skips import skips
from ...core.tracing.breakpoints import MOST_CODE_OBJECTS, RAISED, Breakpoint
from ...core.tracing.stop import Stop
from ...cpython import statements
from ...integrations.cloudpickle import sent_code
from ...integrations.torch import dynamo_adapter
from ...runtime import guard, threads
from . import files

if TYPE_CHECKING:
    from ...runtime.guard import Resume

_COMPARE = {
    "": operator.eq,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


class Owner(Protocol):
    """The editor, as its breakpoints see it."""

    @property
    def job(self) -> str: ...
    def say(self, text: str) -> None: ...
    def hold(self, stop: Stop) -> Resume: ...


class EditorBreakpoint(Breakpoint):
    """`asked` is the breakpoint as DAP has it. A hit is one run of a statement, on any thread."""

    reason = "breakpoint"  # For the editor's `stopped` event.

    def __init__(self, owner: Owner, asked: Json, place: str) -> None:
        super().__init__(self._may_be_in, 0, condition=asked.get("condition") or None)
        self.id: int | None = asked.get("id")
        self._owner, self._hit_condition = owner, str(asked.get("hitCondition") or "").strip()
        self._message = str(asked.get("logMessage") or "")
        self._log_line: HotExpression | None = None
        self._offsets: dict[int, tuple[dict[int, int], CodeType]] = {}  # By the code's id, which holding it keeps.
        self.on_stop, self.on_no_stop, self.on_match = owner.hold, self._cancel_pending_stop, self._meets_hit_condition
        self.action = self._log if self._message else None
        self.on_error = lambda error: owner.say(f"The breakpoint on {place} failed: {describe_error(error)}")

    def lines_in(self, code: CodeType) -> Iterable[int]:
        return set(self._beginnings_in(code).values())

    def is_reached(self, frame: FrameType) -> bool:
        return frame.f_lasti in self._beginnings_in(frame.f_code) and not self._is_on_our_behalf(frame)

    def fires(self, frame: FrameType) -> bool:
        if not super().fires(frame):
            return False
        site = (self._owner.job, clip(frames.file_of(frame), 1000), frame.f_lineno)
        if self.action is None and (why := skips.value.reason(site)):
            skips.value.count_hit(site, why, None)
            return False
        return True

    def _may_be_in(self, file: str) -> bool:
        raise NotImplementedError

    def _statements_in(self, code: CodeType) -> Iterable[Statement | None]:
        return ()

    def _beginnings_in(self, code: CodeType) -> dict[int, int]:
        if (known := self._offsets.get(id(code))) is None:
            found = () if dynamo_adapter.original_of(code) else filter(None, self._statements_in(code))
            known = {offset: line for it in found for offset, line in statements.beginnings(it, code).items()}, code
            if len(self._offsets) >= MOST_CODE_OBJECTS:
                self._offsets.clear()
            self._offsets[id(code)] = known
        return known[0]

    def _is_on_our_behalf(self, frame: FrameType) -> bool:
        return frames.is_ours(frame) or guard.is_entered(frame) or threads.is_ours(frame)

    def _cancel_pending_stop(self, why: str) -> None:
        self.enabled = self.enabled and why != "timed out"

    def _meets_hit_condition(self, hits: int) -> bool:
        if not self._hit_condition:
            return True
        found = re.fullmatch(r"(==|[<>]=?|%|)\s*([0-9]+)", self._hit_condition)
        if found is None:
            raise ValueError("write a hit count like 5, >= 5 or % 5")
        number = int(found[2])
        return bool(hits % number == 0 if found[1] == "%" else _COMPARE[found[1]](hits, number))

    def _log(self, frame: FrameType) -> None:
        if self._log_line is None:
            parts = (_as_source(text) if is_field else repr(text) for text, is_field in _parts_of(self._message))
            self._log_line = HotExpression(f"''.join([{', '.join(parts)}])")
        self._owner.say(clip(self._log_line.value_in(frame), limits.OUTPUT_CHARS))


class LineBreakpoint(EditorBreakpoint):
    def __init__(self, owner: Owner, asked: Json, file: files.EditorsFile) -> None:
        self._file, self._editors_line = file, int(asked["line"])
        super().__init__(owner, asked, f"line {self._editors_line}")

    def _may_be_in(self, file: str) -> bool:
        return self._file.may_be(file)

    def _statements_in(self, code: CodeType) -> Iterable[Statement | None]:
        return [self._file.statement_in(code, self._editors_line)]


class FunctionBreakpoint(EditorBreakpoint):
    """It stops in every function whose dotted name ends as this one's does."""

    reason = "function breakpoint"

    def __init__(self, owner: Owner, asked: Json, *, my_code: bool) -> None:
        self._parts, self._my_code = tuple(str(asked["name"]).strip().removesuffix("()").split(".")), my_code
        super().__init__(owner, asked, ".".join(self._parts))

    def exists(self) -> bool:
        """In a file that is loaded, or in one of the user's that could be."""
        if not all(map(str.isidentifier, self._parts)):
            return False
        known = dict.fromkeys([*job_files.loaded(), *job_files.importable()])
        return any(self._entries_in(file, ()) for file in known if file.endswith(".py") and self._may_be_in(file))

    def _may_be_in(self, file: str) -> bool:
        return not self._my_code or frames.is_users_file(file) or job_files.module_name(file)[-1] in self._parts[:-1]

    def _statements_in(self, code: CodeType) -> Iterable[Statement | None]:
        return self._entries_in(sent_code.file_of(code), [code]) if code.co_name == self._parts[-1] else ()

    def _entries_in(self, file: str, codes: list[CodeType] | tuple[()]) -> list[Statement]:
        lines, is_current = files.text_of(file, codes)
        text = "".join(lines) if is_current else ""
        found = (self._parts[-1] in text and statements.outline_of_text(text)) or outline.of_code(codes)
        module = job_files.module_name(file)
        return [it.entry for it in found.functions if (module + it.name)[-len(self._parts) :] == self._parts]


class RaisedBreakpoint(EditorBreakpoint):
    reason = "exception"

    def __init__(self, owner: Owner, *, my_code: bool) -> None:
        super().__init__(owner, {}, "raised exceptions")
        self.line, self._my_code = RAISED, my_code

    def lines_in(self, code: CodeType) -> Iterable[int]:
        return (RAISED,)

    def is_reached(self, frame: FrameType) -> bool:
        return not self._is_on_our_behalf(frame)

    def _may_be_in(self, file: str) -> bool:
        return frames.is_users_file(file) if self._my_code else not file.startswith("<frozen ")


def _as_source(field: str) -> str:
    """It is an expression, as for debugpy, or else what an f-string takes, such as `loss:.2f`."""
    try:
        ast.parse(field, mode="eval")
    except SyntaxError:
        return f"f'''{{{field}}}'''"
    return f"'%s' % (({field}\n),)"


def _parts_of(message: str) -> Iterator[tuple[str, bool]]:
    """Its text and its {expressions}, in order. Those may hold braces and strings of their own."""
    start = at = 0
    while (opening := message.find("{", at)) >= 0:
        depth, at = 0, opening + 1
        for token in re.finditer(r"""[{}]|"[^"]*"|'[^']*'""", message[opening:]):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if not depth:
                at = opening + token.end()
                if expression := message[opening + 1 : at - 1].strip():
                    yield from [(message[start:opening], False), (expression, True)]
                    start = at
                break
    yield message[start:], False
