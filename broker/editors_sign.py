"""While an editor's point stands, keeps up the sign that has every new process of the user's dial for it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time

from ..protocol.points import EDITORS_SIGN
from ..transport import home

log = logging.getLogger("raydbg.broker")
_RENEW_SECONDS = 30.0


class EditorsSign:
    """It is an empty file, whose time says until when it holds. So a broker that is killed leaves none for long."""

    def __init__(self) -> None:
        self._name = os.urandom(6).hex()
        self._renewal: asyncio.TimerHandle | None = None

    def show(self, is_wanted: bool) -> None:
        if is_wanted and self._renewal is None:
            self._put_up()
        elif not is_wanted and self._renewal is not None:
            self._renewal.cancel()
            self._renewal = None
            home.remove(home.path(*EDITORS_SIGN, self._name))
            with contextlib.suppress(OSError):
                os.rmdir(home.path(*EDITORS_SIGN))

    def _put_up(self) -> None:
        self._renewal = asyncio.get_running_loop().call_later(_RENEW_SECONDS, self._put_up)
        try:
            home.put_up_sign(home.path(*EDITORS_SIGN, self._name), time.time() + 4 * _RENEW_SECONDS)
        except OSError as error:
            log.warning("jobs that start now will miss an editor's breakpoints: %s", error)
