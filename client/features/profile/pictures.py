"""The files of `profile --output`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ....common.errors import BadInput
from .profiled import Profiled


def checked(output: str | os.PathLike[str]) -> Path:
    """Refuse a file that could not be written, before any time is spent."""
    file = Path(output).expanduser()
    if file.suffix.lower() not in (".json", ".html"):
        raise BadInput(
            f"--output takes a .json file for a trace, or an .html file for a flame graph; not {file.name!r}"
        )
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; make it, or give another --output")
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise BadInput(f"{file} cannot be written; give another --output")
    return file


def is_trace(file: Path) -> bool:
    return file.suffix.lower() == ".json"


def write(file: Path, processes: Sequence[Profiled], suspects: Sequence[Profiled], title: str) -> str:
    """Gives a sentence for the user."""
    from . import chrome_trace, flame_graph

    if is_trace(file):
        text, how = chrome_trace.render(processes), "Open it in Perfetto or speedscope."
    else:
        text, how = flame_graph.render(processes, suspects, title), "Open it in a browser."
    file.write_text(text, encoding="utf-8")
    return f"Wrote {file}. {how}"
