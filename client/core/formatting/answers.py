"""Shows folded answers: those of `eval`, `continue` and `pause`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ....common.errors import ErrorCode
from ....common.formats import count, name_ranks
from ....common.text import one_line, plain
from ....protocol import fold, jobs
from ....protocol.fold import ranks_of
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group, JobShare

_IDS_SHOWN = 4
_JOBS_SHOWN = 8
_WIDEST_VALUE = 50
_WIDEST_ROW = 80

JobNames = dict[str, str]  # By the jobs' keys. Empty where there is no need to name them.


def job_names(groups: list[Group]) -> JobNames:
    """The jobs' names, where answers need them.

    Processes that were started by hand each count as a job. Ranks or ids name those better, unless ranks repeat.
    """
    shares = [share for group in groups for share in group.jobs]
    names = jobs.names({share.key: share.known_as for share in shares})
    if not names or any(share.known_as for share in shares):
        return names
    places = {(share.key, rank) for share in shares for rank in ranks_of(share)}
    return names if len(places) > len({rank for _, rank in places}) else {}


class RankLabels:
    """Names some of these entries, as `eval` would."""

    def __init__(self, everyone: Iterable[Entry]) -> None:
        self.job_names = job_names([fold.answer_by_job(list(everyone))])

    def __call__(self, members: Iterable[Entry]) -> str:
        return name_members(fold.answer_by_job(list(members)), self.job_names)


def name_members(group: Group, names: JobNames) -> str:
    """Name a group's processes: by job if there are several; by rank where that tells them apart; or by name or id."""
    if names and sum(share.count for share in group.jobs) == group.count:  # A node agent names no jobs.
        shares = sorted(group.jobs, key=lambda share: jobs.in_order(names[share.key]))
        texts = [f"job {names[share.key]} {_name_share(share)}" for share in shares[:_JOBS_SHOWN]]
        if len(shares) > _JOBS_SHOWN:
            texts.append(f"and {count(len(shares) - _JOBS_SHOWN, 'more job')}")
        return one_line("; ".join(texts))
    if group.ranks and len(ranks_of(group)) == group.count:
        return name_ranks(group.ranks)
    if group.name:
        return one_line(group.name)
    ids = ", ".join(group.ids[:_IDS_SHOWN]) + (", ..." if group.count > _IDS_SHOWN else "")
    ranks = f" ({name_ranks(group.ranks)})" if group.ranks else ""
    return one_line(ids if group.count == 1 else f"{count(group.count, 'task')}: {ids}") + ranks


def _name_share(share: JobShare) -> str:
    if len(ranks_of(share)) == share.count:
        return name_ranks(share.ranks)
    ranks = f", {name_ranks(share.ranks)}" if share.ranks else ""
    return f"({share.first_id if share.count == 1 else count(share.count, 'task')}{ranks})"


def render(groups: list[Group]) -> str:
    texts = [plain(f"*** {group.error}" if group.error is not None else group.value or "") for group in groups]
    short = [text for text in texts if len(text) <= _WIDEST_VALUE and "\n" not in text]
    width = max(map(len, short), default=0)
    rows = []
    names = job_names(groups)
    for group, text in zip(groups, texts):
        if len(text) <= _WIDEST_VALUE and "\n" not in text:
            members = name_members(group, names)
            if width + 2 + len(members) > _WIDEST_ROW:
                members = members.replace("; ", "\n" + " " * (width + 2))
            rows.append(f"{text.ljust(width)}  {members}")
        else:
            rows += [f"{name_members(group, names)}:", *(f"    {line}" for line in text.splitlines())]
    return "".join(f"{row}\n" for row in rows)


def to_json(groups: list[Group]) -> list[dict[str, Any]]:
    names = job_names(groups)
    return [
        {
            "value": group.value,
            "cut": group.cut,
            "error": group.error,
            "code": None if group.error is None else (group.code or ErrorCode.FAILED).value,
            "ids": group.ids,
            "ranks": ranks_of(group),
            **jobs_json(group, names),
        }
        for group in groups
    ]


def jobs_json(group: Group, names: JobNames) -> dict[str, Any]:
    """The ranks of each job, where there are several jobs."""
    return {"jobs": {names[share.key]: ranks_of(share) for share in group.jobs}} if names else {}
