"""Keeps an item from expiring while the job that it was set for is still pending."""

from __future__ import annotations

import asyncio
import dataclasses

from ...protocol.armed import ArmedItem
from ...transport import slurm
from .store import ArmedStore

_LONGEST_GAP, _SHORTEST_GAP = 300.0, 1.0  # Between two questions to Slurm.
_GAPS_IN_A_LIFETIME = 4


class PendingJobs:
    def __init__(self, store: ArmedStore) -> None:
        self._store = store
        self._renewals: dict[str, asyncio.Task[None]] = {}  # By the item's id.

    def follow(self, items: list[ArmedItem]) -> None:
        wanted = {item.id: item for item in items if item.awaited_job}
        for item_id in self._renewals.keys() - wanted.keys():
            self._renewals.pop(item_id).cancel()
        for item_id in wanted.keys() - self._renewals.keys():
            self._renewals[item_id] = asyncio.ensure_future(self._renew(wanted[item_id]))

    async def _renew(self, item: ArmedItem) -> None:
        lifetime = (item.seconds_left or 0) + item.age
        state: str | None = None
        while state is None or state in slurm.PENDING:
            await asyncio.sleep(min(max(lifetime / _GAPS_IN_A_LIFETIME, _SHORTEST_GAP), _LONGEST_GAP))
            state = await asyncio.to_thread(slurm.job_field, item.awaited_job, "State")
            if state in slurm.PENDING:
                self._store.add(dataclasses.replace(item, age=0.0, seconds_left=lifetime))
