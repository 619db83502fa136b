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
from ..processes import values

OLD_JOB = "its raydbg is a release with no such breakpoints; upgrade raydbg in the job"
_OLD_BROKER = "its broker is a release with no such breakpoints; upgrade raydbg there"
_REFUSAL = "the other side does not know this request"


class Status(NamedTuple):
    """Some processes, which all say the same. With no report, the group's error says why."""

    report: Report | None
    group: Group


@dataclasses.dataclass
class Armed:
    id: str
    kind: str  # breakpoint, logpoint, editor, nan, RAYDBG_BREAK, RAYDBG_NAN, pause or session
    location: str
    job: str = ""
    on: str = "all"
    condition: str = ""
    message: str | None = None
    hits: int = 0  # For each process. 0 is no limit.
    expires_at: float | None = None
    who: str = ""
    statuses: list[Status] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, item: ArmedItem) -> Armed:
        expires_at = None if item.seconds_left is None else time.time() + item.seconds_left
        fields = (item.location, item.job_name, item.on, item.condition, item.message, item.hits)
        return cls(item.id, item.kind, *fields, expires_at, item.who)

    @property
    def state(self) -> str:
        """That of the processes in which it has got furthest. `unknown` if none has answered."""
        states = {each.report.state for each in self.statuses if each.report}
        return next((each for each in armed.STATES if each in states), "unknown")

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
    """From processes' answers, each of which is a list of reports."""
    parts: dict[str, list[Group]] = {}
    for group in groups:
        for report in values.many(Report, group.value):
            parts.setdefault(report.id, []).append(dataclasses.replace(group, value=to_json(report)))
    return {key: [Status(values.one(Report, it.value), it) for it in fold.fold(each)] for key, each in parts.items()}


def failures(groups: list[Group]) -> list[Status]:
    errors = [dataclasses.replace(it, error=OLD_JOB) if _REFUSAL in (it.error or "") else it for it in groups]
    return [Status(None, group) for group in fold.fold(each for each in errors if each.error is not None)]


def unheard(groups: list[Group]) -> list[Status]:
    """Those that know nothing of a point that was just set. A broker on the way has not passed it on."""
    silent = [dataclasses.replace(each, value=None, error=_OLD_BROKER) for each in groups if each.value == "[]"]
    return [Status(None, group) for group in fold.fold(silent)]
