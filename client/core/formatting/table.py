"""The table of `raydbg ls`."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

from rich.cells import cell_len

from ....common.formats import count, format_duration, format_ranges, format_ranks, name_ranks
from ....common.table import Table, fit
from ....common.text import one_line
from ....protocol import jobs
from ....protocol.ls_entry import PAUSING, Entry, place
from ....protocol.messages import Skip

FOLD_ABOVE = 8
_COLUMNS = ("ID", "TASK", "JOB", "RANK", "NODE", "WHERE", "STATE", "RESUMES")
_TASK, _JOB, _RANK, _NODE, _WHERE = _MAY_SHRINK = range(1, 6)
_WHY = {
    "muted": "muted",
    "capped": "over RAYDBG_MAX_PAUSES",
    "timed out": "its pause timed out",
    "rank": "left out by RAYDBG_RANKS",
}


def by_line(entries: Iterable[Entry]) -> list[list[Entry]]:
    groups: dict[tuple[str, str, int, str], list[Entry]] = {}
    for entry in entries:
        key = (*entry.site, "") if entry.stopped else (entry.job, entry.state, 0, entry.name)
        groups.setdefault(key, []).append(entry)
    return list(groups.values())


def render(entries: list[Entry], width: int = 80, *, folded: bool = True) -> str:
    rows: list[tuple[list[str], list[str]]] = []
    job_names = jobs.names_among(entries)
    for group in sorted(by_line(entries), key=lambda group: jobs.in_order(job_names.get(group[0].job, ""))):
        group.sort(key=lambda entry: entry.rank or 0)
        for part in [group] if folded and len(group) > FOLD_ABOVE else [[entry] for entry in group]:
            rows.append((_cells(part, job_names), _details(part)))
    table = Table(_COLUMNS, [cells for cells, _ in rows], cell_len)
    table.shrink_to(width, may_shrink=_MAY_SHRINK, keep_end=(_TASK, _JOB, _WHERE))
    lines = [table.line(_COLUMNS)]
    for cells, details in rows:
        lines.append(table.line(cells))
        for index, spell_out in ((_RANK, name_ranks), (_JOB, "job {}".format)):
            if cell_len(cells[index]) > table.widths.get(index, 0):
                details = [spell_out(cells[index]), *details]
        lines += [fit(f"  {detail}", width, cell_len).rstrip() for detail in details]
    return "".join(f"{line}\n" for line in lines)


def footer(entries: list[Entry], skips: list[Skip], width: int = 80, *, whole: bool) -> str:
    """The lines under the table. `whole` says that no selector was given, so an absent rank has truly not paused."""
    stopped = [entry for entry in entries if entry.stopped]
    lines = [f"{count(len(stopped), 'pause')}, holding {held}"] if (held := _held(stopped)) else []
    worlds: dict[tuple[str, ...], list[Entry]] = {}
    for entry in stopped:
        if whole and entry.rank is not None and (entry.world or 0) > 1:
            run = (entry.labels.get(label, "") for label in ("tune.trial_id", "train.run", "slurm.step_id"))
            worlds.setdefault((entry.job, *run), []).append(entry)
    job_names = jobs.names_among(entries)
    for members in worlds.values():
        world = members[0].world or 0
        edges = [
            -1,
            *sorted({entry.rank for entry in members if entry.rank is not None and entry.rank < world}),
            world,
        ]
        if absent := format_ranges(range(low + 1, high) for low, high in zip(edges, edges[1:])):
            trial = members[0].labels.get("tune.trial_id") if len(worlds) > 1 else None
            whose = ""
            if trial:
                whose = f" ({trial})"
            elif job_names:
                whose = f" (job {job_names[members[0].job]})"
            lines.append(f"Not arrived: {name_ranks(absent)} of {world}{whose}")
    lines += [describe_skip(skip) for skip in skips if not skip.ended]
    return "".join(f"{fit(one_line(line), width, cell_len).rstrip()}\n" for line in lines)


def describe_skip(skip: Skip) -> str:
    return one_line(
        f"Skipped {count(skip.hits, 'hit')} at {place(skip.file, skip.line)}: {_WHY.get(skip.why, skip.why)}"
    )


def _cells(part: list[Entry], job_names: dict[str, str]) -> list[str]:
    first = part[0]
    hosts, states = {entry.host for entry in part}, {entry.state for entry in part}
    soonest = min(part, key=lambda entry: entry.resumes_at or math.inf)
    where = ""
    if first.listed:
        where = first.where
    elif len(part) == 1:
        where = f"pid {first.pid}"
    cells = [
        first.id if len(part) == 1 else f"({len(part)})",
        first.name if all(entry.name == first.name for entry in part) else first.function,
        job_names.get(first.job, ""),
        format_ranks(entry.rank for entry in part),
        first.host.partition(".")[0] if len(hosts) == 1 else count(len(hosts), "node"),
        where,
        first.state[:8] if len(states) == 1 else "paused",
        time_left(soonest),
    ]
    return [one_line(cell) for cell in cells]


def time_left(entry: Entry, resumes: str = "") -> str:
    if entry.stopped and (left := entry.seconds_to_job_end(time.time())) is not None:
        return f"job ends in {format_duration(left)}"
    return "" if entry.resumes_at is None else f"{resumes}in {format_duration(entry.resumes_at - time.time())}"


def _details(part: list[Entry]) -> list[str]:
    details = [*dict.fromkeys(entry.exception for entry in part if entry.exception)][:3]
    trials = [*dict.fromkeys(entry.labels["tune.trial_id"] for entry in part if "tune.trial_id" in entry.labels)]
    if trials:
        details.append(f"trial {', '.join(trials)}")
    if part[0].stopped and part[0].warning:
        details.append(part[0].warning)
    for busy in dict.fromkeys(entry.busy for entry in part if entry.busy):
        details.append(f"{', '.join(entry.id for entry in part if entry.busy == busy)[:40]} busy with: {busy}")
    if part[0].state == PAUSING:
        details.append("not back in your code yet; `raydbg continue` takes the request back")
    if len(part) > 1 and part[0].stopped and (held := _held(part)):
        details.append(f"holding {held}")
    return [one_line(detail) for detail in details]


def _held(entries: list[Entry]) -> str:
    processes = {entry.process or entry.id: entry for entry in entries}.values()
    amounts = {"CPU": sum(entry.cpus for entry in processes), "GPU": sum(entry.gpus for entry in processes)}
    return " and ".join(
        f"{amount:g} {name if amount == 1 else name + 's'}" for name, amount in amounts.items() if amount
    )
