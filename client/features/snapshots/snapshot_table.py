"""The table of `raydbg snapshots`."""

from __future__ import annotations

import time

from rich.cells import cell_len

from ....common.table import Table, fit
from ....common.text import one_line
from ....protocol import jobs
from ....protocol.features.snapshots import Listed

_COLUMNS = ("ID", "WHEN", "JOB", "TASK", "RANK", "NODE", "WHERE", "SIZE")
_JOB, _TASK, _NODE, _WHERE = _MAY_SHRINK = (2, 3, 5, 6)
_CAUSES = {"hang": "a collective hung", "pause": "it was paused, and nobody came", "request": "saved on request"}
_CAUSES.update(memory="memory was near its limit", time_limit="the time limit was near")


def render(groups: list[list[Listed]], width: int) -> str:
    """The table, with an empty line between triggers. Within a group, times count from its first snapshot."""
    rows = [[_cells(listed, group[0]) for listed in group] for group in groups]
    table = Table(_COLUMNS, [cells for group in rows for cells in group], cell_len)
    table.shrink_to(width, may_shrink=_MAY_SHRINK, keep_end=set(range(len(_COLUMNS))) - {_NODE})
    blocks = []
    for group, group_rows in zip(groups, rows):
        causes = list(map(_cause_of, group))
        lines = []
        for cells, cause, following in zip(group_rows, causes, [*causes[1:], None]):
            lines.append(table.line(cells))
            if cause != following:
                lines.append(fit(f"  {one_line(cause)}", width, cell_len).rstrip())
        blocks.append("\n".join(lines))
    return table.line(_COLUMNS) + "\n" + "\n\n".join(blocks) + "\n"


def _cause_of(listed: Listed) -> str:
    cause = listed.entry.exception or _CAUSES.get(listed.header.cause, listed.header.cause)
    cause = "the NaN check found one" if listed.entry.reason == "nan" else cause
    return f"({listed.header.restart}) {cause}" if listed.header.restart else cause


def _cells(listed: Listed, first: Listed) -> list[str]:
    entry, moment = listed.entry, listed.header.happened_at
    cells = [
        entry.id,
        listed.header.ago(time.time()) if listed is first else f"+{moment - first.header.happened_at:.2f}s",
        "".join(jobs.known_ids(entry)[:1]),
        entry.name,
        "" if entry.rank is None else str(entry.rank),
        entry.host.partition(".")[0],
        entry.where,
        f"{listed.bytes / 1e6:.0f} MB" if listed.bytes >= 1e6 else f"{listed.bytes / 1e3:.0f} kB",
    ]
    return [one_line(cell) for cell in cells]
