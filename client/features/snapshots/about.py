"""Says which process a snapshot is of, and what that process ran on."""

from __future__ import annotations

import textwrap
import time

from ....common.text import one_line
from ....protocol import jobs
from ....protocol.features.snapshots import Listed
from ....protocol.ls_entry import iso_time
from .contents import Contents

_OTHERS_NAMED = 4
_FORMAT_1 = (
    "An earlier raydbg saved this, with no classes and no strides. So an attribute is shown as it was stored, even if "
    "a property would give another, and a sum may differ in its last bits."
)
_VERBS = {"exception": "failed", "hang": "hung", "pause": "paused"}
_VERBS.update(memory="was near its memory's limit", time_limit="was near its time limit")


def headline(contents: Contents) -> str:
    header, entry = contents.header, contents.header.entry
    rank = f", rank {entry.rank}" if entry.rank is not None else ""
    job = "".join(f" of job {job_id}" for job_id in jobs.known_ids(entry)[:1])
    job += f" ({header.restart})" if header.restart else ""
    ago = header.ago(time.time())
    if contents.live is not None:
        state = "paused" if contents.live.stopped else "running"
        return one_line(f"{contents.live.name}{rank}{job}, pid {entry.pid} on {entry.host}, is {state}.")
    verb = "found a NaN" if entry.reason == "nan" else _VERBS.get(header.cause, "was saved")
    return one_line(f"Snapshot {entry.id}: {entry.name}{rank}{job}, on {entry.host}, {verb} {ago}.")


def notes(contents: Contents) -> list[str]:
    found = list(contents.state.notes)
    if contents.header.format == 1:
        found.append(_FORMAT_1)
    if contents.others:
        named = ", ".join(map(_name_of, contents.others[:_OTHERS_NAMED]))
        if len(contents.others) > _OTHERS_NAMED:
            named += ", ..."
        is_first = all(contents.header.happened_at <= other.header.happened_at for other in contents.others)
        prefix = "It was the first. " if is_first else ""
        found.append(f"{prefix}Others from the same failure or request, for `raydbg open`: {named}.")
    return [one_line(note) for note in found]


def in_full(contents: Contents) -> str:
    entry, state = contents.header.entry, contents.state
    rows = {"file": contents.path, "time": iso_time(contents.header.happened_at), "pid": entry.pid, **state.facts}
    packages = ", ".join(f"{name}=={version}" for name, version in state.packages.items())
    lines = [headline(contents), *(one_line(f"{name}: {value}") for name, value in {**rows, **entry.labels}.items())]
    return "\n".join(
        [*lines, textwrap.fill(f"packages: {packages[:50_000]}", 100, subsequent_indent="  ", break_on_hyphens=False)]
    )


def _name_of(listed: Listed) -> str:
    entry = listed.entry
    return f"{entry.id} ({entry.name if entry.rank is None else f'rank {entry.rank}'})"
