"""Folds a job's processes by where each is, and picks out those that differ from the rest. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from ...core.formatting.answers import RankLabels

_MOST_CELLS = 20_000


class Row(NamedTuple):
    """One frame of a folded stack."""

    function: str
    file: str
    line: int
    library: bool


class Sighting(NamedTuple):
    """Some processes, what they do in a few words, and their stack."""

    entries: list[Entry]
    state: str
    stack: list[Row]


@dataclass
class Fold:
    number: int
    name: str
    state: str
    stack: list[Row]
    entries: list[Entry] = field(default_factory=list)
    is_odd: bool = False


class Cell(NamedTuple):
    rank: int
    fold: Fold | None  # None for a rank of which nothing is known.


def fold(sightings: Iterable[Sighting], suspects: Collection[Entry]) -> list[Fold]:
    """The suspects are odd, unless they are most ranks. Otherwise a few ranks that are elsewhere than most are."""
    are_most = any(2 * len(suspects) > (entry.world or len(suspects) * 2) > 1 for entry in suspects)
    suspected = set() if are_most else {entry.process for entry in suspects}
    folds: dict[tuple[str, bool, bool], Fold] = {}
    for entries, state, stack in sightings:
        for entry in entries:
            key = state, entry.process in suspected, node_agent.is_rank(entry)
            folds.setdefault(key, Fold(0, "", state, stack, is_odd=key[1])).entries.append(entry)
    of_ranks = [found for (_, _, is_rank), found in folds.items() if is_rank]
    ranks = sum(len(found.entries) for found in of_ranks)
    if not suspected and any(4 * len(found.entries) >= 3 * ranks for found in of_ranks):
        for found in of_ranks:
            found.is_odd = 4 * len(found.entries) < 3 * ranks
    in_order = sorted(folds.values(), key=lambda found: (not found.is_odd, found not in of_ranks, -len(found.entries)))
    labels = RankLabels(entry for found in of_ranks for entry in found.entries)
    for number, found in enumerate(in_order):
        found.number = number
        found.name = labels(found.entries) if node_agent.is_rank(found.entries[0]) else _names_of(found.entries)
    return in_order


def grid(folds: list[Fold]) -> list[Cell]:
    """A cell for each rank of the job. Empty if the ranks repeat, as among several trials."""
    ranks = [(entry, found) for found in folds for entry in found.entries if node_agent.is_rank(entry)]
    by_rank = {entry.rank: found for entry, found in ranks}
    size = max((max(entry.world or 0, (entry.rank or 0) + 1) for entry, _ in ranks), default=0)
    if len(by_rank) < len(ranks) or not 1 < size <= _MOST_CELLS:
        return []
    return [Cell(rank, by_rank.get(rank)) for rank in range(size)]


def _names_of(entries: list[Entry]) -> str:
    first = f"{entries[0].name} (pid {entries[0].pid} on {entries[0].host})"
    return f"{first} and {len(entries) - 1:,} more" if entries[1:] else first
