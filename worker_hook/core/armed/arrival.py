"""How a process comes by points without being woken for them: from a sign as it starts, or from RAYDBG_BREAK."""

from __future__ import annotations

from ....protocol import points
from ....protocol.text import one_line
from ...support import guard
from . import signpost
from .holder import Holder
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
            signpost.take_down(host.job)
        with host.reactor:
            host.rest()


def warn_of_bad_locations(holder: Holder) -> None:
    """As the program ends, since nobody has been told that a location of RAYDBG_BREAK was never found."""
    for each in holder.from_setting:
        each.site.search()
        finding = each.site.finding
        trouble = {
            points.MISSING: finding.detail,
            points.AMBIGUOUS: f"it may mean {finding.detail}; give more of the name",
            points.NO_CODE: f"no code is on that line or after it; {finding.detail}",
            points.COMPILED: finding.detail,
        }
        if finding.state in trouble:
            guard.warn(one_line(f"the breakpoint at {each.point.location} was never set: {trouble[finding.state]}"))
