"""What this process has of each file: functions, running frames and globals."""

from __future__ import annotations

import os
from collections.abc import Collection
from types import CodeType, FrameType, FunctionType
from typing import Any

from ....core.inspection import frames, job_files, namespaces, reloaded
from ....integrations.cloudpickle import sent_code
from ....integrations.torch import dynamo_adapter
from ....runtime import live_frames, threads
from .. import functions
from . import pairing
from .pairing import Named


class LiveFile:
    """A version's file is the job's own for the code that it loaded, and a copy for the code of each reload."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.modules: list[dict[str, Any]] = []
        self._functions: dict[str, list[FunctionType]] = {}  # By the version's file.
        self._codes: dict[str, dict[int, Named]] = {}

    def add(self, version_file: str, code: CodeType, function: FunctionType | None) -> None:
        # Before Python 3.11 only the function knows its class, unless `functools.wraps` has renamed it.
        known_as = function.__qualname__ if function and function.__name__ == code.co_name else code.co_name
        name = "" if code.co_name == "<module>" else getattr(code, "co_qualname", known_as)
        codes = self._codes.setdefault(version_file, {})
        if function is not None:
            self._functions.setdefault(version_file, []).append(function)
        for named in [Named(name, code), *pairing.functions_in(code, name)]:
            if pairing.is_function(named.code) and len(named.name) >= len(codes.get(id(named.code), ("",))[0]):
                codes[id(named.code)] = named

    def version_files(self) -> list[str]:
        return list(self._codes)

    def functions(self, version_file: str) -> list[FunctionType]:
        return self._functions.get(version_file, [])

    def named_codes(self, version_file: str) -> list[Named]:
        return list(self._codes.get(version_file, {}).values())

    def codes(self, version_file: str | None = None) -> list[CodeType]:
        files = self.version_files() if version_file is None else [version_file]
        return [named.code for file in files for named in self.named_codes(file)]

    def globals_for(self, class_name: str) -> list[dict[str, Any]]:
        """The globals that a class's methods have, or with "" those of the whole module, if the process has that."""
        found = [function.__globals__ for some in self._functions.values() for function in some]
        whole = [names for names in [*found, *self.modules] if "__loader__" in names]
        of_methods = [
            function.__globals__
            for some in self._functions.values()
            for function in some
            if class_name and function.__qualname__.startswith(f"{class_name}.")
        ]
        return list({id(names): names for names in [*of_methods, *whole][: 1 if class_name else None]}.values())


def running_frames() -> list[FrameType]:
    stacks = (live_frames.outward(innermost) for _, innermost in threads.of_the_job())
    return [frame for stack in stacks for frame in stack if not frames.is_ours(frame)]


def with_names(names: Collection[str], running: list[FrameType]) -> dict[str, LiveFile]:
    """The files that have one of these base names, by their paths."""
    found: dict[str, LiveFile] = {}
    endings = (*names, sent_code.NO_FILE)

    def file_for(version_file: str) -> LiveFile:
        file = reloaded.original_of(version_file)
        return found.setdefault(file, LiveFile(file))

    def add(code: CodeType, function: FunctionType | None) -> None:
        if code.co_filename.endswith(endings) and not dynamo_adapter.is_made_by_dynamo(code):
            version_file = job_files.normal(sent_code.file_of(code))
            if os.path.basename(version_file) in names:
                file_for(version_file).add(version_file, code, function)

    for function in functions.of_the_job():
        add(function.__code__, function)
    for frame in running:
        add(frame.f_code, None)
    for module in namespaces.of_modules().values():
        if type(file := module.get("__file__")) is str and os.path.basename(file) in names:
            file_for(job_files.normal(file)).modules.append(module)
    return found
