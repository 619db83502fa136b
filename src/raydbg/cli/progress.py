"""Tells the user, on stderr, what a command is waiting for once it has taken a while."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING

from ..common.text import one_line

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 10.0  # Between two lines, where stderr cannot redraw one.


class Progress:
    def __init__(self) -> None:
        self._began = self._logged = time.monotonic()
        self._live: Live | None = None

    def show(self, text: str) -> None:
        """An empty text takes the line away."""
        now = time.monotonic()
        line = f"{one_line(text)} ({now - self._began:.0f}s)" if text and now > self._began + _QUIET_SECONDS else ""
        if not line:
            if self._live is not None:
                self._live.stop()
                self._live = None
        elif sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._draw(line)
        elif now > self._logged + _LOG_SECONDS:
            self._logged = now
            print(line, file=sys.stderr, flush=True)

    def _draw(self, line: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        text = Text(line, no_wrap=True, overflow="ellipsis")
        if self._live is None:
            # rich's `Status` would send the command's stdout to stderr while the line shows.
            console = Console(stderr=True)
            self._live = Live(text, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
            self._live.start(refresh=True)
        self._live.update(text)
