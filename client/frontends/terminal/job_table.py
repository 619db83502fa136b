"""The table of `raydbg jobs`."""

from __future__ import annotations

from ....common.formats import count
from ....common.table import Table
from ....common.text import clip, one_line
from ...core.processes.job_list import Job

_COLUMNS = ["ID", "NAME", "NODES", "PROCESSES", "HOOK", "PAUSES"]
_NODES_NAMED = 2


def render(jobs: list[Job]) -> str:
    if not jobs:
        return "No running job was found. If it runs elsewhere, give its route, such as --ssh HOST.\n"
    rows = [[one_line(cell) for cell in _cells(job)] for job in jobs]
    return "".join(f"{line}\n" for line in Table(_COLUMNS, rows).lines())


def _cells(job: Job) -> list[str]:
    hosts = [node.partition(".")[0] for node in job.nodes]
    nodes = ",".join(hosts) if len(hosts) <= _NODES_NAMED else count(len(hosts), "node")
    hook = {True: "on", False: "off", None: "?"}[job.hook]
    return [job.id, clip(job.name, 30), nodes, str(job.processes), hook, str(job.pauses)]
