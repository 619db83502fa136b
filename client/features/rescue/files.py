"""Reads the files of a reload, on the client's machine."""

from __future__ import annotations

import os
import tokenize
from collections.abc import Sequence
from pathlib import Path

from ....common.errors import BadInput
from ....protocol.features.rescue import LARGEST_RELOAD, SentFile


def named(paths: Sequence[str | os.PathLike[str]]) -> list[SentFile]:
    whole = (Path(os.path.abspath(os.path.expanduser(path))).as_posix() for path in paths)
    return list(map(SentFile, dict.fromkeys(whole)))


def read(paths: Sequence[str | os.PathLike[str]]) -> list[SentFile]:
    """The job checks their syntax, since its Python may be newer than this one."""
    files = named(paths)
    if not files:
        raise BadInput("name the file that you have edited, as in: raydbg reload train.py")
    for file in files:
        if not file.path.endswith(".py"):
            raise BadInput(f"{file.path} is no Python file; only functions can be reloaded")
        try:
            with tokenize.open(file.path) as stream:
                file.text = stream.read(LARGEST_RELOAD + 1)
        except OSError as error:
            raise BadInput(f"cannot read {file.path}: {error.strerror}; give the edited file on this machine") from None
        except (SyntaxError, UnicodeError):
            raise BadInput(f"{file.path} is not in UTF-8, and declares no other encoding; save it as UTF-8") from None
    if sum(len(file.text) for file in files) > LARGEST_RELOAD:
        raise BadInput(f"a reload has at most {LARGEST_RELOAD:,} characters; reload fewer files at a time")
    return files
