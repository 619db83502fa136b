"""For a process that no client has woken: it finds out whether points stand for its job, and fetches them."""

from __future__ import annotations

from ... import EDITORS
from ...integrations import describe
from ...runtime import environment
from ..armed import marker_writer
from . import current


def follow_sign() -> str | None:
    """Gives the id under which the broker lists this process, if it holds a point now."""
    if not (marker_writer.is_up(describe.process("").job) or marker_writer.is_up_for_editors()):
        return None
    from ..armed import arrival

    agent = current.agent()
    arrival.fetch(agent, agent.points())
    if editors := agent.points().editor_ids:  # For children, which may run in another folder.
        environment.replace(EDITORS, " ".join(editors))
    return agent.id if agent.points().holds_any else None


def editors_of_new_ray_job() -> list[str]:
    """As a driver connects: those that were attached before it began. Its Ray job is theirs from the start."""
    if not marker_writer.is_up_for_editors():
        return []
    from ..armed import arrival

    holder = current.agent().points()
    holder.starts_ray_job = True
    arrival.fetch(current.agent(), holder)
    return holder.editor_ids
