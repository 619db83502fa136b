"""One process's memory as text."""

from __future__ import annotations

from ..formats import count, format_size
from ..table import Table
from ..text import one_line
from . import causes, report
from .report import HOST, OBJECT_STORE, Device, Holder, Limit, Report

FILES = "(libraries and mapped files)"
UNACCOUNTED = "(not accounted for)"
OVERCOUNTED = "(shared with other processes, or counted twice)"
_LIMITS = {
    report.CGROUP: "the cgroup's limit",
    report.SLURM: "Slurm's limit",
    report.SLURM_REQUEST: "the request to Slurm",
    report.RAY: "Ray's threshold for the node",
    report.NODE: "the node's memory",
    report.ULIMIT: "ulimit -v",
}
_ROWS_SHOWN = 8
_LEAST_SHARE_SHOWN = 0.005
_LEAST_SHARE_BLAMED = 0.1


def name_of(limit: Limit) -> str:
    return _LIMITS.get(limit.kind, "a limit")


def rows_in(found: Report, place: str) -> list[Holder]:
    """The holders in one place, with the rows that make them add up to the PSS, or to a device's allocated bytes."""
    if found.holders is None:
        return []
    rows = [holder for holder in found.holders if holder.place == place]
    if place == HOST:
        rows.append(Holder(FILES, found.files))
        total, growth = found.pss, found.growth.steady_rate
    elif device := next((device for device in found.devices if device.name == place), None):
        total, growth = device.allocated, device.growth.steady_rate
    else:
        return rows
    rest = Holder(UNACCOUNTED, total - sum(row.bytes for row in rows), place=place)
    rest.is_estimate = any(row.is_estimate for row in rows)
    unexplained = growth - sum(row.growth_per_second for row in rows)
    rest.growth_per_second = unexplained if unexplained > growth / 4 else 0.0
    if rest.bytes < 0:
        rest.path = OVERCOUNTED
    return sorted([*rows, rest], key=lambda row: -row.bytes)


def places_of(found: Report) -> list[str]:
    places = [HOST, *(device.name for device in found.devices), *(holder.place for holder in found.holders or ())]
    return list(dict.fromkeys(places))


def describe_device(device: Device) -> str:
    figures = [
        f"{format_size(device.allocated)} allocated, {format_size(device.reserved)} reserved",
        f"{format_size(device.peak)} at the peak, of {format_size(device.total)}",
    ]
    fragmented = f" {format_size(device.fragmented)} is free only in fragments." if device.fragmented else ""
    retries = f" The allocator has run short {count(device.retries, 'time')}." if device.retries else ""
    return f"{device.name}: {', '.join(figures)}.{fragmented}{retries}"


def of_holders(found: Report) -> list[str]:
    """A table for each place."""
    lines = []
    for place in places_of(found):
        device = next((device for device in found.devices if device.name == place), None)
        if device is not None:
            lines.append(describe_device(device))
        elif place != HOST:
            lines.append("In Ray's object store:" if place == OBJECT_STORE else f"On {place}:")
        lines += _table(rows_in(found, place))
    return [*lines, *map(one_line, found.notes)]


def in_full(found: Report) -> list[str]:
    """For a process that has been looked at only once."""
    limit = tightest(found)
    in_use = f", and {format_size(limit.used)} of that is in use" if limit and limit.used is not None else ""
    under = f" Its limit is {format_size(limit.bytes)} ({name_of(limit)}){in_use}." if limit else ""
    lines = [f"This process has {format_size(found.pss)} (PSS).{under}"]
    for place in places_of(found):
        rows = rows_in(found, place)
        large = [row for row in rows if row.bytes >= _LEAST_SHARE_BLAMED * rows[0].bytes and causes.mistake_in(row)]
        lines += [one_line(f"{causes.statement(row)}. {causes.mistake_in(row)}") for row in large[:1]]
    return [*lines, *of_holders(found)]


def tightest(found: Report) -> Limit | None:
    """The limit with the least room. One that the process is past already is evidently not enforced."""
    in_force = [limit for limit in found.limits if limit.used is not None or limit.bytes > found.pss - found.files]
    return min(in_force, key=lambda limit: limit.bytes - (limit.used or found.pss - found.files), default=None)


def _table(rows: list[Holder]) -> list[str]:
    total = sum(row.bytes + row.unwritten for row in rows if row.bytes > 0)
    variables = [row for row in rows if causes.is_variable(row)]
    large = [row for row in variables if row.bytes + row.unwritten >= _LEAST_SHARE_SHOWN * total][:_ROWS_SHOWN]
    shown = [
        row for row in rows if row in large or row.growth_per_second or row.path in (FILES, UNACCOUNTED, OVERCOUNTED)
    ]
    if others := [row for row in rows if row not in shown]:
        is_estimate = any(row.is_estimate for row in others)
        shown.append(Holder(report.OTHER_VARIABLES, sum(row.bytes for row in others), is_estimate=is_estimate))
    shown.sort(key=lambda row: (not causes.is_variable(row), -row.bytes))
    table = Table(["SIZE", "GROWTH", "HOLDER", "WHAT"], [_cells(row) for row in shown])
    if not any(row.growth_per_second for row in shown):
        del table.widths[1]
    return [f"  {line}" for line in table.lines()] if shown else []


def _cells(row: Holder) -> list[str]:
    what = [row.what]
    if row.graphs:
        what.append("with its graph" if row.graphs == 1 else f"with {row.graphs:,} graphs")
    if row.unwritten:
        what.append(f"and {format_size(row.unwritten)} not yet written")
    what.append(causes.scope_of(row))
    size = format_size(row.bytes)
    if row.is_partial:
        size = f">{size}"
    elif row.is_estimate and row.bytes > 0:
        size = f"~{size}"
    growth = f"+{causes.rate(row.growth_per_second)}" if row.growth_per_second else ""
    return [size, growth, one_line(row.path), one_line(", ".join(filter(None, what)))]
