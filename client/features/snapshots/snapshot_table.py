"""The table of `raydbg snapshots`."""

from __future__ import annotations

import time

from ....common.text import one_line
from ....protocol import jobs
from ....protocol.features.snapshots import Listed
from ...core.formatting.table import column_widths, fit

_COLUMNS = ("ID", "WHEN", "JOB", "TASK", "RANK", "NODE", "WHERE", "SIZE")
_MAY_SHRINK = (2, 3, 5, 6)
_CAUSES = {"hang": "a collective hung", "pause": "it was paused, and nobody came", "request": "saved on request"}


def render(groups: list[list[Listed]], width: int) -> str:
    """An empty line stands between occasions. Within one, a time counts from the first snapshot's."""
    rows = [[_cells(each, group[0]) for each in group] for group in groups]
    widths = column_widths(_COLUMNS, [cells for group in rows for cells in group], _MAY_SHRINK, width)

    def line(cells: list[str]) -> str:
        return "  ".join(fit(cells[index], each, keep_end=index != 5) for index, each in widths.items()).rstrip()

    blocks = []
    for group, its_rows in zip(groups, rows):
        causes = list(map(_cause_of, group))
        lines = []
        for cells, cause, following in zip(its_rows, causes, [*causes[1:], None]):
            lines += [line(cells)] + [fit(f"  {one_line(cause)}", width).rstrip()] * (cause != following)
        blocks.append("\n".join(lines))
    return line(list(_COLUMNS)) + "\n" + "\n\n".join(blocks) + "\n"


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
