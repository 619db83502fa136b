"""Answers the calls that set, list and clear what is armed in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....protocol import armed
from ....protocol.armed import Report
from ....protocol.messages import Call
from ..pausing.pause import Pause
from .host import Host

if TYPE_CHECKING:
    from .armed_items import ArmedItems


def answer(host: Host, armed_items: ArmedItems | None, call: Call) -> list[Report]:
    """On a side thread."""
    ids, reports = call.argument.split(), []
    if armed_items is not None:
        if call.op == armed.ARM:
            armed_items.choose(ids)
        reports = armed_items.clear_from_setting(ids) if call.op == armed.DISARM else armed_items.reports(ids)
    with host.reactor:
        for pause in host.pauses():
            if (report := _report_on(pause)) is not None and (not ids or report.id in ids):
                reports.append(report)
                if call.op == armed.DISARM:
                    pause.obey_no_breakpoints()
                    pause.cancel_request()
    return reports


def _report_on(pause: Pause) -> Report | None:
    """What a client that is attached has set going is that client's to end."""
    if pause.stop is not None or pause.session is not None:
        return None
    if pause.is_requested:
        return Report(pause.entry.id, armed.SET, armed.PAUSE_REQUEST, pause.entry.where)
    if pause.has_breakpoints or pause.is_stepping:
        return Report(pause.entry.id, armed.SET, armed.LOST_SESSION, pause.entry.where)
    return None
