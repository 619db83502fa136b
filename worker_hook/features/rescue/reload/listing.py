"""Shows the reloads in `raydbg breakpoints`. For that, one process of the job keeps its link to a broker."""

from __future__ import annotations

from typing import Any

from .....protocol import armed
from .....protocol.armed import ArmedItem, Report
from .....protocol.ls_entry import Entry
from ....core.armed.host import ArmedHost
from ....core.armed.kind import ArmedKind, KindOwner


class ListedReloads(ArmedKind):
    def __init__(self, host: ArmedHost, owner: KindOwner) -> None:
        super().__init__(host, owner)
        self.listed: list[Report] = []

    @property
    def holds_any(self) -> bool:
        return bool(self.listed)

    @property
    def may_pause(self) -> bool:
        return False

    @property
    def is_narrowed(self) -> bool:
        return False

    def take(self, items: list[ArmedItem], process: Entry) -> None:
        """No broker holds a reload."""

    def take_over(self, parents: Any) -> None:
        """Only the parent lists them."""

    def reports(self, item_ids: list[str]) -> list[Report]:
        return [report for report in self.listed if report.id in item_ids or not item_ids]

    def add(self, reload_id: str, files: str, detail: str) -> None:
        self.listed.append(Report(reload_id, armed.SET, armed.RELOAD, files, detail=detail))

    def remove(self, reload_id: str) -> None:
        self.listed = [report for report in self.listed if report.id != reload_id]
