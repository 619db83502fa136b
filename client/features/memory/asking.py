"""Has a job's processes watched, and puts the answer together."""

from __future__ import annotations

import dataclasses
import shlex
from typing import Any

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import count
from ....common.text import one_line
from ....protocol import node_agent
from ....protocol.features.memory import WATCH, WatchOptions
from ....protocol.ls_entry import Entry
from ....protocol.operations import GLOBALS
from ...core.formatting import families
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from . import findings, measured, summary
from .findings import Outlook
from .measured import Measured

_WALKS_SECONDS = 3.0  # Beyond the sample, at worst.


@dataclasses.dataclass
class Memory:
    text: str
    processes: list[Measured]

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "processes": [process.to_json() for process in self.processes]}


def examine(process_list: ProcessList, seconds: float, route_words: list[str]) -> Memory:
    """All of the job is measured, since its processes share their limits. Only the chosen ones are walked and shown."""
    chosen = process_list.chosen()
    jobs = job_list.whole_jobs(process_list, chosen)
    entries = [entry for members in jobs.values() for entry in members]
    processes, left_out = _measure(process_list, seconds, entries, chosen)
    if findings.needs_second_sample(processes, seconds):
        earlier, (processes, left_out) = processes, _measure(process_list, seconds, entries, chosen)
        findings.drop_swings(processes, earlier, seconds)
        measured.add_limits(processes)
    meant = {entry.process for entry in chosen}
    processes = [process for process in processes if process.entry.process in meant]
    if not processes:
        raise RaydbgError("\n  ".join(["no process of this job could be measured", *left_out]))
    outlook, job = findings.judge(processes, seconds), ",".join(jobs)
    lines = summary.lines_of(outlook, job)
    lines += [f"Left out: {reason}." for reason in (*left_out, *process_list.left_out())]
    if (found := summary.main_holder(outlook)) is not None:
        process, holder = found
        scope = ["--frame", holder.function or GLOBALS, *(["--thread", holder.thread] if holder.thread else [])]
        words = ["eval", _selector_of(process, job), holder.path, "--running", *scope, *route_words]
        lines.append(f"To look at it: {shlex.join(['raydbg', *words])}")
    return Memory("\n".join(map(one_line, lines)), processes)


def look(process_list: ProcessList, seconds: float, entries: list[Entry], walked: list[Entry]) -> Outlook:
    """For `why`, which has seen that `walked` grow."""
    return findings.judge(_measure(process_list, seconds, entries, walked)[0], seconds)


def _measure(
    process_list: ProcessList, seconds: float, entries: list[Entry], walked: list[Entry]
) -> tuple[list[Measured], list[str]]:
    """The processes that have answered, and why the others have not."""
    by_id = {entry.id: entry for entry in job_list.one_for_each_process(entries)}
    not_launchers = [entry for entry in walked if entry.labels.get(node_agent.ROLE) != node_agent.LAUNCHER]
    options = WatchOptions(seconds, sorted({entry.process for entry in not_launchers}))
    processes, left_out = [], []
    for group in process_list.look(
        WATCH, options, list(by_id.values()), native=False, seconds=seconds + _WALKS_SECONDS
    ):
        if (report := WATCH.result_of(group)) is not None:
            processes += [Measured(by_id[entry_id], report) for entry_id in group.ids]
        elif group.code is not ErrorCode.ENDED or len(by_id) == len(group.ids):
            left_out.append(f"{count(len(group.ids), 'process')}: {group.error or 'its answer cannot be read'}")
    processes.sort(key=lambda process: families.by_rank(process.entry))
    measured.add_limits(processes)
    return processes, left_out


def _selector_of(process: Measured, job: str) -> str:
    entry = process.entry
    is_rank = entry.rank is not None and not process.is_child
    return f"job={job},rank={entry.rank}" if is_rank else f"job={job},pid={entry.pid}"
