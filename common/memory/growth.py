"""Tells steady growth from a job's ups and downs."""

from __future__ import annotations

from collections.abc import Sequence

from .report import Growth

LEAST_RISE = 1_000_000  # Bytes, over the whole sample. Less is within an allocator's noise.
_LEAST_SHARE = 0.2  # Of the rise, in each of its two halves.
_LEAST_LAST_RISE = 0.1  # Within the last third, as a share of the rise before it.
_SAME_LEVEL = 0.01  # As a share of the range.

Reading = tuple[float, float]  # When, and how many bytes.


def growth_of(readings: Sequence[Reading]) -> Growth:
    """Compare the lowest reading of each third. What a step allocates and frees again does not move those."""
    last = len(readings) - 1
    if last < 3:
        return Growth()
    sizes = [size for _, size in readings]
    tolerance = _SAME_LEVEL * (max(sizes) - min(sizes))
    thirds = [readings[last * number // 3 : last * (number + 1) // 3 + 1] for number in range(3)]
    (began, first), (_, middle), (ended, final) = (_lowest(third, tolerance) for third in thirds)
    rise = final - first
    is_even = min(middle - first, final - middle) >= _LEAST_SHARE * rise
    goes_on = max(size for when, size in thirds[2] if when >= ended) - final >= _LEAST_LAST_RISE * (final - middle)
    return Growth(rise / (ended - began) if ended > began else 0.0, rise >= LEAST_RISE and is_even and goes_on)


def _lowest(readings: Sequence[Reading], tolerance: float) -> Reading:
    """The last reading at the lowest level. Where memory grows in steps, that is always just before one."""
    lowest = min(size for _, size in readings)
    return next(reading for reading in reversed(readings) if reading[1] <= lowest + tolerance)
