"""Finds the job's copy of a file that is open in an editor, and the statement there that each of its lines means.

The two may differ: the laptop's has been edited, or the one on this node has since the job loaded it.
"""

from __future__ import annotations

import dis
import os
from collections.abc import Hashable, Sequence
from types import CodeType

from ....common import line_match, outline
from ....common.line_match import Match
from ....common.outline import Statement
from ....protocol import dap
from ....protocol.dap import Json
from ...core.inspection import job_files, reloaded, source
from ...cpython import statements
from ...integrations.cloudpickle import sent_code
from ...integrations.ray import sources
from ...runtime import job_warnings

_ALIKE = 0.5  # With less in common, two files of one name are different files.
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_loaded_texts: dict[str, list[str]] = {}  # By file: the last text that its code was seen to come from.


def text_of(file: str, codes: Sequence[CodeType]) -> tuple[list[str], bool]:
    """The file's lines, and whether this code came from them."""
    lines, is_current = source.as_loaded(file, codes, ask_ray=True, earlier=_loaded_texts.get(file, ()))
    if is_current and codes:
        _loaded_texts[file] = lines
    return lines, is_current


class EditorsFile:
    """An editor's file, as the gateway describes it in `wanted`. Methods read files, and may ask Ray."""

    def __init__(self, wanted: Json) -> None:
        self.name = str(wanted.get("name"))
        self._wanted = wanted
        self._matches: dict[str, Match | None] = {}  # By the text of the job's file. None if it is another file.

    def may_be(self, file: str) -> bool:
        if "remote" in self._wanted:
            return os.path.abspath(str(self._wanted["remote"])) == os.path.abspath(reloaded.original_of(file))
        return os.path.basename(file) == self.name

    def statement_in(self, code: CodeType, line: int) -> Statement | None:
        return self._statement(sent_code.file_of(code), [code], line)

    def locate(self, lines: list[int]) -> list[int | str]:
        """For each of these lines, the line that the editor should show, or why it cannot stop this process."""
        files = [*job_files.loaded(), *sources.published()]
        if not any(map(self.may_be, files)):
            parts = str(self._wanted.get("remote") or self._wanted["path"]).replace("\\", "/").split("/")
            ends = ["/".join(parts[start:]) for start in range(1, len(parts))]
            files = [*job_files.importable(), *(file for end in ends for file in job_files.on_import_path(end))]
        same_name = {file: job_files.code_in(file) for file in files if self.may_be(file)}
        copies = {file: codes for file, codes in same_name.items() if self._match(file, text_of(file, codes)[0])}
        if not copies:
            if same_name:
                why = f"The job runs a different {self.name}; set breakpoints in the job's copy."
            else:
                why = f"This process has no {self.name}, loaded or on its import path."
            return [why] * len(lines)
        return [self._locate(copies, line) for line in lines]

    def jobs_line(self, code: CodeType, line: int) -> int | None:
        statement = self.statement_in(code, line) if self.may_be(sent_code.file_of(code)) else None
        return None if statement is None else statement.line

    def _locate(self, copies: dict[str, list[CodeType]], line: int) -> int | str:
        for file, codes in copies.items():
            if (statement := self._statement(file, codes, line)) is not None:
                return line if self._has_marks else statement.line
        if self._has_marks:
            return f"This line is not in the {self.name} that the job runs: it is new, or has been changed."
        return "No code is on this line, or after it."

    @property
    def _has_marks(self) -> bool:
        """Whether the editor has sent a checksum of each line. Without those, lines are taken as they are numbered."""
        return "marks" in self._wanted

    def _statement(self, file: str, codes: Sequence[CodeType], line: int) -> Statement | None:
        lines, is_current = text_of(file, codes)
        if (match := self._match(file, lines)) is None:
            return None
        jobs_line = match.lines.get(line) if self._has_marks else line
        if jobs_line is None:
            return None
        if not is_current and self._has_marks:
            return _in_older_code(codes, "".join(lines), jobs_line)
        found = (is_current and statements.outline_of_text("".join(lines))) or outline.of_code(codes)
        return found.at_or_after(jobs_line)

    def _match(self, file: str, lines: list[str]) -> Match | None:
        if not self._has_marks:
            is_same = "remote" in self._wanted or dap.digest(lines) == self._wanted.get("digest")
            return Match({}, 1.0) if is_same else None
        if (text := "".join(lines)) not in self._matches:
            match = self._compare(lines)
            is_same = match.likeness == 1.0 or os.path.abspath(file) == self._wanted["path"]
            if not is_same and match.likeness >= _ALIKE:
                others = (other for other in job_files.loaded() if other != file and self.may_be(other))
                is_same = all(self._compare(text_of(other, ())[0]).likeness <= match.likeness for other in others)
            self._matches[text] = match if is_same else None
        return self._matches[text]

    def _compare(self, lines: list[str]) -> Match:
        return line_match.match(str(self._wanted["marks"]), line_match.marks(lines))


def _in_older_code(codes: Sequence[CodeType], text: str, line: int) -> Statement | None:
    """Find the line in code whose own text is lost, by comparing what its lines do with what those of `text` do."""
    try:
        with job_warnings.ignored():
            present = outline.with_inner([compile(text, "", "exec", dont_inherit=True)])
    except (SyntaxError, ValueError, RecursionError):
        return None
    for new in present:
        if line in (by_line := _instructions_by_line(new)):
            older = [old for old in outline.with_inner(codes) if _name(old) == _name(new)]
            matches = [line_match.align(by_line, _instructions_by_line(old)) for old in older]
            best = max(matches, key=lambda match: match.likeness, default=None)
            if best is not None and best.likeness >= _ALIKE and line in best.lines:
                return Statement(best.lines[line], best.lines[line])
    return None


def _name(code: CodeType) -> str:
    return getattr(code, "co_qualname", code.co_name)


def _instructions_by_line(code: CodeType) -> dict[int, Hashable]:
    """The names and constants that each line uses. Jumps and opcodes are left out: they depend on nearby lines."""
    used: dict[int, set[str]] = {}
    for instruction, line in outline.instructions(code):
        if line is not None:
            argument = instruction.argval
            values = argument if "FAST" in instruction.opname and type(argument) is tuple else (argument,)
            is_plain = instruction.opcode not in _JUMPS and argument is not None and type(argument) is not CodeType
            on_line = used.setdefault(line, set())
            if is_plain:
                on_line.update(map(repr, values))
    return {line: frozenset(used[line]) for line in sorted(used)}
