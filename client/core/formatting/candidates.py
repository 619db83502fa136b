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
    rows = [
        one_line(f"  {each.id}  {each.name}  {each.where}  {each.host}{job_names.get(each.job, '')}")
        + f"  rank {each.rank}" * (each.rank is not None)
        for each in entries[:_CANDIDATES_SHOWN]
    ]
    rows += [f"  and {len(entries) - len(rows)} more"] * (len(entries) > len(rows))
    return RaydbgError("\n".join([f"{len(entries)} pauses match; name one by its id:", *rows]))


def to_attach_to(entries: list[Entry]) -> list[Entry]:
    """A thread that has only been asked to pause is meant only where none has paused."""
    return [entry for entry in entries if entry.stopped] or entries
