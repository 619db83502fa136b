"""Answers the calls that set, list and clear what is armed in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....protocol import armed
from ....protocol.armed import Report
from ..pausing.pause import Pause
from .host import ArmedHost

if TYPE_CHECKING:
    from .armed_items import ArmedItems


def arm(host: ArmedHost, armed_items: ArmedItems | None, item_ids: list[str]) -> list[Report]:
    if armed_items is not None:
        armed_items.choose(item_ids)
    reports = report(host, armed_items, item_ids)
    with host.reactor:
        host.unlist()
    return reports


def report(host: ArmedHost, armed_items: ArmedItems | None, item_ids: list[str]) -> list[Report]:
    reports = [] if armed_items is None else armed_items.reports(item_ids)
    with host.reactor:
        return reports + list(_reports_on_pauses(host, item_ids).values())


def disarm(host: ArmedHost, armed_items: ArmedItems | None, item_ids: list[str]) -> list[Report]:
    reports = [] if armed_items is None else armed_items.clear_from_settings(item_ids)
    with host.reactor:
        on_pauses = _reports_on_pauses(host, item_ids)
        for pause in on_pauses:
            pause.obey_no_breakpoints()
            pause.cancel_request()
    return reports + list(on_pauses.values())


def _reports_on_pauses(host: ArmedHost, item_ids: list[str]) -> dict[Pause, Report]:
    asked = [pause for pause in host.pauses() if not item_ids or pause.entry.id in item_ids]
    return {pause: pause_report for pause in asked if (pause_report := _report_on(pause)) is not None}


def _report_on(pause: Pause) -> Report | None:
    """Report what would stop this running thread, unless a client is attached, which must end that itself."""
    if pause.stop is not None or pause.session is not None:
        return None
    if pause.is_requested:
        return Report(pause.entry.id, armed.SET, armed.PAUSE_REQUEST, pause.entry.where)
    if pause.has_breakpoints or pause.is_stepping:
        return Report(pause.entry.id, armed.SET, armed.LOST_SESSION, pause.entry.where)
    return None
