"""Describes a process for state.json: its stacks, their variables and source, and what it runs on."""

from __future__ import annotations

import dataclasses
import os
import re
import sys
import time
from types import CodeType, FrameType
from typing import Any

from ...protocol import limits
from ...protocol.snapshots import Frame, Scope, Source, Stack, State
from ...protocol.spelling import count
from ...protocol.text import clip
from ...protocol.version import __version__
from .. import STARTED_AT_NS
from ..frameworks import dynamo_adapter
from ..inspection import frames, source, time_limit, variables
from ..support import guard, job
from . import classes, credentials
from .values import Values

Entries = list[tuple[FrameType, int]]  # Each frame with its line, the oldest first.

_MOST_THREADS, _MOST_EXCEPTIONS = 100, 20
_MOST_FRAMES, _MOST_FRAMES_ELSEWHERE = 2000, 100
_MOST_NAMES, _MOST_NAMES_IN_ALL = 2000, 40_000
_LARGEST_SOURCE, _SOURCE_CHARS = limits.MIB, 4 * limits.MIB
_LONGEST_MESSAGE = 10_000
# Distances, as `values.py` counts them.
_TO_CALLER, _FURTHEST_CALLER, _TO_LIBRARY, _TO_GLOBALS, _TO_OTHER_STACK = 2, 8, 14, 8, 8


@dataclasses.dataclass
class Subject:
    """What a snapshot is of. It holds the job's frames, so it is dropped as soon as the file is written."""

    threads: list[tuple[str, Entries]]  # The first is the one that failed, paused or asked.
    error: BaseException | None = None
    extra: dict[str, object] = dataclasses.field(default_factory=dict)  # For the innermost frame, such as `self`.
    notes: list[str] = dataclasses.field(default_factory=list)
    finding: str = ""  # What the NaN check has said,
    values: dict[str, object] = dataclasses.field(default_factory=dict)  # and the values that it names.


