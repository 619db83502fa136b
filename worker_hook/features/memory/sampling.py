"""Chooses the items of a large container that stand for all of it.

A later walk measures the same items as the first, and samples what was added by itself. Otherwise the error of two
estimates would pass for growth, or hide it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Callable, NamedTuple

_REACH = 2000  # A dict or a set cannot be indexed, so only so many items from each end are within reach.
_SCATTER = 2654435761  # Spreads small numbers over 32 bits.
_GOLDEN_RATIO = 0.6180339887  # Its multiples spread evenly between 0 and 1, whichever of them are taken.

Picked = list[tuple[Any, float]]  # Each item, and how many it stands for.


class Part(NamedTuple):
    """A range of a container's positions, of which so many are measured."""

    start: int
    end: int
    picks: int
    shift: float | None = None  # From 0 to 1: where in each stretch to pick, for one container among many alike.

    def positions(self, span: int) -> Iterator[int]:
        """One position below `span` in each of `picks` equal stretches. Even gaps could fall in step with the items."""
        for number in range(self.picks):
            if self.shift is None:
                low, high = number * span // self.picks, (number + 1) * span // self.picks
                yield low + (number * number * _SCATTER >> 8) % (high - low)
            else:
                yield int((number + self.shift) * span / self.picks)

    @property
    def weight(self) -> float:
        return (self.end - self.start) / self.picks


class Plan:
    def __init__(self) -> None:
        self._first: dict[int, Part] = {}  # By the container's id.

    def parts(self, identity: int, length: int, most: int, *, is_nested: bool) -> list[Part]:
        """Nested containers are often records. Each is sampled at other positions, so that no field is missed."""
        first = self._first.get(identity)
        if first is None or length < first.end:
            first = Part(0, length, min(length, most), len(self._first) * _GOLDEN_RATIO % 1 if is_nested else None)
            if length > most:
                self._first[identity] = first
        added = Part(first.end, length, min(length - first.end, most), first.shift)
        return [part for part in (first, added) if part.picks]


def by_index(parts: list[Part], item_at: Callable[[int], object]) -> Picked:
    picked: Picked = []
    try:
        for part in parts:
            start, weight = part.start, part.weight
            picked += [(item_at(start + position), weight) for position in part.positions(part.end - start)]
    except IndexError:  # It has shrunk.
        pass
    return picked


def from_ends(parts: list[Part], items: Iterable[object], *, is_ordered: bool) -> Picked:
    """The first part from the start of `items`, and what was added since from the end."""
    picked: Picked = []
    for part in parts:
        in_order = reversed(items) if part.start and is_ordered else items  # type: ignore[call-overload]
        within_reach = list(islice(in_order, min(part.end - part.start, _REACH)))
        if len(within_reach) > part.picks:
            within_reach = [within_reach[position] for position in part.positions(len(within_reach))]
        weight = part.weight
        picked += [(item, weight) for item in within_reach]
    return picked
