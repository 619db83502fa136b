"""Folds equal answers into groups. Workers, brokers and clients all do it, each with what it has."""

from __future__ import annotations

from collections.abc import Iterable

from .ls_entry import Entry
from .messages import Group
from .spelling import format_ranges, format_ranks, parse_ranks


def answer(entries: list[Entry], value: str | None = None, error: str | None = None) -> Group:
    ids = [entry.id for entry in entries]
    return Group(value, error, len(ids), ids, format_ranks(entry.rank for entry in entries))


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
            format_ranges(each for group in parts if group.ranks for each in parse_ranks(group.ranks)),
        )
        for (value, error), parts in alike.items()
    ]
    return sorted(folded, key=lambda group: (-group.count, _lowest_rank(group), group.ids[:1]))


def ranks_of(group: Group) -> list[int]:
    return [rank for each in parse_ranks(group.ranks) for rank in each] if group.ranks else []


def _lowest_rank(group: Group) -> int:
    return parse_ranks(group.ranks)[0].start if group.ranks else -1
