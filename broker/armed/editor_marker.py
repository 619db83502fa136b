"""Keeps a marker file while an editor's breakpoints are armed, so that new processes of its project dial for them.

An item that was set before its job started has one too, whose project is that job.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import time

from ...protocol.armed import EDITOR_MARKERS, ArmedItem
from ...storage import home
from ..logs import log

_RENEW_SECONDS = 30.0


class EditorMarkers:
    """One marker file for each editor, which describes that editor's project.

    A file's time says until when it is valid, so a killed broker leaves none for long.
    """

    def __init__(self) -> None:
        self._suffix = os.urandom(6).hex()  # Another broker may have the same editor.
        self._written: dict[str, str] = {}  # Each marker's text, by its file.
        self._renewal: asyncio.TimerHandle | None = None

    def update(self, editors: list[ArmedItem]) -> None:
        wanted = {home.path(*EDITOR_MARKERS, f"{item.id}-{self._suffix}"): "\n".join(item.project) for item in editors}
        if wanted == self._written:
            return
        for file in self._written.keys() - wanted.keys():
            home.remove(file)
        with contextlib.suppress(OSError):
            os.rmdir(home.path(*EDITOR_MARKERS))
        self._written = wanted
        self._renew()

    def _renew(self) -> None:
        if self._renewal is not None:
            self._renewal.cancel()
        self._renewal = asyncio.get_running_loop().call_later(_RENEW_SECONDS, self._renew) if self._written else None
        try:
            for file, text in self._written.items():
                home.write_marker(file, time.time() + 4 * _RENEW_SECONDS, text)
        except OSError as error:
            log.warning("jobs that start now will miss an editor's breakpoints: %s", error)
