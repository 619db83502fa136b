"""Finds out by how much two ranks' tensors differ, from sums of ever smaller blocks of them."""

from __future__ import annotations

from typing import NamedTuple

from ....common.statistics import Statistics
from ....protocol.features.diff import MOST_BLOCKS, ElementRange, Leaf
from ....protocol.ls_entry import Entry
from .asking import Asker


class Size(NamedTuple):
    largest: float  # Of the differences between finite elements that were seen.
    is_exact: bool  # Otherwise, blocks that were not followed may hold a larger one.
    usual: Statistics
    odd: Statistics


def measure(asker: Asker, leaves: list[Leaf], usual: Entry, odd: Entry) -> dict[str, Size]:
    """By the tensors' names. It follows the block that differs most, down to its elements."""
    sizes: dict[str, Size] = {}
    of_complex_numbers = {each.name for each in leaves if each.kind.startswith("complex")}  # Only sizes are compared.
    ranges = [ElementRange(each.name, 0, _first_block(each.size)) for each in leaves]
    while ranges and (all_block_sums := asker.all_block_sums(ranges, [usual, odd])):
        looked_at, ranges = ranges, []
        for element_range, ours, theirs in zip(looked_at, all_block_sums[0].parts, all_block_sums[1].parts):
            left_out = [abs(a - b) for a, b in zip(ours.sums, theirs.sums)] or [0.0]
            before = sizes.get(
                element_range.name,
                Size(0.0, element_range.name not in of_complex_numbers, ours.statistics, theirs.statistics),
            )
            is_one_place = element_range.block == 1 or sum(map(bool, left_out)) == 1
            largest = max(before.largest, max(left_out) / (2 * element_range.block - 1))
            sizes[element_range.name] = before._replace(largest=largest, is_exact=before.is_exact and is_one_place)
            if element_range.block > 1 and max(left_out):
                start = element_range.start + left_out.index(max(left_out)) * element_range.block
                ranges.append(ElementRange(element_range.name, start, element_range.block // MOST_BLOCKS))
    return {**sizes, **{it.name: sizes[it.name]._replace(is_exact=False) for it in ranges if it.name in sizes}}


def _first_block(elements: int) -> int:
    block = 1
    while block * MOST_BLOCKS < elements:
        block *= MOST_BLOCKS
    return block