class Describer:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._secrets = subject, credentials.Credentials()
        self.state = State([], notes=list(subject.notes), finding=subject.finding)
        self._scopes: dict[int, int] = {}  # By the id of a frame, or of a module's globals.
        self._sources: dict[str, int | None] = {}
        self._codes: dict[str, dict[int, CodeType]] = {}
        self._names_left, self._source_left = _MOST_NAMES_IN_ALL, _SOURCE_CHARS
        self._has_slow_message = False
        self._errors = [(each, frames.trimmed(frames.traceback_entries(each.__traceback__))) for each in self._chain()]
        for _, entries in [*subject.threads[:_MOST_THREADS], *self._errors]:
            for frame, _ in entries:
                code = dynamo_adapter.original_of(frame.f_code) or frame.f_code
                self._codes.setdefault(frames.file_of(frame), {})[id(code)] = code
        self.values = Values(self._secrets, self._words_at(subject.threads[0][1]))

    def add_stacks(self) -> None:
        (name, entries), *others = self._subject.threads
        if self._subject.values:
            self.state.values = self._scope(list(self._subject.values.items()), 0)
        self.state.threads.append(self._stack(name, entries, 0, _MOST_FRAMES))
        for error, raised_in in self._errors:
            is_last = error is self._subject.error
            stack = self._stack(classes.name_of(type(error)), [] if is_last else raised_in, 4, _MOST_FRAMES_ELSEWHERE)
            stack.message, stack.scope = self._message_of(error), self._scope([("exception", error)], 4)
            self.state.exceptions.append(stack)
        for name, entries in others[: _MOST_THREADS - 1]:
            self.state.threads.append(self._stack(name, entries, _TO_OTHER_STACK, _MOST_FRAMES_ELSEWHERE))
        if (left_out := len(others) + 1 - _MOST_THREADS) > 0:
            self.state.notes.append(f"{count(left_out, 'more thread')} had no room.")

    def finish(self) -> None:
        """Once the values have been read, since those show what the job's credentials are."""
        state, secrets = self.state, self._secrets
        words = [each for each in getattr(sys, "argv", ())[:200] if type(each) is str]
        hidden = [credentials.MASK if credentials.is_option_for_one(a) else b for a, b in zip(["", *words], words)]
        state.facts = {"command": secrets.masked_message(clip(" ".join(hidden), 2000)), **_facts()}
        state.packages = _packages()
        for each in state.sources:
            each.text = each.text if frames.is_library(each.file) else secrets.masked_source(each.text)
        state.finding = secrets.masked_message(state.finding)
        for error in state.exceptions:
            error.message = clip(secrets.masked_message(error.message), _LONGEST_MESSAGE)

    def _chain(self) -> list[BaseException]:
        """The last raised comes last. Before it stand its causes, and the members of a group."""
        found: list[BaseException] = []
        waiting: list[Any] = [self._subject.error]
        while waiting:
            error = waiting.pop()
            if issubclass(type(error), BaseException) and not any(error is each for each in found):
                if len(found) == _MOST_EXCEPTIONS:
                    self.state.notes.append(f"Only the last {_MOST_EXCEPTIONS} exceptions of the chain were kept.")
                    break
                found.insert(0, error)
                members = classes.Class(type(error)).own_attributes(error).get("exceptions")
                waiting += [frames.cause_of(error), *(members[:_MOST_EXCEPTIONS] if type(members) is tuple else ())]
        return found

    def _message_of(self, error: BaseException) -> str:
        try:
            if not self._has_slow_message:
                return str.__getitem__(time_limit.run(lambda: str(error)), slice(2 * _LONGEST_MESSAGE))
        except BaseException as failure:
            self._has_slow_message = isinstance(failure, time_limit.TooSlow)
        return "(its __str__ failed, or took too long)"

    def _stack(self, name: str, entries: Entries, distance: int, most: int) -> Stack:
        if len(entries) > most:
            self.state.notes.append(f"{name} had {len(entries) - most:,} more frames, in the middle of its stack.")
            entries = entries[: most // 2] + entries[-most // 2 :]
        described: list[Frame] = []
        nearness = distance
        for frame, line in reversed(entries):
            is_near = frames.is_users(frame) or not described
            extra = self._subject.extra if not (described or distance) else {}
            described.append(self._frame(frame, line, nearness if is_near else distance + _TO_LIBRARY, extra))
            nearness = min(nearness + _TO_CALLER * frames.is_users(frame), distance + _FURTHEST_CALLER)
        return Stack(name, described[::-1])

    def _frame(self, frame: FrameType, line: int, distance: int, extra: dict[str, object]) -> Frame:
        code, module = frame.f_code, dict.get(frame.f_globals, "__name__")
        saved = Frame(frames.file_of(frame), line or 0, frames.name_of(frame), code.co_firstlineno)
        saved.module, saved.library = module if type(module) is str else "", not frames.is_users(frame)
        saved.arguments = list(frames.arguments_of(code))
        saved.source = self._source(saved.file)
        with guard.Contained("cannot read a frame's variables for the snapshot"):
            found = variables.read(frame)
            if found is not frame.f_globals and issubclass(type(found), dict) and id(frame) not in self._scopes:
                self._scopes[id(frame)] = self._scope([*extra.items(), *dict.items(found)], distance)
            saved.globals = self._globals(frame, distance, is_own=found is frame.f_globals)
            saved.variables = saved.globals if found is frame.f_globals else self._scopes.get(id(frame))
        return saved

    def _globals(self, frame: FrameType, distance: int, *, is_own: bool) -> int:
        """Those that its code names are near it. Of a library's, only those are kept."""
        names = frame.f_globals
        if id(names) not in self._scopes:
            pairs = list(dict.items(names)) if frames.is_users(frame) else []
            self._scopes[id(names)] = self._scope(pairs, distance + _TO_GLOBALS)
            self.state.scopes[-1].is_whole &= frames.is_users(frame)
        scope = self.state.scopes[self._scopes[id(names)]]
        used = [(name, dict.get(names, name)) for name in frame.f_code.co_names if dict.__contains__(names, name)]
        used = [each for each in used if not (each[0] in scope.names and not frames.is_users(frame))]
        if self._names_left > 0:
            self.values.add_to(scope.names, _worth_keeping(used), distance + (not is_own))
        return self._scopes[id(names)]

    def _scope(self, pairs: list[tuple[Any, object]], distance: int) -> int:
        pairs = _worth_keeping(pairs)
        kept = pairs[: max(0, min(_MOST_NAMES, self._names_left))]
        self._names_left -= len(kept)
        self.state.scopes.append(Scope(self.values.by_name(kept, distance), len(kept) == len(pairs)))
        return len(self.state.scopes) - 1

    def _source(self, file: str) -> int | None:
        if file not in self._sources:
            self._sources[file] = None
            with guard.Contained("cannot read source for the snapshot"):
                is_library = frames.is_library(file)
                codes = [] if is_library and _is_older_than_process(file) else list(self._codes[file].values())
                lines, is_same = source.as_loaded(file, codes, ask_ray=not is_library)
                if lines and len(text := "".join(lines)) <= min(_LARGEST_SOURCE, self._source_left):
                    self._source_left -= len(text)
                    self._secrets.note_those_in("" if is_library else text)
                    warning = f"{file} had changed since the job loaded it; these lines may not be what ran"
                    self._sources[file] = len(self.state.sources)
                    self.state.sources.append(Source(file, text, "" if is_same else warning))
        return self._sources[file]

    def _words_at(self, entries: Entries) -> set[str]:
        """Those of the statements at which the user's innermost frames stand."""
        words: set[str] = set()
        for frame, line in [each for each in entries if frames.is_users(each[0])][-3:] or entries[-1:]:
            if (number := self._source(frames.file_of(frame))) is None or not line:
                words.update(frame.f_code.co_names)
                continue
            depth = 0
            for text in self.state.sources[number].text.split("\n", line + 10)[line - 1 : line + 9]:
                words.update(re.findall(r"\w+", text[:1000]))
                if (depth := depth + sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))) <= 0:
                    break
        return words


