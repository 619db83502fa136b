"""For a process that no client has woken: it finds out whether points stand for its job, and fetches them."""

from __future__ import annotations

from ..frameworks import describe
from . import current
from .points import signpost


def follow_sign() -> str | None:
    """Gives the id under which the broker lists this process, if it holds a point now."""
    if not signpost.is_up(describe.process("").job):
        return None
    from .points import arrival

    agent = current.agent()
    arrival.fetch(agent, agent.points())
    return agent.id if agent.points().holds_any else None
