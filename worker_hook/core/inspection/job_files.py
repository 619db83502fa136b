"""The Python files that this process runs, or could import. Nothing here runs the job's code."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ...integrations.cloudpickle import sent_code
from ...integrations.torch import dynamo_adapter
from ...runtime import job, live_frames, threads
from . import frames, reloaded

_MOST_ENTRIES = 3000  # Of the folders that are searched. A project's folder may hold a data set too.
_MOST_WRAPPERS = 20


def normal(file: str) -> str:
    return file if file.startswith("<") else os.path.abspath(file)


def ends_with(file: str, end: str) -> bool:
    if end.startswith("/"):
        file, end = reloaded.original_of(file), reloaded.original_of(end)
        return os.path.basename(file) == os.path.basename(end) and os.path.realpath(file) == os.path.realpath(end)
    return f"/{normal(file)}".endswith(f"/{end}")


def module_name(file: str) -> tuple[str, ...]:
    """The file's whole path as the parts of a dotted name. An import uses the last few of them."""
    return tuple(normal(file).removesuffix(".py").removesuffix("/__init__").split("/"))


def loaded() -> list[str]:
    """The files of the job's modules, and of whatever other code is running. One that is reloaded is its copy."""
    files = [job.peek(name, "__file__") for name in list(sys.modules) if not str(name).startswith("raydbg.")]
    files += [sent_code.file_of(code) for code in _running()]
    return list(dict.fromkeys(reloaded.latest(file) for file in files if type(file) is str))


def importable() -> list[str]:
    """The user's own files in and beneath the folders of the import path and the working one, the nearest first."""
    found = []
    entries_left = _MOST_ENTRIES
    folders = deque(folder for folder in _import_path(".") if not frames.is_library(f"{folder}/"))
    seen = set(folders)
    while folders and entries_left > 0:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry, _ in zip(entries, range(entries_left)):
                entries_left -= 1
                if entry.name.endswith(".py"):
                    found.append(entry.path)
                elif entry.name.isidentifier() and entry.path not in seen and entry.is_dir():
                    seen.add(entry.path)
                    folders.append(entry.path)
    return [reloaded.latest(file) for file in found if not frames.is_library(file)]


def on_import_path(relative: str) -> list[str]:
    """The file that an import would take, in a library too."""
    return [file for folder in _import_path() if os.path.isfile(file := os.path.join(folder, relative))][:1]


def code_in(file: str) -> list[CodeType]:
    """The file's code objects: those that are running, and the functions and methods of its module."""
    original = reloaded.original_of(file)
    values = [
        value
        for name in list(sys.modules)
        if job.peek(name, "__file__") == original
        for value in list(_names_of(sys.modules.get(name)).values())
    ]
    values += [
        member for value in values if issubclass(type(value), type) for member in list(_names_of(value).values())
    ]
    codes = [*_running(), *filter(None, map(code_of, values))]
    return [code for code in codes if sent_code.file_of(code) == file and dynamo_adapter.original_of(code) is None]


def named(parts: tuple[str, ...]) -> object:
    """What a dotted name stands for among the job's modules, or in its main one. None if nothing."""
    for start in range(len(parts) - 1, -1, -1):
        found: object = sys.modules.get(".".join(parts[:start]) or "__main__")
        for part in parts[start:]:
            owners = type.__getattribute__(found, "__mro__") if issubclass(type(found), type) else (found,)
            found = next((names[part] for owner in owners if part in (names := _names_of(owner))), None)
        if found is not None:
            return found
    return None


def code_of(value: Any) -> CodeType | None:
    """The code of a function or method, beneath its decorators."""
    code = None
    for _ in range(_MOST_WRAPPERS):
        if type(value) in (staticmethod, classmethod, MethodType):
            value = value.__func__
        elif type(value) is property:
            value = value.fget
        elif type(value) is FunctionType:
            code, value = value.__code__, vars(value).get("__wrapped__")
    return code


def _names_of(value: object) -> Any:
    if issubclass(type(value), type):
        return type.__dict__["__dict__"].__get__(value)
    return object.__getattribute__(value, "__dict__") if issubclass(type(value), ModuleType) else {}


def _running() -> Iterator[CodeType]:
    for _, innermost in threads.of_the_job():
        yield from (frame.f_code for frame in live_frames.outward(innermost) if not frames.is_ours(frame))


def _import_path(*more: str) -> list[str]:
    with contextlib.suppress(OSError):  # The working folder may have been removed.
        return list(dict.fromkeys(os.path.abspath(folder) for folder in [*sys.path, *more] if type(folder) is str))
    return []
