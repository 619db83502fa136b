"""Remembers the last few threads that an exception has ended, for `raydbg why`. It keeps none of their values alive."""

from __future__ import annotations

import os

from . import job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_KEPT = 8
_MOST_FRAMES = 30
_noted: list[tuple[int, str, ErrorSummary]] = []  # Each with its process's pid and its thread's name.


class ErrorSummary:
    """What can be said of an error without running any of its methods."""

    def __init__(self, error: BaseException) -> None:
        self.kind = job.name_of_type(error)
        given = vars(BaseException)["args"].__get__(error)[:3]
        self.arguments = [value[:200] for value in given if type(value) is str]
        lines: list[tuple[CodeType, int]] = []
        traceback = vars(BaseException)["__traceback__"].__get__(error)
        while traceback is not None:
            lines.append((traceback.tb_frame.f_code, traceback.tb_lineno))
            traceback = traceback.tb_next
        self.lines = lines[:1] + lines[1:][-_MOST_FRAMES:]  # The outermost frame comes first.


def note(thread: Any, error: BaseException) -> None:
    name = getattr(thread, "__dict__", {}).get("_name")
    _noted.append((os.getpid(), name if type(name) is str else "", ErrorSummary(error)))
    del _noted[:-_KEPT]


def of_this_process() -> list[tuple[str, ErrorSummary]]:
    """Each thread's name and error, the latest first."""
    return [(name, summary) for pid, name, summary in _noted[::-1] if pid == os.getpid()]
