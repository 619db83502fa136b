"""Something that is armed in a job, with what its processes say of it."""

from __future__ import annotations

import dataclasses
import time
from typing import Any, NamedTuple

from ....protocol import armed, fold
from ....protocol.armed import ArmedItem, Report
from ....protocol.codec import to_json
from ....protocol.ls_entry import iso_time
from ....protocol.messages import Group


class Status(NamedTuple):
    """Some processes, which all say the same. With no report, the group's error says why."""

    report: Report | None
    group: Group


@dataclasses.dataclass
class Armed:
    id: str
    kind: str  # breakpoint, logpoint, editor, nan, RAYDBG_BREAK, RAYDBG_NAN, reload, pause or session
    location: str
    job: str = ""
    on: str = "all"
    condition: str = ""
    message: str | None = None
    hits: int = 0  # For each process. 0 is no limit.
    expires_at: float | None = None
    who: str = ""
    is_set_ahead: bool = False  # Of its job's start.
    statuses: list[Status] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, item: ArmedItem) -> Armed:
        expires_at = None if item.seconds_left is None else time.time() + item.seconds_left
        fields = (item.location, item.job_name, item.on, item.condition, item.message, item.hits)
        return cls(item.id, item.kind, *fields, expires_at, item.who, bool(item.awaited_job))

    @property
    def state(self) -> str:
        """The item's state in the processes where it has got furthest. `unknown` if none has answered."""
        states = {status.report.state for status in self.statuses if status.report}
        return next((state for state in armed.STATES if state in states), "unknown")

    def to_json(self) -> dict[str, Any]:
        statuses = [
            {
                **{name: getattr(report, name, None) for name in ("state", "file", "line", "text", "detail", "hits")},
                "error": group.error,
                "count": group.count,
                "ids": group.ids,
                "ranks": fold.ranks_of(group),
            }
            for report, group in self.statuses
        ]
        return {**vars(self), "state": self.state, "expires_at": iso_time(self.expires_at), "statuses": statuses}


def statuses_by_id(groups: list[Group]) -> dict[str, list[Status]]:
    """Each item's statuses, from the processes' answers, which are lists of reports."""
    reports: dict[str | None, Report] = {}  # By their JSON, under which equal ones are folded.
    parts: dict[str, list[Group]] = {}
    for group in groups:
        for report in armed.REPORT.result_of(group) or ():
            text = to_json(report)
            reports[text] = report
            parts.setdefault(report.id, []).append(dataclasses.replace(group, value=text))
    return {
        item_id: [Status(reports[group.value], group) for group in fold.fold(of_item)]
        for item_id, of_item in parts.items()
    }


def failures(groups: list[Group]) -> list[Status]:
    return [Status(None, group) for group in fold.fold(groups) if group.error is not None]


def unheard(groups: list[Group]) -> list[Status]:
    """The processes that know nothing of an item that was just set for them."""
    why = "it has not been told of this; try again"
    silent = [group for group in groups if armed.REPORT.result_of(group) == []]
    return failures([dataclasses.replace(group, value=None, error=why) for group in silent])
