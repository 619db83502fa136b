"""Tells the user, on stderr, what a command is waiting for once it has taken a while."""

from __future__ import annotations

import shutil
import sys
import time

from ..common.text import clip, one_line

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 10.0  # Between two lines, where stderr is no terminal.


class Progress:
    def __init__(self) -> None:
        self._began = self._logged = time.monotonic()
        self._width = 0  # Of the line that is showing.

    def show(self, text: str) -> None:
        """An empty text takes the line away."""
        now = time.monotonic()
        line = f"{one_line(text)} ({now - self._began:.0f}s)" if text and now > self._began + _QUIET_SECONDS else ""
        if not sys.stderr.isatty():
            if line and now > self._logged + _LOG_SECONDS:
                self._logged = now
                print(line, file=sys.stderr, flush=True)
        elif line or self._width:
            line = clip(line, shutil.get_terminal_size().columns - 1)
            print(f"\r{line.ljust(self._width)}\r", end="", file=sys.stderr, flush=True)
            self._width = len(line)
