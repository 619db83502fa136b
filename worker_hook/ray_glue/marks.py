"""Shows a pause in Ray's state API and dashboard."""

from __future__ import annotations

import contextlib
import sys

from .. import guard
from . import adapter


class Marks:
    """They stay on through steps, since each change is a call to the GCS."""

    def __init__(self) -> None:
        self._entered: contextlib.ExitStack | None = None

    def set(self) -> None:
        if self._entered is None and "ray" in sys.modules:
            self._entered = contextlib.ExitStack()
            with guard.Contained("cannot show the pause in Ray's state API"):
                for mark in adapter.pause_marks():
                    self._entered.enter_context(mark)

    def clear(self) -> None:
        entered, self._entered = self._entered, None
        if entered is not None and adapter.is_connected():
            with guard.Contained("cannot clear the pause in Ray's state API"):
                entered.close()
