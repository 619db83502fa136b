"""Which link offers which entry. This is soft state: after a restart, the links announce it all again."""

from __future__ import annotations

import time
from collections import Counter
from typing import Callable

from ..protocol.ls_entry import Entry, Site
from ..protocol.messages import Skip
from ..protocol.mux import Mux

_JOBS_REMEMBERED = 16


class Peer:
    """The far side of one link."""

    def __init__(self, role: str, origin: str, mux: Mux, hang_up: Callable[[], None]) -> None:
        self.role = role
        self.origin = origin
        self.mux = mux
        self.hang_up = hang_up
        self.key: str | None = None  # Set by its hello.
        self.who = ""
        self.ids: set[str] = set()
        self.skips: list[Skip] = []


class Registry:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.owners: dict[str, Peer] = {}
        self.stopped_at: Counter[Site] = Counter()
        self.watchers: set[Callable[[str], None]] = set()
        self._last_paused: dict[str, float] = {}  # By job, the latest last.

    def paused_ago(self) -> dict[str, float]:
        """How many seconds ago each job last had a pause; 0 while it has one."""
        ended = {job: time.monotonic() - moment for job, moment in self._last_paused.items()}
        return {**ended, **dict.fromkeys((job for job, _, _ in self.stopped_at), 0.0)}

    def put(self, peer: Peer, entry: Entry) -> bool:
        """Add or replace an entry. Return False if its id belongs to another link."""
        if self.owners.setdefault(entry.id, peer) is not peer:
            return False
        self._count(self.entries.get(entry.id), -1)
        self._count(entry, +1)
        self.entries[entry.id] = entry
        peer.ids.add(entry.id)
        self._changed(entry.id)
        return True

    def remove(self, peer: Peer, entry_id: str) -> None:
        if entry_id in peer.ids:
            peer.ids.remove(entry_id)
            del self.owners[entry_id]
            self._count(self.entries.pop(entry_id), -1)
            self._changed(entry_id)

    def _count(self, entry: Entry | None, step: int) -> None:
        if entry is not None and entry.stopped:
            site = entry.site
            self.stopped_at[site] += step
            if not self.stopped_at[site]:
                del self.stopped_at[site]
                self._last_paused.pop(entry.job, None)
                self._last_paused[entry.job] = time.monotonic()
                if len(self._last_paused) > _JOBS_REMEMBERED:
                    del self._last_paused[next(iter(self._last_paused))]

    def _changed(self, entry_id: str) -> None:
        for watcher in list(self.watchers):
            watcher(entry_id)
