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
    """The size of each tensor's difference, by name. Follows the block that differs most, down to its elements."""
    sizes: dict[str, Size] = {}
    of_complex_numbers = {leaf.name for leaf in leaves if leaf.kind.startswith("complex")}  # Only sizes are compared.
    ranges = [ElementRange(leaf.name, 0, _first_block(leaf.size)) for leaf in leaves]
    while ranges and (all_block_sums := asker.all_block_sums(ranges, [usual, odd])):
        looked_at, ranges = ranges, []
        for element_range, ours, theirs in zip(looked_at, all_block_sums[0].parts, all_block_sums[1].parts):
            differences = [abs(a - b) for a, b in zip(ours.sums, theirs.sums)] or [0.0]
            before = sizes.get(
                element_range.name,
                Size(0.0, element_range.name not in of_complex_numbers, ours.statistics, theirs.statistics),
            )
            is_one_place = element_range.block == 1 or sum(map(bool, differences)) == 1
            largest = max(before.largest, max(differences) / (2 * element_range.block - 1))
            sizes[element_range.name] = before._replace(largest=largest, is_exact=before.is_exact and is_one_place)
            if element_range.block > 1 and max(differences):
                start = element_range.start + differences.index(max(differences)) * element_range.block
                ranges.append(ElementRange(element_range.name, start, element_range.block // MOST_BLOCKS))
    for unfinished in ranges:
        if unfinished.name in sizes:
            sizes[unfinished.name] = sizes[unfinished.name]._replace(is_exact=False)
    return sizes


def _first_block(elements: int) -> int:
    block = 1
    while block * MOST_BLOCKS < elements:
        block *= MOST_BLOCKS
    return block
