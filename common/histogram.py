"""An array's histogram, and the positions of its NaNs and Infs, for numpy, torch and jax alike."""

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
    slabs: Slabs,
    shape: Sequence[int],
    library: Any,
    known: Statistics,
    shard: Shard | None,
    whole: Sequence[int],
    *,
    with_bars: bool = True,
) -> list[str]:
    """The rows that `info` adds beneath an array's line. If a shard's offset is known, positions are in the `whole`."""
    found = []
    is_placed = shard is not None and shard.offset is not None
    within = ""
    if shard is not None:
        within = " of the whole tensor" if is_placed else " of this shard"
    for name, number, test in (("NaN", known.nan, library.isnan), ("Inf", known.inf, library.isinf)):
        if 0 < number < math.prod(shape):
            where = locate(slabs(), shape, library, test, shard)
            box = ", ".join(map(_span, where.lowest, where.highest, whole if is_placed else shape))
            rest = f"; all {number:,} lie within [{box}]" if number > 1 and box.strip(":, ") else ""
            prefix = "First " if number > 1 else ""
            found.append(f"{prefix}{name} at {where.first}{within}{rest}")
    return [f"  {row}" for row in found + (_bars(bins(slabs, library, known)) if with_bars else [])]


def locate(
    pieces: Iterable[Any], shape: Sequence[int], library: Any, test: Callable[[Any], Any], shard: Shard | None = None
) -> NanPositions:
    """Find the elements that pass the test. There must be at least one."""
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    found = NanPositions([], list(shape), [0] * len(shape))
    start = 0
    for piece in pieces:
        places = library.where(test(piece))[-1] + start
        start += math.prod(piece.shape)
        if not len(places):
            continue
        for axis, (step, size) in enumerate(zip(steps, shape)):
            along = places // step % size
            if len(found.first) == axis:
                found.first.append(int(along[0]))
            found.lowest[axis] = min(found.lowest[axis], int(along.min()))
            found.highest[axis] = max(found.highest[axis], int(along.max()))
    offset = (shard and shard.offset) or [0] * len(shape)
    return NanPositions(*([place + start for place, start in zip(places, offset)] for places in found))


def _span(lowest: int, highest: int, size: int) -> str:
    if highest - lowest + 1 == size > 1:
        return ":"
    return str(lowest) if lowest == highest else f"{lowest}:{highest + 1}"


def bins(slabs: Slabs, library: Any, known: Statistics) -> list[tuple[str, int]]:
    """A histogram of the finite elements, as labels and counts. A few whole numbers get one bin each."""
    if known.seen < _FEWEST_ELEMENTS or known.min is None or known.min == known.max:
        return []
    is_whole = isinstance(known.min, int) and known.max - known.min < _BINS
    size = known.max - known.min + 1 if is_whole else _BINS
    if is_whole:
        edges = list(range(known.min, known.max + 1))
    else:
        shares = [index / size for index in range(size)]  # The difference of the two ends might overflow.
        edges = [known.min * (1 - share) + known.max * share for share in shares]
    at_least = [0] * (size + 1)
    for piece in slabs():
        finite = piece[library.isfinite(piece)] if known.nan or known.inf else piece
        at_least[0] += math.prod(finite.shape)
        for index in range(1, size):
            at_least[index] += int(library.count_nonzero(finite >= edges[index]))
    counts = [number - above for number, above in zip(at_least, at_least[1:])]
    labels = list(map(str, edges)) if is_whole else _range_labels(edges, known.max)
    return list(zip(labels, counts))


def _bars(counted: list[tuple[str, int]]) -> list[str]:
    width = max((len(label) for label, _ in counted), default=0)
    most = max((number for _, number in counted), default=0)
    return [f"{label:{width}} |{'#' * math.ceil(_WIDTH * number / most)} {number:,}" for label, number in counted]


def _range_labels(edges: Sequence[float], highest: float) -> list[str]:
    """Label each bin as "0.5 to 1", with enough digits to tell the edges apart."""
    digits = 3
    while digits < 17 and len({f"{edge:.{digits}g}" for edge in edges}) < len(edges):
        digits += 1
    starts = [f"{edge:.{digits}g}" for edge in edges]
    ends = [*starts[1:], f"{highest:.{digits}g}"]
    width = max(map(len, starts))
    return [f"{start:>{width}} to {end}" for start, end in zip(starts, ends)]
