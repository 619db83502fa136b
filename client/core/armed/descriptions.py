"""Says in words what is armed, and how it stands in each process."""

from __future__ import annotations

import contextlib
import os
import time
import tokenize

from ....common import locations
from ....common.errors import BadInput
from ....common.formats import count, format_duration, name_ranks
from ....common.text import one_line
from ....protocol import armed as armed_protocol
from ....protocol import fold
from ....protocol.armed import Report
from ....protocol.ls_entry import place
from ....protocol.messages import Group
from ..formatting import answers
from .status import Armed

_NAMES = {
    armed_protocol.EDITOR: "Breakpoints of the editor",
    armed_protocol.BREAKPOINT: "Breakpoint",
    armed_protocol.LOGPOINT: "Logpoint",
    armed_protocol.FROM_SETTING: "RAYDBG_BREAK's breakpoint",
    armed_protocol.NAN: "NaN check",
    armed_protocol.NAN_FROM_SETTING: "RAYDBG_NAN's check",
    armed_protocol.PAUSE_REQUEST: "Request to pause",
    armed_protocol.LOST_SESSION: "Breakpoints of the lost session",
}
_NAN_CHECKS = (armed_protocol.NAN, armed_protocol.NAN_FROM_SETTING)


def describe(armed: Armed) -> str:
    return f"{_headline(armed)}\n{statuses(armed)}"


def cleared(armed: Armed) -> str:
    rows = [f"{_name_of(armed)} is cleared."]
    rows += [
        f"  {_members(group, {})} will hear of that later: {group.error}"
        for report, group in armed.statuses
        if report is None
    ]
    if armed.kind in (armed_protocol.FROM_SETTING, armed_protocol.NAN_FROM_SETTING):
        rows.append(f"  A process that starts from now on still finds it in {armed.kind}.")
    return "".join(f"{one_line(row)}\n" for row in rows)


def _name_of(armed: Armed) -> str:
    at = "of" if armed.kind in _NAN_CHECKS else "at"
    return one_line(f"{_NAMES.get(armed.kind, armed.kind)} {armed.id} {at} {armed.location}")


def _headline(armed: Armed) -> str:
    is_narrowed = armed.on not in ("all", f"job={armed.job}")
    parts = [_name_of(armed), f" in job {armed.job}" * bool(armed.job), f" on {armed.on}" * is_narrowed]
    parts += [f" if {armed.condition}" * bool(armed.condition), f": {armed.message}" * (armed.message is not None)]
    if armed.expires_at is not None:
        stops = {0: "every time", 1: "once"}.get(armed.hits, f"{armed.hits:,} times")
        left = armed.expires_at - time.time()
        left = left if left < 300 else round(left / 60) * 60
        parts += [
            f"; each process stops {stops}" * (armed.kind != armed_protocol.NAN),
            f"; expires in {format_duration(left)}",
        ]
    return one_line("".join(parts))


def statuses(armed: Armed) -> str:
    """A row for each state, and then each line that was taken."""
    names = answers.job_names([each.group for each in armed.statuses])
    rows = [
        f"  {_members(group, names)}: {group.error if report is None else _state(report)}"
        for report, group in armed.statuses
    ]
    taken = {(it.file, it.line, it.digest): it for it, _ in armed.statuses if it is not None and it.text}
    for report in taken.values():
        rows.append(f"    {report.line} | {report.text}")
        if (own := _own_copy(report)) is not None:
            rows.append(f"  Your {own} differs from the file that runs, whose line {report.line} is the one above.")
    return "".join(f"{one_line(row)}\n" for row in rows or ["  No process holds it now."])


def _members(group: Group, names: answers.JobNames) -> str:
    if names or group.count == len(fold.ranks_of(group)):
        return answers.name_members(group, names)
    return count(group.count, "process") + (f" ({name_ranks(group.ranks)})" if group.ranks else "")


def _state(report: Report) -> str:
    where, detail = place(report.file, report.line), f"; {report.detail}" * bool(report.detail)
    if report.kind in (armed_protocol.PAUSE_REQUEST, armed_protocol.LOST_SESSION):
        return "running"
    stops = f", stopped {count(report.hits, 'time')}" * bool(report.hits)
    if report.kind in _NAN_CHECKS and report.state != armed_protocol.OFF:
        return (
            f"on for {report.detail}{stops}"
            if report.state == armed_protocol.SET
            else f"waiting for the import of {report.detail}"
        )
    return {
        armed_protocol.SET: f"set at {report.file}:{report.line}{_move(report)}{stops}{detail}",
        armed_protocol.WAITING: f"waiting for the import of {report.file}{_move(report)}",
        armed_protocol.COMPILED: f"inside compiled code, where it cannot fire{detail}",
        armed_protocol.MISSING: report.detail,
        armed_protocol.AMBIGUOUS: f"ambiguous; give enough to tell these apart: {report.detail}",
        armed_protocol.NO_CODE: f"no code on that line of {report.file}, or after it{detail}",
        armed_protocol.MUTED: f"set, but muted; undo that with: raydbg unmute {where}",
        armed_protocol.DONE: f"set at {report.file}:{report.line}{_move(report)}{stops}, and done{detail}",
        armed_protocol.OFF: f"turned off: {report.detail}",
    }.get(report.state, report.state)


def _move(report: Report) -> str:
    with contextlib.suppress(BadInput):
        if (asked := locations.parse(report.location).line) not in (0, report.line):
            return f" (moved from line {asked} to {report.line}, the next that has code)"
    return ""


def _own_copy(report: Report) -> str | None:
    """The file of that name in this folder, if its text is not that which runs."""
    parts = report.file.split("/")
    paths = [os.path.join(*parts[start:]) for start in range(1, len(parts))] if "-packages/" not in report.file else []
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError, SyntaxError, ValueError), tokenize.open(path) as stream:
            return None if locations.digest(stream.read()) == report.digest else path
    return None
