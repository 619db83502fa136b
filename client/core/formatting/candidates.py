"""The error for a selector that had to match exactly one pause."""

from __future__ import annotations

from ....common.errors import ErrorCode, RaydbgError
from ....common.text import one_line
from ....protocol import jobs
from ....protocol.ls_entry import Entry

_CANDIDATES_SHOWN = 20


def no_single_match(selector: str | None, entries: list[Entry]) -> RaydbgError:
    if not entries:
        what = f"no pause matches {selector!r}" if selector not in (None, "all") else "nothing is paused"
        text = f"{what}; see what there is with `raydbg ls`, or wait with `raydbg ls --wait 1`"
        return RaydbgError(text, ErrorCode.NO_MATCH)
    job_names = {key: f"  job {name}" for key, name in jobs.names_among(entries).items()}
    rows = []
    for entry in entries[:_CANDIDATES_SHOWN]:
        row = one_line(f"  {entry.id}  {entry.name}  {entry.where}  {entry.host}{job_names.get(entry.job, '')}")
        rows.append(row if entry.rank is None else f"{row}  rank {entry.rank}")
    if len(entries) > _CANDIDATES_SHOWN:
        rows.append(f"  and {len(entries) - _CANDIDATES_SHOWN} more")
    return RaydbgError("\n".join([f"{len(entries)} pauses match; name one by its id:", *rows]), ErrorCode.AMBIGUOUS)


def to_attach_to(entries: list[Entry]) -> list[Entry]:
    """The paused entries, or if there are none, the threads that have only been asked to pause."""
    return [entry for entry in entries if entry.stopped] or entries
