"""While an editor's point stands, keeps up the sign that has new processes of its project dial for it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time

from ...protocol.armed import EDITOR_MARKERS, ArmedItem
from ...storage import home

log = logging.getLogger("raydbg.broker")
_RENEW_SECONDS = 30.0


class EditorsSigns:
    """Each describes a project, and its time says until when it holds. So a killed broker leaves none for long."""

    def __init__(self) -> None:
        self._ending = os.urandom(6).hex()  # Another broker may have the same editor.
        self._shown: dict[str, str] = {}  # The text of each, by its file.
        self._renewal: asyncio.TimerHandle | None = None

    def show(self, editors: list[ArmedItem]) -> None:
        wanted = {home.path(*EDITOR_MARKERS, f"{item.id}-{self._ending}"): "\n".join(item.project) for item in editors}
        if wanted == self._shown:
            return
        for file in self._shown.keys() - wanted.keys():
            home.remove(file)
        with contextlib.suppress(OSError):
            os.rmdir(home.path(*EDITOR_MARKERS))
        self._shown = wanted
        self._put_up()

    def _put_up(self) -> None:
        if self._renewal is not None:
            self._renewal.cancel()
        self._renewal = asyncio.get_running_loop().call_later(_RENEW_SECONDS, self._put_up) if self._shown else None
        try:
            for file, text in self._shown.items():
                home.write_marker(file, time.time() + 4 * _RENEW_SECONDS, text)
        except OSError as error:
            log.warning("jobs that start now will miss an editor's breakpoints: %s", error)
