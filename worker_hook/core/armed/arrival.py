"""How a process comes by points without being woken for them: from a sign as it starts, or from RAYDBG_BREAK."""

from __future__ import annotations

from ....common.text import one_line
from ....protocol import armed
from ...runtime import guard
from . import marker_writer
from .armed_items import Holder
from .host import Host

_WAIT_SECONDS = 3.0
_TRYING_SECONDS = 60.0  # Its broker may be restarting.


def fetch(host: Host, holder: Holder) -> None:
    """Dial the broker, and take up its points before this thread goes on."""
    holder.has_heard = holder.has_heard and host.link.up
    host.watch(0.0, _TRYING_SECONDS)
    if host.link.wait(lambda: holder.has_heard or host.link.problem, _WAIT_SECONDS) and holder.has_heard:
        holder.settle()
        if not (holder.holds_any or holder.has_heard_of(host.job)):
            marker_writer.take_down(host.job)
        with host.reactor:
            host.rest()


def warn_of_bad_locations(holder: Holder) -> None:
    """As the program ends, since nobody has been told that a location of RAYDBG_BREAK was never found."""
    for each in holder.from_setting:
        each.site.search()
        finding = each.site.finding
        trouble = {
            armed.MISSING: finding.detail,
            armed.AMBIGUOUS: f"it may mean {finding.detail}; give more of the name",
            armed.NO_CODE: f"no code is on that line or after it; {finding.detail}",
            armed.COMPILED: finding.detail,
        }
        if finding.state in trouble:
            guard.warn(one_line(f"the breakpoint at {each.point.location} was never set: {trouble[finding.state]}"))