def _worth_keeping(pairs: list[tuple[Any, object]]) -> list[tuple[str, object]]:
    named = [(name, each) for name, each in pairs if type(name) is str and len(name) <= 200]
    return [it for it in named if it[0] in ("__name__", "__file__") or not classes.is_special(it[0])]


def began_at() -> float:
    """When this process started, or the one that it was forked from."""
    return time.time() - (time.perf_counter_ns() - STARTED_AT_NS) / 1e9


def _is_older_than_process(file: str) -> bool:
    try:
        return os.stat(file).st_ctime < began_at()
    except (OSError, ValueError):
        return False


def _facts() -> dict[str, str]:
    try:
        folder = os.getcwd()
    except OSError:
        folder = "(deleted)"
    python = ".".join(map(str, sys.version_info[:3]))
    return {"folder": folder, "python": f"{python} at {sys.executable}", "raydbg": __version__}


def _packages() -> dict[str, str]:
    """All that is installed. What the job has imported says its own version, since the disk may have a newer."""
    found: dict[str, str] = {}
    for folder in [each for each in reversed(list(sys.path)) if type(each) is str and each.endswith("-packages")]:
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        found.update(it.groups() for each in names if (it := re.fullmatch(r"([\w.]+)-(.+)\.dist-info", each)))  # type: ignore[misc]
    for name in found:
        if issubclass(type(version := job.peek(name.lower(), "__version__")), str):
            found[name] = str.__getitem__(version, slice(100))
    return dict(sorted(found.items(), key=lambda each: each[0].lower()))
