"""The files of `profile --output`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .profiled import Profiled

KINDS = {".json": "a trace", ".html": "a flame graph"}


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
