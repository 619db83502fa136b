"""When to ask Slurm how long the job has left, and when its end is near. Nothing here does I/O."""

from __future__ import annotations

from typing import NamedTuple

FIRST_ASK_SECONDS = 10.0  # A process that ends sooner asks nothing.
_LONGEST_LEAD, _SHORTEST_LEAD = 120.0, 25.0  # NFS may hide a new file for a minute.
_SHARE_OF_LIFE = 1 / 3
_SLACK_SECONDS = 5.0
_SHORTEST_RETRY = 60.0


class Plan(NamedTuple):
    is_near: bool
    seconds_to_next_ask: float


def plan(left: float | None, age: float, overdue: float) -> Plan:
    """`left` is None where there is no limit, or Slurm cannot say. `overdue` is the time since the last known end.

    Each wait is half of what is left, or as long as all waits before it. So a month takes some twenty questions, and a
    limit that is changed is followed.
    """
    if left is None or left <= 0:
        return Plan(False, max(_SHORTEST_RETRY, overdue or age))
    lead = min(max(_SHARE_OF_LIFE * (age + left), _SHORTEST_LEAD), _LONGEST_LEAD)
    if left <= lead + _SLACK_SECONDS:
        return Plan(True, left + _SLACK_SECONDS)
    return Plan(False, left / 2 if left > 4 * lead else left - lead)
