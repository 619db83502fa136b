"""The lines of the broker's log that say who did what."""

import logging

from ..common.text import clip, one_line

_log = logging.getLogger("raydbg.broker")


def audit(text: str) -> None:
    _log.info("%s", clip(one_line(text), 400))
