"""The broker's log."""

import logging

from ..common.text import clip, one_line

log = logging.getLogger("raydbg.broker")


def audit(text: str) -> None:
    """Log who did what."""
    log.info("%s", clip(one_line(text), 400))


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


class _WithoutDetails(logging.Logger):
    """A logger that drops aiohttp's reports of malformed requests, whose tracebacks quote them, token and all."""

    def handle(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if error is not None and not type(error).__module__.startswith("aiohttp"):
            log.error("a request failed", exc_info=error)


OF_AIOHTTP = _WithoutDetails("raydbg.http", logging.ERROR)
