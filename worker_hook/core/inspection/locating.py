"""Works out which statement of this process a location such as train.py:88 or model.Block.forward means."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, CodeType, MethodDescriptorType
from typing import NamedTuple

from ....common import locations, outline
from ....common.formats import count
from ....common.locations import Location
from ....common.outline import Statement
from ....common.text import clip
from ....protocol import armed
from ...cpython import statements
from ...integrations.cloudpickle import sent_code
from ...integrations.ray import sources
from . import frames, job_files, reloaded, source

_MOST_NAMED = 5
_CHANGED = "the file has changed since the job loaded it, so its lines are numbered as they were then"
_NO_TEXT = "the job does not have the file's text"
_LAMBDA = "calls of the lambda on that line are not hits"


class SearchResult(NamedTuple):
    state: str
    file: str = ""
    statement: Statement | None = None
    text: str = ""  # Of the statement's line.
    digest: str = ""
    detail: str = ""


def may_be_in(location: Location, file: str) -> bool:
    """Whether the location may be in this file, judging by the file's name alone."""
    if file.startswith(frames.RAYDBG_FOLDER):
        return False
    if location.file:
        return job_files.ends_with(file, location.file)
    return frames.is_users_file(file) or _is_named(location, file)


def may_be_near(location: Location, code: CodeType) -> bool:
    """Whether the arrival of this code, from a file that `may_be_in` allows, is worth a search."""
    name = location.function.rpartition(".")[2]
    if not name or any(inner.co_name == name for inner in outline.with_inner([code])):
        return True
    return code.co_name != "<module>" and name in text_of(code)


def text_of(code: CodeType) -> str:
    return "".join(source.as_loaded(sent_code.file_of(code), [code], ask_ray=True)[0])


class _File:
    def __init__(self, name: str, arriving: Sequence[CodeType], *, ask_ray: bool) -> None:
        self.name = name
        codes = [*job_files.code_in(name), *(code for code in arriving if sent_code.file_of(code) == name)]
        lines, is_current = source.as_loaded(name, codes, ask_ray=ask_ray)
        self._lines = lines if is_current else []
        self._text = "".join(self._lines)
        if self._text:
            self._caveat = ""
        else:
            self._caveat = _CHANGED if lines else _NO_TEXT
        self.outline = (self._text and statements.outline_of_text(self._text)) or outline.of_code(codes)

    def search_result(self, state: str, statement: Statement) -> SearchResult:
        text = clip("".join(self._lines[statement.line - 1 : statement.line]).strip(), 200)
        detail = _LAMBDA if statement.has_lambda else self._caveat
        return SearchResult(state, self.name, statement, text, self._text and locations.digest(self._text), detail)

    def at_line(self, state: str, line: int) -> SearchResult:
        if (statement := self.outline.at_or_after(line)) is not None:
            return self.search_result(state, statement)
        return SearchResult(
            armed.NO_CODE, self.name, detail=self._caveat or f"it has {count(len(self._lines), 'line')}"
        )


