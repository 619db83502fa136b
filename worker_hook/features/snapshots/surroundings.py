"""The parts of state.json that are no variables: the source of each frame, and what the process runs on."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from types import CodeType
from typing import Any, Callable

from ....common import credential_rules, limits, outline
from ....common.text import clip
from ....protocol.version import __version__
from ...core.inspection import credentials, frames, runs, source
from ...runtime import guard, job, job_warnings
from . import task_errors

_LARGEST_SOURCE, _SOURCE_CHARS = limits.MIB, 4 * limits.MIB
_LARGEST_COMPILED = 200_000  # Compiling a file, to check that the job runs it, takes 150 times its size in memory.
# For a file and its module's name, it gives the text, and whether the code came from that.
FindSource = Callable[[str, str], tuple[str, bool]]


def words_at(places: list[tuple[str, CodeType, int]]) -> set[str]:
    """The words of the statements at these places. Each place is a file, code of that file, and a line."""
    words: set[str] = set()
    for file, code, line in places:
        lines: list[str] = []
        with guard.Contained("cannot read source for the snapshot"):
            lines = source.as_loaded(file, [] if _is_large(file) else [code], ask_ray=not frames.is_library(file))[0]
        if not (lines and line):
            words.update(code.co_names)
        if not line:
            continue
        depth = 0
        for text in lines[line - 1 : line + 9]:
            words.update(re.findall(r"\w+", text[:1000]))
            depth += sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
            if depth <= 0:
                break
    return words


def add_sources(state: dict[str, Any], find: FindSource, secrets: credentials.Credentials) -> None:
    numbers: dict[str, int | None] = {}
    state["sources"] = []
    room = _SOURCE_CHARS
    for frame in [frame for stack in state["threads"] + state["exceptions"] for frame in stack["frames"][::-1]]:
        if (file := frame["file"]) not in numbers:
            numbers[file] = None
            with guard.Contained("cannot read source for the snapshot"):
                text, is_same = find(file, frame["module"])
                if text and len(text) <= min(_LARGEST_SOURCE, room):
                    room -= len(text)
                    numbers[file] = len(state["sources"])
                    secrets.note_those_in("" if frames.is_library(file) else text)
                    warning = f"{file} had changed since the job loaded it; these lines may not be what ran"
                    state["sources"].append({"file": file, "text": text, "warning": "" if is_same else warning})
        frame["source"] = numbers[file]


def finish(state: dict[str, Any], secrets: credentials.Credentials) -> None:
    """Add the facts and mask the source. Call this after reading the values, which show the job's credentials."""
    command = secrets.masked(credential_rules.NEXT_ITEM.join(credentials.command_line()))
    state["facts"] = {"command": clip(command.replace(credential_rules.NEXT_ITEM, " "), 2000), **_facts()}
    state["packages"] = _packages()
    for saved in state["sources"]:
        if not frames.is_library(saved["file"]):
            saved["text"] = secrets.masked(saved["text"], is_source=True)


def own_source(codes: Mapping[str, Mapping[int, CodeType]], file: str, module: str) -> tuple[str, bool]:
    """A `FindSource` for this process. `codes` has what it runs of each file."""
    is_library = frames.is_library(file)
    if _is_large(file):
        return "".join(source.as_loaded(file, [], ask_ray=False)[0]), _is_older_than_process(file)
    running = [] if is_library and _is_older_than_process(file) else list(codes[file].values())
    lines, is_same = source.as_loaded(file, running, ask_ray=not is_library)
    return "".join(lines), is_same


def tasks_source(digests: Mapping[str, list[bytes]], file: str, module: str) -> tuple[str, bool]:
    """A `FindSource` for a task, given the digests of the code that it ran. Its file may have another path here."""
    here = job.peek(module, "__file__")
    has_same_name = type(here) is str and os.path.basename(here) == os.path.basename(file)
    paths = [file, here] if has_same_name else [file]
    candidates = [source.as_loaded(path, [], ask_ray=not frames.is_library(path))[0] for path in paths]
    texts = ["".join(lines) for lines in candidates if lines]
    fitting = [
        text
        for text in texts
        if not digests.get(file) or len(text) > _LARGEST_COMPILED or set(digests[file]) <= _digests_in(text, file)
    ]
    return [*fitting, *texts, ""][0], bool(fitting)


def _digests_in(text: str, file: str) -> set[bytes]:
    try:
        with job_warnings.ignored():
            codes = outline.with_inner([compile(text, file, "exec", dont_inherit=True)])
    except (SyntaxError, ValueError, RecursionError):
        return set()
    return set(map(task_errors.digest_of, codes))


def _is_large(file: str) -> bool:
    return os.path.isfile(file) and os.path.getsize(file) > _LARGEST_COMPILED


def _is_older_than_process(file: str) -> bool:
    try:
        return os.stat(file).st_ctime < runs.began_at()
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
    """The installed packages' versions. An imported package says its own, since the disk may have a newer one."""
    found: dict[str, str] = {}
    for folder in [path for path in reversed(list(sys.path)) if type(path) is str and path.endswith("-packages")]:
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        for entry in names:
            if match := re.fullmatch(r"([\w.]+)-(.+)\.dist-info", entry):
                found[match[1]] = match[2]
    for name in found:
        if issubclass(type(version := job.peek(name.lower(), "__version__")), str):
            found[name] = str.__getitem__(version, slice(100))
    return dict(sorted(found.items(), key=lambda package: package[0].lower()))
