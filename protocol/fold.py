"""Folds equal answers into groups. Workers, brokers and clients all do it, each with what it has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..common.errors import ErrorCode
from ..common.formats import format_ranges, format_ranks, parse_ranks
from . import jobs
from .ls_entry import Entry
from .messages import Group, JobShare


class Outcome(NamedTuple):
    """What one process has answered: a value, or else an error."""

    value: str | None = None
    error: str | None = None
    code: ErrorCode | None = None


def failure(text: str, code: ErrorCode = ErrorCode.FAILED) -> Outcome:
    return Outcome(None, text, code)


def outcome_of(group: Group) -> Outcome:
    return Outcome(group.value, group.error, group.code)


def answer(entries: list[Entry], outcome: Outcome) -> Group:
    ids = [entry.id for entry in entries]
    ranks = format_ranks(entry.rank for entry in entries)
    group = Group(outcome.value, outcome.error, len(ids), ids, ranks, code=outcome.code)
    if len(entries) == 1 and entries[0].name and not entries[0].listed and not ranks:
        group.name = f"{entries[0].name} (pid {entries[0].pid})"
    return group


def answer_by_job(entries: list[Entry], outcome: Outcome | None = None) -> Group:
    """Like `answer`, but the group also says which job each rank belongs to, which a reader must be told."""
    by_job: dict[str, list[Entry]] = {}
    for entry in entries:
        by_job.setdefault(entry.job, []).append(entry)
    group = answer(entries, outcome or Outcome())
    for key, members in by_job.items():
        ranks = group.ranks if len(by_job) == 1 else format_ranks(entry.rank for entry in members)
        group.jobs.append(JobShare(key, jobs.known_ids(members[0]), len(members), ranks, members[0].id))
    return group


def fold(groups: Iterable[Group]) -> list[Group]:
    """One group for each distinct answer, the largest first."""
    alike: dict[Outcome, list[Group]] = {}
    for group in groups:
        alike.setdefault(outcome_of(group), []).append(group)
    folded = [
        Group(
            outcome.value,
            outcome.error,
            sum(group.count for group in parts),
            [entry_id for group in parts for entry_id in group.ids],
            _all_ranks(parts),
            _folded_shares(share for group in parts for share in group.jobs),
            outcome.code,
            parts[0].name if len(parts) == 1 else "",
        )
        for outcome, parts in alike.items()
    ]
    return sorted(folded, key=lambda group: (-group.count, _lowest_rank(group), group.ids[:1]))


def ranks_of(group: Group | JobShare) -> list[int]:
    return [rank for span in parse_ranks(group.ranks) for rank in span] if group.ranks else []


def _folded_shares(shares: Iterable[JobShare]) -> list[JobShare]:
    by_job: dict[str, list[JobShare]] = {}
    for share in shares:
        by_job.setdefault(share.key, []).append(share)
    return [
        JobShare(key, parts[0].known_as, sum(share.count for share in parts), _all_ranks(parts), parts[0].first_id)
        for key, parts in by_job.items()
    ]


def _all_ranks(parts: Sequence[Group | JobShare]) -> str:
    return format_ranges(span for part in parts if part.ranks for span in parse_ranks(part.ranks))


def _lowest_rank(group: Group) -> int:
    return parse_ranks(group.ranks)[0].start if group.ranks else -1
