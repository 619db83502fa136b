"""How an array's values are spread, and where its NaNs and Infs are. It works for numpy, torch and jax alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Callable, NamedTuple

from .shards import Shard
from .statistics import Statistics

Slabs = Callable[[], Iterable[Any]]  # Gives the elements in order, as flat arrays of real numbers.

_BINS, _WIDTH = 8, 30
_FEWEST_ELEMENTS = 16  # Fewer are best printed.


class NanPositions(NamedTuple):
    first: list[int]
    lowest: list[int]  # On each axis.
    highest: list[int]


def rows(
    slabs: Slabs, shape: Sequence[int], library: Any, known: Statistics, shard: Shard | None, whole: Sequence[int]
) -> list[str]:
    """What `info` adds beneath an array's line. For a shard, places are those in the `whole` tensor, if it has one."""
    found = []
    is_placed = shard is not None and shard.offset is not None
    within = "" if shard is None else " of the whole tensor" if is_placed else " of this shard"
    for name, number, test in (("NaN", known.nan, library.isnan), ("Inf", known.inf, library.isinf)):
        if 0 < number < math.prod(shape):
            where = locate(slabs(), shape, library, test, shard)
            box = ", ".join(map(_span, where.lowest, where.highest, whole if is_placed else shape))
            rest = f"; all {number:,} lie within [{box}]" if number > 1 and box.strip(":, ") else ""
            found.append(f"{'First ' * (number > 1)}{name} at {where.first}{within}{rest}")
    if known.seen >= _FEWEST_ELEMENTS and known.min is not None and known.min < known.max:
        found += _histogram(slabs(), library, known)
    return [f"  {each}" for each in found]


def locate(
    pieces: Iterable[Any], shape: Sequence[int], library: Any, test: Callable[[Any], Any], shard: Shard | None = None
) -> NanPositions:
    """Of the elements that pass the test. There must be one."""
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    found, start = NanPositions([], list(shape), [0] * len(shape)), 0
    for piece in pieces:
        places = library.where(test(piece))[-1] + start
        start += math.prod(piece.shape)
        for axis, (step, size) in enumerate(zip(steps, shape)) if len(places) else ():
            along = places // step % size
            found.first.extend([int(along[0])] * (len(found.first) == axis))
            found.lowest[axis] = min(found.lowest[axis], int(along.min()))
            found.highest[axis] = max(found.highest[axis], int(along.max()))
    offset = (shard and shard.offset) or [0] * len(shape)
    return NanPositions(*([place + start for place, start in zip(places, offset)] for places in found))


def _span(lowest: int, highest: int, size: int) -> str:
    return ":" if highest - lowest + 1 == size > 1 else str(lowest) if lowest == highest else f"{lowest}:{highest + 1}"


def _histogram(pieces: Iterable[Any], library: Any, known: Statistics) -> list[str]:
    """Of the finite elements. A few whole numbers get a bar each."""
    is_whole = isinstance(known.min, int) and known.max - known.min < _BINS
    bins = known.max - known.min + 1 if is_whole else _BINS
    shares = [index / bins for index in range(bins)]  # The difference of the two ends might overflow.
    edges = [*range(known.min, known.max + 1)] if is_whole else [known.min * (1 - it) + known.max * it for it in shares]
    at_least = [0] * (bins + 1)
    for piece in pieces:
        finite = piece[library.isfinite(piece)] if known.nan or known.inf else piece
        at_least[0] += math.prod(finite.shape)
        for index in range(1, bins):
            at_least[index] += int(library.count_nonzero(finite >= edges[index]))
    counts = [number - above for number, above in zip(at_least, at_least[1:])]
    digits = next((each for each in range(3, 17) if len({f"{edge:.{each}g}" for edge in edges}) == bins), 17)
    starts, ends = ([f"{edge:.{digits}g}" for edge in each] for each in (edges, [*edges[1:], known.max]))
    labels = (
        list(map(str, edges))
        if is_whole
        else [f"{it:>{max(map(len, starts))}} to {to}" for it, to in zip(starts, ends)]
    )
    bars = ["#" * math.ceil(_WIDTH * number / max(counts)) for number in counts]
    return [f"{it:{max(map(len, labels))}} |{bar} {number:,}" for it, bar, number in zip(labels, bars, counts)]
