"""The judgement that `profile` and `why` share: which ranks the others wait for, and whether a job waits for data.

The shares come from so many `looks` at each thread. The fewer those are, the plainer the evidence must be.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import TypeVar

Rank = TypeVar("Rank")
NOTABLE = 0.15  # Of the time.
_LEAST_GAP_IN_A_PIPELINE = 0.3  # Its stages run different code, and are never quite even.
_STARVED = 0.4


def stragglers(waiting: Mapping[Rank, float], looks: float, *, is_pipeline: bool = False) -> list[Rank]:
    """The ranks that wait much less than most. `waiting` has each one's share of the time in collectives.

    One slow rank makes every rank's step equally long, so only the waits can tell it.
    """
    if len(waiting) < 2:
        return []
    usual = statistics.median_high(waiting.values())
    # Among many ranks, some look odd by chance.
    errors = 2 + math.sqrt(2 * math.log(len(waiting)))
    chance = errors * _standard_error(usual, looks) * math.sqrt(1 + 1 / (len(waiting) - 1))
    gap = max(_LEAST_GAP_IN_A_PIPELINE if is_pipeline else NOTABLE, chance)
    return [rank for rank, share in waiting.items() if share <= usual - gap]


def is_pipeline(waiting: Mapping[Rank, float], point_to_point: float) -> bool:
    """`point_to_point` is the ranks' mean share of the time in sends and receives."""
    return point_to_point > statistics.fmean(waiting.values()) / 2


def is_starved(loading: Sequence[float], looks: float) -> bool:
    """Whether a job's time goes to getting data. `loading` has each of its ranks' share of the time in that."""
    if not loading:
        return False
    usual = statistics.median_high(loading)
    return usual >= _STARVED and usual - 2 * _standard_error(usual, looks) >= _STARVED / 2


def _standard_error(share: float, looks: float) -> float:
    bounded = min(max(share, 0.1), 0.9)
    return math.sqrt(bounded * (1 - bounded) / max(looks, 1))
