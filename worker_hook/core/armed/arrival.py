"""How a process that has found a marker file gets its job's armed items, without being woken for them."""

from __future__ import annotations

from . import marker_writer
from .armed_items import ArmedItems
from .host import ArmedHost

_WAIT_SECONDS = 3.0
_TRYING_SECONDS = 60.0  # Its broker may be restarting.


def fetch(host: ArmedHost, armed_items: ArmedItems) -> None:
    """Dial the broker, and take up its armed items before this thread continues."""
    armed_items.has_heard = armed_items.has_heard and host.link.up
    host.watch(0.0, _TRYING_SECONDS)
    if host.link.wait(lambda: armed_items.has_heard or host.link.problem, _WAIT_SECONDS) and armed_items.has_heard:
        armed_items.settle()
        if not (armed_items.holds_any or armed_items.has_heard_of(host.job)):
            marker_writer.remove_for_job(host.job)
        with host.reactor:
            host.unlist()
