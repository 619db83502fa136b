"""For a process that no client has woken: it finds out whether anything is armed for its job, and fetches that."""

from __future__ import annotations

from ... import EDITORS
from ...integrations import describe
from ...runtime import environment
from ..armed import marker_writer
from . import current


def follow_marker() -> str | None:
    """Fetch the job's armed items, if a marker says that there are any. Returns the process's id if it holds one."""
    if not (marker_writer.exists_for_job(describe.process("").job) or marker_writer.exists_for_editors()):
        return None
    from ..armed import arrival

    debugger = current.debugger()
    arrival.fetch(debugger, debugger.armed())
    if editors := debugger.armed().editor_ids:  # For children, which may run in another folder.
        environment.replace(EDITORS, " ".join(editors))
    return debugger.id if debugger.armed().holds_any else None


def editors_of_new_ray_job() -> list[str]:
    """The ids of the editors that were attached before this driver began. Its Ray job is theirs from the start."""
    if not marker_writer.exists_for_editors():
        return []
    from ..armed import arrival

    armed_items = current.debugger().armed()
    armed_items.starts_ray_job = True
    arrival.fetch(current.debugger(), armed_items)
    return armed_items.editor_ids
