"""The text of `raydbg memory`: what was found, a row for each group of like processes, and some of their holders."""

from __future__ import annotations

from collections.abc import Sequence

from ....common.formats import format_duration, format_size
from ....common.memory import causes, tables
from ....common.memory.report import Holder
from ....common.table import Table
from ....protocol import node_agent
from .findings import Outlook
from .measured import Measured, name_of

_MOST_FINDINGS, _MOST_ROWS, _MOST_TABLES = 3, 15, 2
_ALIKE_SHARE, _ALIKE_BYTES = 1.25, 50e6
_ODD_SHARE = 1.5
_FULL = 0.9
_NO_HOOK = "With the hook on (PYTHONBREAKPOINT=raydbg.set_trace), this also names the variables and reads the GPUs."

Group = list[Measured]


def lines_of(outlook: Outlook, job: str) -> list[str]:
    groups = _folded(outlook.processes)
    found = [" ".join(finding.sentences()) for finding in outlook.findings[:_MOST_FINDINGS]]
    found = [*(found or _on_largest(outlook.processes)), *_on_odd(groups), *_on_full(outlook.processes)]
    lines = [f"Job {job} {outlook.headline}", *found, "", *_table(groups, outlook)]
    for process in _worth_a_table(outlook, groups):
        entry = process.entry
        where = (
            f" (pid {entry.pid} on {entry.host})"
            if entry.rank is not None and not process.is_child
            else f" on {entry.host}"
        )
        lines += ["", f"In {name_of([process])}{where}:", *tables.of_holders(process.report)]
    if all(process.report.holders is None and not process.report.notes for process in outlook.processes):
        has_hook = any(node_agent.HOOK in process.entry.labels for process in outlook.processes)
        lines += ["", "No process answered, so its variables were not read." if has_hook else _NO_HOOK]
    return lines


def main_holder(outlook: Outlook) -> tuple[Measured, Holder] | None:
    """The holder of the gravest finding that has one. If nothing grows, the largest."""
    if not outlook.findings:
        return _largest(outlook.processes)
    named = [(finding.processes[0], finding.holder) for finding in outlook.findings if finding.holder is not None]
    return named[0] if named else None


def _largest(processes: Sequence[Measured]) -> tuple[Measured, Holder] | None:
    """A forked child has what its parent has, so the parent comes first."""
    pairs = [(process, holder) for process in processes for holder in process.report.holders or ()]
    pairs = [(process, holder) for process, holder in pairs if causes.is_variable(holder)]
    return max(pairs, key=lambda pair: pair[1].bytes * (0.5 if pair[0].is_child else 1), default=None)


def _on_largest(processes: Sequence[Measured]) -> list[str]:
    if (largest := _largest(processes)) is None:
        return []
    process, holder = largest
    return [f"In {name_of([process])}, {causes.statement(holder)}. {causes.mistake_in(holder)}".rstrip()]


def _folded(processes: Sequence[Measured]) -> list[Group]:
    """Processes of one family, with about the same memory and growth. Those that grow come first, then the largest."""
    families: dict[object, list[Group]] = {}
    for process in sorted(processes, key=lambda process: -process.report.pss):
        groups = families.setdefault((process.family, process.rate > 0, process.limit and process.limit.bytes), [])
        if groups and _are_alike(groups[-1][0], process):
            groups[-1].append(process)
        else:
            groups.append([process])
    found = [group for groups in families.values() for group in groups]
    return sorted(found, key=lambda group: (-max(process.rate for process in group), -group[0].report.pss))


def _are_alike(larger: Measured, smaller: Measured) -> bool:
    return larger.report.pss <= max(_ALIKE_SHARE * smaller.report.pss, smaller.report.pss + _ALIKE_BYTES)


def _on_odd(groups: list[Group]) -> list[str]:
    """A sentence on the few that have far more than most of their family."""
    usual = {group[0].family: group for group in sorted(groups, key=lambda group: (len(group), -group[0].report.pss))}
    for group in sorted(groups, key=lambda group: -group[0].report.pss):
        others = usual[group[0].family]
        pss, usual_pss = group[-1].report.pss, others[0].report.pss
        if pss > max(_ODD_SHARE * usual_pss, usual_pss + _ALIKE_BYTES):
            return [
                f"Odd: {format_size(pss)} in {name_of(group)}, against {format_size(usual_pss)} in {name_of(others)}."
            ]
    return []


def _on_full(processes: Sequence[Measured]) -> list[str]:
    for process in processes:
        shared = process.report.shared_memory
        if shared is not None and shared.used > _FULL * shared.bytes and not shared.growth.is_steady:
            files = f" Your files named {shared.files} take {format_size(shared.file_bytes)}." if shared.files else ""
            full = f"{shared.used / shared.bytes:.0%} of its {format_size(shared.bytes)}"
            return [f"/dev/shm on {process.entry.host} is nearly full, at {full}.{files}"]
    return []


def _table(groups: list[Group], outlook: Outlook) -> list[str]:
    will_stop = bool(outlook.findings) and all(finding.may_stop for finding in outlook.findings)
    rows = [_row(group, will_stop=will_stop) for group in groups[:_MOST_ROWS]]
    lines = Table(["PROCESSES", "PSS", "GROWTH", "LIMIT", "IN USE", "TIME LEFT"], rows).lines()
    if more := sum(map(len, groups[_MOST_ROWS:])):
        lines.append(f"and {more:,} more, which --json lists")
    return lines


def _row(group: Group, *, will_stop: bool) -> list[str]:
    """Of the process with the least room."""
    process = min(group, key=lambda process: (process.seconds_left is None, process.seconds_left, process.room))
    rate, limit = max(member.rate for member in group), process.limit
    return [
        name_of(group),
        format_size(group[0].report.pss) + (" each" if len(group) > 1 else ""),
        f"+{causes.rate(rate)}" if rate else "-",
        "-" if limit is None else f"{format_size(limit.bytes)}, {tables.name_of(limit)}",
        "-" if limit is None else f"{(limit.used or 0) / max(limit.bytes, 1):.0%}",
        "-" if process.seconds_left is None or will_stop else format_duration(process.seconds_left),
    ]


def _worth_a_table(outlook: Outlook, groups: list[Group]) -> list[Measured]:
    """One process for each of the first findings. With none, that with the largest holder, and the largest."""
    chosen = [finding.processes[0] for finding in outlook.findings]
    if not chosen:
        largest = _largest(outlook.processes)
        chosen = [largest[0]] if largest else []
        chosen += [group[0] for group in groups[:1] if not any(process in group for process in chosen)]
    with_more = {
        id(process): process for process in chosen if process.report.holders is not None or process.report.notes
    }
    return list(with_more.values())[:_MOST_TABLES]
