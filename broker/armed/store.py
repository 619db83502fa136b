"""The items that are armed for whole jobs. Breakpoints are kept in RAYDBG_HOME, so that they outlive a broker.

Processes announce their pauses again, but may not restore items: a worker's token would then be enough to set one.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import time
from typing import Callable, NamedTuple

from ...common import limits
from ...common.errors import RaydbgError
from ...protocol import codec
from ...protocol.armed import ArmedItem
from ...storage import home
from ..logs import log

_FOLDER = "breakpoints"


class _Kept(NamedTuple):
    item: ArmedItem
    since: float  # When its `age` and `seconds_left` were true.
    is_ours: bool  # False for an item of the broker above.

    def now(self) -> ArmedItem:
        passed = max(0.0, time.time() - self.since)
        left = None if self.item.seconds_left is None else self.item.seconds_left - passed
        return dataclasses.replace(self.item, age=self.item.age + passed, seconds_left=left)


class ArmedStore:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._kept: dict[str, _Kept] = {}
        self._expiry: asyncio.TimerHandle | None = None

    def __bool__(self) -> bool:
        return bool(self._kept)

    def all(self) -> list[ArmedItem]:
        return [kept.now() for kept in self._kept.values()]

    def load(self) -> None:
        """Read the items that any of the user's brokers has stored. Each names its jobs, and affects no other."""
        with contextlib.suppress(OSError):
            for name in os.listdir(home.path(_FOLDER)):
                if name.endswith(".json"):
                    self._load(home.path(_FOLDER, name))
        self._changed()

    def add(self, item: ArmedItem) -> None:
        item.check()
        if item.id not in self._kept and len(self._kept) >= limits.ARMED_ITEMS:
            raise RaydbgError(
                f"{limits.ARMED_ITEMS} breakpoints and logpoints are set already; see: raydbg breakpoints"
            )
        together = codec.to_json([item, *(other for other in self.all() if other.id != item.id)])
        if len(together) > limits.FRAME_BYTES - limits.KIB * 8:  # The whole list must fit one frame.
            raise RaydbgError("the breakpoints that are set would be too large; remove those in very long files")
        kept = self._kept[item.id] = _Kept(item, time.time(), True)
        if not item.needs_client:
            try:
                home.write(_file(item), {"point": vars(item), "since": kept.since})
            except OSError as error:
                log.warning("breakpoint %s will not outlive this broker: %s", item.id, error)
        self._changed()

    def remove(self, ids: list[str]) -> list[ArmedItem]:
        """Remove the items with these ids, and return the ones that existed."""
        removed = [self._drop(item_id) for item_id in set(ids) if item_id in self._kept]
        if removed:
            self._changed()
        return removed

    def take_from_above(self, items: list[ArmedItem]) -> None:
        """Replace the items of the broker above."""
        theirs = {item.id: _Kept(item, time.time(), False) for item in items}
        if theirs or not all(kept.is_ours for kept in self._kept.values()):
            self._kept = {**theirs, **{key: kept for key, kept in self._kept.items() if kept.is_ours}}
            self._changed()

    def lose_uplink(self) -> None:
        """Of the items of the broker above, keep only those that need no client."""
        lasting = [kept.now() for kept in self._kept.values() if not (kept.is_ours or kept.item.needs_client)]
        self.take_from_above(lasting)

    def _load(self, file: str) -> None:
        try:
            fields = home.read(file)
            item = codec.build(ArmedItem, fields["point"])
            item.check()
            self._kept[item.id] = _Kept(item, float(fields["since"]), True)
        except (RaydbgError, OSError, KeyError, TypeError, ValueError) as error:
            log.warning("the breakpoint in %s is left out: %s", file, error)

    def _drop(self, item_id: str) -> ArmedItem:
        item = self._kept.pop(item_id).now()
        home.remove(_file(item))
        return item

    def _changed(self) -> None:
        remaining = {item.id: item.seconds_left for item in self.all() if item.seconds_left is not None}
        expired = [item_id for item_id, left in remaining.items() if left <= 0]
        for item_id in expired:
            log.info("breakpoint %s has expired", self._drop(item_id).id)
            del remaining[item_id]
        if self._expiry is not None:
            self._expiry.cancel()
        self._expiry = (
            asyncio.get_running_loop().call_later(min(remaining.values()), self._changed) if remaining else None
        )
        self._on_change()


def _file(item: ArmedItem) -> str:
    return home.path(_FOLDER, f"{item.id}.json")
