"""By how much two tensors differ, as found from sums of blocks, and whether that number is exact."""

import numpy
import pytest

from raydbg.client.features.diff import sizing
from raydbg.protocol.features.diff import MOST_BLOCKS

from .inputs import LocalAsker, Rank

MANY = 3 * MOST_BLOCKS + 5  # The last block is a short one.


def measure(elements, changes, dtype=float, **options):
    usual, odd = numpy.ones(elements, dtype), numpy.ones(elements, dtype)
    for index, change in changes.items():
        odd[index] += change
    asker = LocalAsker([Rank(usual), Rank(odd)], **options)
    return sizing.measure(asker, asker.leaves_of(asker.entries[1]), *asker.entries).get("state")


# The tensor's elements, the change at each index, the largest difference, and whether that is exact.
CASES = {
    "a small tensor": (100, {3: 0.5, 70: -2}, 2, True),
    "as many elements as there are blocks": (MOST_BLOCKS, {0: 1, MOST_BLOCKS - 1: 3}, 3, True),
    "one element more than there are blocks": (MOST_BLOCKS + 1, {MOST_BLOCKS: 3}, 3, True),
    "the first element": (MANY, {0: 0.25}, 0.25, True),
    "the last element": (MANY, {MANY - 1: 0.25}, 0.25, True),
    "two in one block": (MANY, {5000: 1, 5001: 4}, 4, True),
    "two in one block that cancel out": (MANY, {0: 5, 1: -5}, 5, True),
    "two blocks, of which the worse is followed": (MANY, {0: 1, 9000: 7}, 7, False),
}


@pytest.mark.parametrize("case", CASES)
def test_size(case):
    elements, changes, largest, is_exact = CASES[case]
    size = measure(elements, changes)
    assert (size.largest, size.is_exact) == (pytest.approx(largest), is_exact)


def test_a_larger_difference_in_a_block_that_was_not_followed_is_allowed_for():
    size = measure(MANY, {**dict.fromkeys(range(100), 1), 9000: 7})
    assert not size.is_exact
    assert 0 < size.largest <= 7


def test_ranks_that_stop_answering_leave_a_lower_bound():
    size = measure(MANY, dict.fromkeys(range(MOST_BLOCKS), 2), rounds_of_sums=1)
    assert not size.is_exact
    assert 0 < size.largest <= 2


def test_ranks_that_never_answer_leave_no_size():
    assert measure(MANY, {0: 1}, rounds_of_sums=0) is None


def test_complex_numbers_are_never_exact_since_only_their_magnitudes_are_compared():
    assert not measure(10, {0: 1j}, complex).is_exact


def test_the_nans_of_both_sides_are_counted():
    size = measure(MANY, {1: numpy.nan, 9000: numpy.nan})
    assert (size.usual.nan, size.odd.nan) == (0, 2)
