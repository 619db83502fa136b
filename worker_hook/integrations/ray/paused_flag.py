"""Shows a pause in Ray's state API and dashboard."""

from __future__ import annotations

import contextlib
import sys

from ...runtime import guard
from . import adapter, under_pytest


class PausedFlag:
    """Flags a thread's task as paused. The flag stays on through steps, so that Ray records one pause."""

    def __init__(self) -> None:
        self._entered: contextlib.ExitStack | None = None

    def set(self) -> None:
        if self._entered is None and "ray" in sys.modules:
            self._entered = contextlib.ExitStack()
            with guard.Contained("cannot show the pause in Ray's state API"):
                if (flag := adapter.paused_flag()) is not None:
                    self._entered.enter_context(flag)
                under_pytest.note_pause(has_ended=False)

    def clear(self) -> None:
        entered, self._entered = self._entered, None
        if entered is not None and adapter.is_connected():
            with guard.Contained("cannot clear the pause in Ray's state API"):
                entered.close()
                under_pytest.note_pause(has_ended=True)
