"""Checks the file of an --output, so that one which could not be written is refused before any time is spent."""

from __future__ import annotations

import os
from pathlib import Path

from ....common.errors import BadInput


def checked(output: str | os.PathLike[str], kinds: dict[str, str]) -> Path:
    """`kinds` says what each suffix stands for."""
    file = Path(output).expanduser()
    if file.suffix.lower() not in kinds:
        choices = ", or ".join(f"{suffix} for {kind}" for suffix, kind in kinds.items())
        raise BadInput(f"--output takes a file that ends in {choices}; not {file.name!r}")
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; make it, or give another --output")
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise BadInput(f"{file} cannot be written; give another --output")
    return file
