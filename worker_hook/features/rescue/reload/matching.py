"""Which of the job's files the client's file stands for. The two machines may keep the project in any folders."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from .....common.errors import RaydbgError
from .....protocol.features.rescue import SentFile
from ....core.inspection import frames, job_files, source
from . import pairing, versions
from .live_code import LiveFile


def files_meant(path: str, known: Iterable[str]) -> list[str]:
    """The files that are imported under the longest ending of this path. Ray may have given a worker two copies.

    If there is none, it is the one file of the user's that has this name.
    """
    name = os.path.basename(path)
    same_name = [file for file in dict.fromkeys(known) if os.path.basename(file) == name]
    if path in same_name and not any(_imported_as(file) == _imported_as(path) for file in same_name if file != path):
        return [path]
    users = [file for file in same_name if not frames.is_library(file)]
    # A library's file counts only with its package's name, since the user's own random.py is not Python's.
    fitting = [file for file in same_name if path.endswith(_imported_as(file)) and (file in users or _depth(file) > 1)]
    if fitting:
        deepest = max(map(_depth, fitting))
        return [file for file in fitting if _depth(file) == deepest]
    if len(set(map(_imported_as, users))) > 1:
        names = " and ".join(sorted(users)[:2])
        raise RaydbgError(f"{name} may mean {names}; keep it in a folder of the same name as in the job")
    return users


def originals_of_copy(sent: SentFile, live: dict[str, LiveFile]) -> list[str]:
    """The loaded files of which the client's is an edited copy, in a folder such as fix/ inside the project.

    That copy could be imported itself. But then it would be read from the disk, and need no reload.
    """
    if not sent.is_copy and "".join(source.of_file(sent.path)).strip() != sent.text.strip():
        return []
    new = {function.name for function in pairing.functions_in(versions.compiled(sent.text, sent.path, False).plain)}

    def is_alike(file: LiveFile) -> bool:
        old = {named.name for version in file.version_files() for named in file.named_codes(version)}
        return 2 * len(old & new) >= len(old)

    fitting = [file for file in live.values() if sent.path.endswith(_imported_as(file.file))]
    return [file.file for file in fitting if is_alike(file) and not frames.is_library(file.file)]


def _imported_as(file: str) -> str:
    """The end of the file's path that an import names, with a slash before it."""
    folders = [job_files.normal(folder) for folder in sys.path if type(folder) is str]
    root = max((folder for folder in folders if file.startswith(f"{folder}/")), key=len, default=os.path.dirname(file))
    return file[len(root.rstrip("/")) :]


def _depth(file: str) -> int:
    return _imported_as(file).count("/")
