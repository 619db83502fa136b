"""Which ranks a report shows as odd."""

import pytest

from raydbg.client.features.report import folding
from raydbg.protocol.ls_entry import Entry


def ranks(places, world=None):
    """One rank for each letter, which stands for where it is."""
    entries = [Entry(f"r{n}", rank=n, world=world or len(places), process=f"r{n}") for n in range(len(places))]
    return entries, [folding.Sighting([entry], place, []) for entry, place in zip(entries, places)]


@pytest.mark.parametrize(
    ("places", "suspects", "odd"),
    [("aaab", [], [3]), ("aabb", [], []), ("aaaa", [1], [1]), ("aaab", [0], [0]), ("aaab", [0, 1, 2], [3])],
)
def test_the_odd_ranks(places, suspects, odd):
    entries, sightings = ranks(places)
    cells = folding.grid(folding.fold(sightings, [entries[rank] for rank in suspects]))
    assert [cell.rank for cell in cells if cell.fold.is_odd] == odd


def test_a_rank_that_was_not_seen_has_an_empty_cell():
    cells = folding.grid(folding.fold(ranks("aa", world=3)[1], []))
    assert [cell.fold is None for cell in cells] == [False, False, True]
