"""Waits, on the resting thread, for the job's time limit to come near."""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import TYPE_CHECKING

from ...core.inspection import runs
from ...runtime import threads
from ...runtime.fork import PerProcess
from . import schedule

if TYPE_CHECKING:
    import socket

    from ...core.claims import Claims

_LOOK_SECONDS = 10.0
_END = "end"  # The claim that says when the job ends.
_SAME_END_SECONDS = 30.0  # Limits differ by whole minutes.


class _Watch:
    def __init__(self) -> None:
        self._background = threads.OneAtATime()
        self._turn: socket.socket | None = None
        self._ask_at = time.monotonic() + schedule.FIRST_ASK_SECONDS - runs.age()
        self._announced = 0.0  # The last end that this process has acted on.

    def look(self) -> float:
        now = time.monotonic()
        if runs.age() < schedule.FIRST_ASK_SECONDS:
            return self._ask_at - now
        self._background.start(self._look)
        return min(self._ask_at - now, _LOOK_SECONDS) if self._ask_at > now else _LOOK_SECONDS

    def after_fork(self, childs_watch: _Watch) -> None:
        if self._turn is not None:
            self._turn.close()

    def _look(self) -> None:
        from ...core.claims import Claims

        names = "SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"
        claims = Claims(*map(os.environ.get, names))
        with contextlib.suppress(OSError):  # With a home that cannot be used, nothing could be saved.
            if time.monotonic() >= self._ask_at and self._has_turn():
                self._ask(claims)
            end = float(claims.read(_END) or 0)
            if end > max(time.time(), self._announced + _SAME_END_SECONDS):
                from . import near_limit

                self._announced = end
                near_limit.announce(claims, end)

    def _has_turn(self) -> bool:
        if self._turn is None and _may_ask():
            from . import asking

            self._turn = asking.take_turn(_rank())
        return self._turn is not None

    def _ask(self, claims: Claims) -> None:
        from . import asking

        left = asking.seconds_left()
        plan = schedule.plan(left, runs.age(), time.time() - self._announced if self._announced else 0.0)
        self._ask_at = time.monotonic() + plan.seconds_to_next_ask
        if plan.is_near and left is not None:
            end, known = time.time() + left, claims.read(_END)
            if not known:
                claims.take(_END, str(end))
            elif abs(end - float(known)) > _SAME_END_SECONDS:
                claims.replace(_END, str(end))


def _may_ask() -> bool:
    """Ranks 0 and 1 may. Each of Ray's nodes can be a step with a rank 0, so of its workers only the first node's."""
    from ...integrations.ray import adapter

    first_node = "".join(re.findall(r"^([^,\[]*)\[?(\d*)", os.environ.get("SLURM_JOB_NODELIST", ""))[0])
    return _rank() <= 1 and (first_node == os.environ.get("SLURMD_NODENAME") or not adapter.is_worker())


def _rank() -> int:
    from ....protocol import jobs

    return jobs.rank_from(os.environ, in_ray=False)[0] or 0


_watch = PerProcess(_Watch, _Watch.after_fork)


def look() -> float | None:
    return _watch.value.look() if "SLURM_JOB_ID" in os.environ and "SLURMD_NODENAME" in os.environ else None
