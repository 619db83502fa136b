"""Folds equal answers into groups. Workers, brokers and clients all do it, each with what it has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..common.formats import format_ranges, format_ranks, parse_ranks
from . import jobs
from .ls_entry import Entry
from .messages import Group, JobShare


def answer(entries: list[Entry], value: str | None = None, error: str | None = None) -> Group:
    ids = [entry.id for entry in entries]
    return Group(value, error, len(ids), ids, format_ranks(entry.rank for entry in entries))


def answer_by_job(entries: list[Entry], value: str | None = None, error: str | None = None) -> Group:
    """For a reader, who must be told which job each rank belongs to."""
    by_job: dict[str, list[Entry]] = {}
    for entry in entries:
        by_job.setdefault(entry.job, []).append(entry)
    group = answer(entries, value, error)
    for key, members in by_job.items():
        ranks = group.ranks if len(by_job) == 1 else format_ranks(entry.rank for entry in members)
        group.jobs.append(JobShare(key, jobs.known_ids(members[0]), len(members), ranks, members[0].id))
    return group


def fold(groups: Iterable[Group]) -> list[Group]:
    """One group for each distinct answer, the largest first."""
    alike: dict[tuple[str | None, str | None], list[Group]] = {}
    for group in groups:
        alike.setdefault((group.value, group.error), []).append(group)
    folded = [
        Group(
            value,
            error,
            sum(group.count for group in parts),
            [each for group in parts for each in group.ids],
            _all_ranks(parts),
            _folded_shares(share for group in parts for share in group.jobs),
        )
        for (value, error), parts in alike.items()
    ]
    return sorted(folded, key=lambda group: (-group.count, _lowest_rank(group), group.ids[:1]))


def ranks_of(group: Group | JobShare) -> list[int]:
    return [rank for each in parse_ranks(group.ranks) for rank in each] if group.ranks else []


def _folded_shares(shares: Iterable[JobShare]) -> list[JobShare]:
    by_job: dict[str, list[JobShare]] = {}
    for share in shares:
        by_job.setdefault(share.key, []).append(share)
    return [
        JobShare(key, parts[0].known_as, sum(each.count for each in parts), _all_ranks(parts), parts[0].first_id)
        for key, parts in by_job.items()
    ]


def _all_ranks(parts: Sequence[Group | JobShare]) -> str:
    return format_ranges(each for part in parts if part.ranks for each in parse_ranks(part.ranks))


def _lowest_rank(group: Group) -> int:
    return parse_ranks(group.ranks)[0].start if group.ranks else -1
