"""Says in words what is armed, and its state in each process."""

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
_AHEAD = (
    "  No process holds it now. Each takes it as it starts, and `raydbg breakpoints` then shows if the place exists. "
    "Its time does not run while the job is pending."
)
_NAN_CHECKS = (armed_protocol.NAN, armed_protocol.NAN_FROM_SETTING)


def describe(armed: Armed) -> str:
    if armed.kind == armed_protocol.RELOAD:
        detail = next(report.detail for report, _ in armed.statuses if report)
        headline = one_line(f"Reload {armed.id} of {armed.location} in job {armed.job}, {detail}")
        return f"{headline}\n  Take the last one back with: raydbg reload --undo\n"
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
    text = _name_of(armed)
    if armed.job:
        text += f" in job {armed.job}"
    if is_narrowed:
        text += f" on {armed.on}"
    if armed.condition:
        text += f" if {armed.condition}"
    if armed.message is not None:
        text += f": {armed.message}"
    if armed.expires_at is not None:
        if armed.kind != armed_protocol.NAN:
            stops = {0: "every time", 1: "once"}.get(armed.hits, f"{armed.hits:,} times")
            text += f"; each process stops {stops}"
        left = armed.expires_at - time.time()
        left = left if left < 300 else round(left / 60) * 60
        text += f"; expires in {format_duration(left)}"
    return one_line(text)


def statuses(armed: Armed) -> str:
    """A row for each state, and then the source of each line on which the item is set."""
    names = answers.job_names([status.group for status in armed.statuses])
    rows = [
        f"  {_members(group, names)}: {group.error if report is None else _state(report)}"
        for report, group in armed.statuses
    ]
    by_line = {
        (report.file, report.line, report.digest): report
        for report, _ in armed.statuses
        if report is not None and report.text
    }
    for report in by_line.values():
        rows.append(f"    {report.line} | {report.text}")
        if (own := _own_copy(report)) is not None:
            rows.append(f"  Your {own} differs from the file that runs, whose line {report.line} is the one above.")
    if not rows:
        rows = [_AHEAD if armed.is_set_ahead else "  No process holds it now."]
    return "".join(f"{one_line(row)}\n" for row in rows)


def _members(group: Group, names: answers.JobNames) -> str:
    if names or group.count == len(fold.ranks_of(group)):
        return answers.name_members(group, names)
    return count(group.count, "process") + (f" ({name_ranks(group.ranks)})" if group.ranks else "")


def _state(report: Report) -> str:
    where = place(report.file, report.line)
    detail = f"; {report.detail}" if report.detail else ""
    if report.kind in (armed_protocol.PAUSE_REQUEST, armed_protocol.LOST_SESSION):
        return "running"
    stops = f", stopped {count(report.hits, 'time')}" if report.hits else ""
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
    """The path of the same-named file under the current folder, if its text differs from the file that runs."""
    parts = report.file.split("/")
    paths = [os.path.join(*parts[start:]) for start in range(1, len(parts))] if "-packages/" not in report.file else []
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError, SyntaxError, ValueError), tokenize.open(path) as stream:
            return None if locations.digest(stream.read()) == report.digest else path
    return None