class Search:
    """A search for one location, which reads files and may ask Ray. `arriving` is code that is about to run."""

    def __init__(self, location: Location, arriving: Sequence[CodeType] = ()) -> None:
        self._location, self._arriving = location, arriving
        self._parts = tuple(location.function.split("."))
        self._published = sources.published()  # A function of these files may yet come to this process.
        self._loaded = dict.fromkeys(
            [*job_files.loaded(), *map(reloaded.latest, [*map(sent_code.file_of, arriving), *self._published])]
        )

    def run(self) -> SearchResult:
        for state, files in self._candidate_files():
            distinct = {os.path.realpath(file): file for file in files[::-1] if may_be_in(self._location, file)}
            if found := self._look_in(list(distinct.values()), state):
                return _only_one(found)
        files = [file for file in self._loaded if may_be_in(self._location, file)]
        if self._location.file and not (files and self._location.function):
            known = [file for file in (*self._loaded, *job_files.importable()) if not frames.is_library(file)]
            return _missing(
                "file", self._location.file, [file for file in known if not file.startswith(frames.RAYDBG_FOLDER)]
            )
        return self._through_objects() or _missing("function", self._location.function, self._functions_in(files))

    def _candidate_files(self) -> Iterator[tuple[str, list[str]]]:
        """Groups of files to search: the user's come before libraries', and loaded ones before others."""
        location = self._location
        yield armed.SET, [file for file in self._loaded if not frames.is_library(file)]
        unloaded = [file for file in job_files.importable() if file not in self._loaded]
        yield armed.WAITING, [file for file in unloaded if location.file or _is_named(location, file)]
        yield armed.SET, [file for file in self._loaded if frames.is_library(file)]
        modules = ["/".join(self._parts[:end]) for end in range(1, len(self._parts))]
        paths = (
            [location.file]
            if location.file
            else [module + end for module in modules for end in (".py", "/__init__.py")]
        )
        unloaded = [file for path in paths for file in job_files.on_import_path(path) if file not in self._loaded]
        yield armed.WAITING, unloaded

    def _open(self, name: str) -> _File:
        return _File(name, self._arriving, ask_ray=name in self._published)

    def _text(self, name: str) -> str:
        return "".join(source.as_loaded(name, (), ask_ray=name in self._published)[0])

    def _look_in(self, files: list[str], state: str) -> list[SearchResult]:
        if not self._location.function:
            if len(files) > _MOST_NAMED:
                return [SearchResult(state, name) for name in files]
            return [self._open(name).at_line(state, self._location.line) for name in files]
        found = []
        for name in files:
            if name.endswith(".py") and (self._parts[-1] in (text := self._text(name)) or not text):
                file, module = self._open(name), job_files.module_name(name)
                for function in file.outline.functions:
                    if (module + function.name)[-len(self._parts) :] == self._parts:
                        found.append(file.search_result(state, function.entry))
        return found

    def _through_objects(self) -> SearchResult | None:
        """Search the job's objects, for an inherited method or a name that a package re-exports, as torch.nn.Linear."""
        value = None if self._location.file else job_files.named(self._parts)
        if type(value) in (BuiltinFunctionType, MethodDescriptorType):
            return SearchResult(armed.COMPILED, detail="it is not written in Python")
        if issubclass(type(value), type):
            return SearchResult(
                armed.MISSING, detail=f"that is a class; name a method, such as {self._location}.__init__"
            )
        if (code := job_files.code_of(value)) is not None:
            file = _File(sent_code.file_of(code), [code], ask_ray=True)
            for function in file.outline.functions:
                if (function.name[-1], function.line) == (code.co_name, code.co_firstlineno):
                    return file.search_result(armed.SET, function.entry)
        return None

    def _functions_in(self, files: list[str]) -> list[str]:
        outlines = {file: statements.outline_of_text(self._text(file)) for file in files if file.endswith(".py")}
        return [
            ".".join((job_files.module_name(file)[-1], *function.name))
            for file, found in outlines.items()
            if found
            for function in found.functions
        ]


def _is_named(location: Location, file: str) -> bool:
    return job_files.module_name(file)[-1] in location.function.split(".")[:-1]


def _only_one(found: list[SearchResult]) -> SearchResult:
    """The one match, or else an ambiguous result.

    Equal copies count as one: a Ray worker may have the driver's copy of a file, and that in its own working_dir.
    """
    if len(found) == 1 or (found[0].digest and len({(result.digest, result.statement) for result in found}) == 1):
        return found[0]
    names = sorted(f"{result.file}:{result.statement.line}" if result.statement else result.file for result in found)
    if len(names) > _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return SearchResult(armed.AMBIGUOUS, detail=", ".join(names))


def _missing(what: str, wanted: str, known: list[str]) -> SearchResult:
    import difflib

    def end_of(name: str) -> str:
        return name.rpartition("/")[2].removesuffix(".py") if what == "file" else name.rpartition(".")[2]

    ends = difflib.get_close_matches(end_of(wanted), set(map(end_of, known)), _MOST_NAMED)
    near = list(dict.fromkeys(name for end in ends for name in known if end_of(name) == end))[:_MOST_NAMED]
    hint = f"; did you mean {' or '.join(near)}?" if near else ""
    return SearchResult(armed.MISSING, detail=f"no such {what}{hint}")
