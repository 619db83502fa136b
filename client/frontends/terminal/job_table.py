"""The table of `raydbg jobs`."""

from __future__ import annotations

import time

from ....common.formats import count, format_duration
from ....common.table import Table
from ....common.text import clip, one_line
from ...core.processes.job_list import Job

_COLUMNS = ["ID", "NAME", "NODES", "PROCESSES", "HOOK", "PAUSES"]
_WITH_ENDED = [*_COLUMNS[:3], "STATE", "ENDED", "SNAPSHOTS"]
_NODES_NAMED = 2


def render(jobs: list[Job], *, with_ended: bool = False) -> str:
    if not jobs:
        what = "running or recent" if with_ended else "running"
        return f"No {what} job was found. If it runs elsewhere, give its route, such as --ssh HOST.\n"
    columns, cells_of = (_WITH_ENDED, _cells_with_state) if with_ended else (_COLUMNS, _cells)
    rows = [[one_line(cell) for cell in cells_of(job)] for job in jobs]
    return "".join(f"{line}\n" for line in Table(columns, rows).lines())


def _cells_with_state(job: Job) -> list[str]:
    if job.ended_at is None:
        return [*_cells(job)[:3], job.state, "", ""]
    return [*_cells(job)[:3], job.state, f"{format_duration(time.time() - job.ended_at)} ago", str(job.snapshots)]


def _cells(job: Job) -> list[str]:
    hosts = [node.partition(".")[0] for node in job.nodes]
    nodes = ",".join(hosts) if len(hosts) <= _NODES_NAMED else count(len(hosts), "node")
    hook = {True: "on", False: "off", None: "?"}[job.hook]
    return [job.id, clip(job.name, 30), nodes, str(job.processes), hook, str(job.pauses)]
