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
from ...core.inspection import job_files, source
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
    """`wanted` is a source as the gateway describes it. The methods read files, and may ask Ray."""

    def __init__(self, wanted: Json) -> None:
        self.name = str(wanted.get("name"))
        self._wanted = wanted
        self._matches: dict[str, Match | None] = {}  # By the text of the job's file. None if it is another file.

    def may_be(self, file: str) -> bool:
        if "remote" in self._wanted:
            return os.path.abspath(str(self._wanted["remote"])) == os.path.abspath(file)
        return os.path.basename(file) == self.name

    def statement_in(self, code: CodeType, line: int) -> Statement | None:
        return self._statement(sent_code.file_of(code), [code], line)

    def locate(self, lines: list[int]) -> list[int | str]:
        """For each of these, the line that the editor should show, or why it cannot stop this process."""
        files = [*job_files.loaded(), *sources.published()]
        if not any(map(self.may_be, files)):
            parts = str(self._wanted.get("remote") or self._wanted["path"]).replace("\\", "/").split("/")
            ends = ["/".join(parts[start:]) for start in range(1, len(parts))]
            files = [*job_files.importable(), *(each for end in ends for each in job_files.on_import_path(end))]
        namesakes = {file: job_files.code_in(file) for file in files if self.may_be(file)}
        copies = {file: codes for file, codes in namesakes.items() if self._match(file, text_of(file, codes)[0])}
        if not copies:
            why = f"The job runs a different {self.name}; set breakpoints in the job's copy."
            return [why if namesakes else f"This process has no {self.name}, loaded or on its import path."] * len(
                lines
            )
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
        """Without them, lines are taken as they are numbered."""
        return "marks" in self._wanted

    def _statement(self, file: str, codes: Sequence[CodeType], line: int) -> Statement | None:
        lines, is_current = text_of(file, codes)
        if (match := self._match(file, lines)) is None:
            return None
        if (theirs := match.lines.get(line) if self._has_marks else line) is None:
            return None
        if not is_current and self._has_marks:
            return _in_older_code(codes, "".join(lines), theirs)
        found = (is_current and statements.outline_of_text("".join(lines))) or outline.of_code(codes)
        return found.at_or_after(theirs)

    def _match(self, file: str, lines: list[str]) -> Match | None:
        if not self._has_marks:
            is_same = "remote" in self._wanted or dap.digest(lines) == self._wanted.get("digest")
            return Match({}, 1.0) if is_same else None
        if (text := "".join(lines)) not in self._matches:
            match = self._compare(lines)
            is_it = match.likeness == 1.0 or os.path.abspath(file) == self._wanted["path"]
            if not is_it and match.likeness >= _ALIKE:
                others = (each for each in job_files.loaded() if each != file and self.may_be(each))
                is_it = all(self._compare(text_of(each, ())[0]).likeness <= match.likeness for each in others)
            self._matches[text] = match if is_it else None
        return self._matches[text]

    def _compare(self, lines: list[str]) -> Match:
        return line_match.match(str(self._wanted["marks"]), line_match.marks(lines))


def _in_older_code(codes: Sequence[CodeType], text: str, line: int) -> Statement | None:
    """The text that this code came from is lost. So compare what each line of it does with the present text's."""
    try:
        with job_warnings.ignored():
            present = outline.with_inner([compile(text, "", "exec", dont_inherit=True)])
    except (SyntaxError, ValueError, RecursionError):
        return None
    for new in present:
        if line in (by_line := _instructions_by_line(new)):
            older = [each for each in outline.with_inner(codes) if _name(each) == _name(new)]
            matches = [line_match.align(by_line, _instructions_by_line(each)) for each in older]
            best = max(matches, key=lambda each: each.likeness, default=None)
            if best is not None and best.likeness >= _ALIKE and line in best.lines:
                return Statement(best.lines[line], best.lines[line])
    return None


def _name(code: CodeType) -> str:
    return getattr(code, "co_qualname", code.co_name)


def _instructions_by_line(code: CodeType) -> dict[int, Hashable]:
    """Only the names and constants that each line uses. Jumps and the choice of opcodes depend on its neighbours."""
    used: dict[int, set[str]] = {}
    for each, line in outline.instructions(code):
        if line is not None:
            values = each.argval if "FAST" in each.opname and type(each.argval) is tuple else (each.argval,)
            is_plain = each.opcode not in _JUMPS and each.argval is not None and type(each.argval) is not CodeType
            used.setdefault(line, set()).update(map(repr, values) if is_plain else ())
    return {line: frozenset(used[line]) for line in sorted(used)}
