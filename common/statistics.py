"""What `info` says of an array's numbers, and how they are worked out for numpy, torch and jax alike."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

SLAB = 1 << 20  # Elements examined at a time, so that the masks stay small beside a huge array.


@dataclass
class Statistics:
    """`min` and `max` are those of the finite elements, and None if there are none."""

    seen: int = 0  # How many elements, from the first on, have been examined.
    nan: int = 0
    inf: int = 0
    min: Any = None
    max: Any = None

    def __str__(self) -> str:
        extent = "" if self.min is None else f"min={self.min:.6g} max={self.max:.6g} "
        return f"{extent}nan={self.nan} inf={self.inf}"


def of(pieces: Iterable[Any], library: Any) -> Statistics:
    """The statistics of an array. `pieces` are flat arrays of reals, and `library` is the module that handles them."""
    found = Statistics()
    for piece in pieces:
        found.seen += math.prod(piece.shape)  # A numpy matrix stays two-dimensional.
        low, high = piece.min(), piece.max()
        if not (math.isfinite(low) and math.isfinite(high)):
            found.nan += int(library.isnan(piece).sum())
            found.inf += int(library.isinf(piece).sum())
            piece = piece[library.isfinite(piece)]
            if not math.prod(piece.shape):
                continue
            low, high = piece.min(), piece.max()
        low, high = low.item(), high.item()
        found.min, found.max = (low, high) if found.min is None else (min(found.min, low), max(found.max, high))
    return found


def slabs(array: Any) -> Iterator[Any]:
    """The array's elements in order, as flat arrays of at most SLAB elements."""
    size = math.prod(array.shape)
    if size <= SLAB:
        if size:
            yield array.reshape(-1)
        return
    rows = SLAB // (size // array.shape[0])
    if rows == 0:
        for index in range(array.shape[0]):
            yield from slabs(array[index])
    else:
        for start in range(0, array.shape[0], rows):
            yield array[start : start + rows].reshape(-1)
