"""The text of `raydbg profile`: what was found, a row for each group of like processes, and how it was measured."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from ....common.formats import count
from ....common.table import Table
from . import groups, hotspots, operators
from .findings import Findings
from .groups import Work
from .profiled import Profiled
from .time_use import PHASES

_MOST_ROWS = 12
_WIDEST_NAME = 40
_ALIKE = 0.2  # In every phase.
_FEW_LOOKS = 25
_SHOWN = 0.02  # Of one worker's time.


def lines_of(findings: Findings, shown: Sequence[Profiled], job: str) -> list[str]:
    lines = [f"Job {job} {findings.headline}", *findings.sentences, *operators.sentences_on(shown)]
    return [*lines, "", *_table(shown, set(findings.suspects)), "", _on_method(shown)]


def _table(processes: Sequence[Profiled], suspects: set[Profiled]) -> list[str]:
    own = [process for process in processes if not groups.runs_tasks(process)]
    with_code = [process for process in own if process.work_thread.has_users_code or not process.is_ray_worker]
    rows = [
        groups.work_of(groups.name_of(members), (member.time_use for member in members))
        for members in _folded(with_code or own, suspects)
    ]
    seconds = max(process.seconds for process in processes)
    for work in groups.work_of_tasks(processes):
        if work.seconds >= _SHOWN * seconds:
            rows.append(work._replace(name=f"{work.name} ({work.seconds / seconds:.1f} at a time)"))
    table = Table(["PROCESSES", *map(str.upper, PHASES), "COSTLIEST FUNCTION"], list(map(_cells, rows[:_MOST_ROWS])))
    table.widths[0] = min(table.widths[0], _WIDEST_NAME)
    more = [f"and {count(len(rows) - _MOST_ROWS, 'more row')}; --json has every process"] if rows[_MOST_ROWS:] else []
    return table.lines() + more


def _folded(processes: Sequence[Profiled], suspects: set[Profiled]) -> list[list[Profiled]]:
    """Processes of one family that spend their time alike. The suspects and their workers come first."""
    alike: dict[tuple[bool, bool, object], list[list[Profiled]]] = {}
    for process in processes:
        is_suspect = process in suspects or process.parent in suspects
        key = not is_suspect, not process.is_rank and not is_suspect, process.family
        rows = alike.setdefault(key, [])
        if (row := next((row for row in rows if _are_alike(row[0], process)), None)) is None:
            rows.append([process])
        else:
            row.append(process)
    return [row for key in sorted(alike, key=lambda key: key[:2]) for row in alike[key]]


def _are_alike(first: Profiled, second: Profiled) -> bool:
    if min(first.looks, second.looks) < _FEW_LOOKS:  # Then they may differ by chance.
        return True
    return all(abs(first.time_use.phases[phase] - second.time_use.phases[phase]) <= _ALIKE for phase in PHASES)


def _cells(work: Work) -> list[str]:
    costliest = ""
    if (hotspot := hotspots.heaviest(work.busy)) is not None:
        share = hotspots.by_function(work.busy)[hotspot.function] / work.seconds
        costliest = f"{share:.0%} {hotspot}" if share >= _SHOWN else ""
    return [work.name, *(f"{work.phases[phase]:.0%}" for phase in PHASES), costliest]


def _on_method(processes: Sequence[Profiled]) -> str:
    seconds = max(process.seconds for process in processes)
    looks = statistics.median(process.looks for process in processes if process.seconds >= seconds / 2)
    error = math.ceil(100 / math.sqrt(max(looks, 1)))  # Two standard errors, for a share of one half.
    text = f"Sampled {count(len(processes), 'process')} for {seconds:.1f}s. A share may be off by {error} points."
    if inside := sum(process.from_inside for process in processes):
        text += f" {inside:,} looked at themselves, which can add ten points more."
    return text
