"""Answers a `list` request, and keeps it current if the client follows."""

from __future__ import annotations

import asyncio
import time
from typing import Callable

from ..protocol.ls_entry import Entry
from ..protocol.messages import List, Listing, Skip
from ..protocol.mux import Stream
from ..protocol.selectors import Selector
from .registry import Registry

_BATCH = 250
_FOLLOW_SECONDS = 0.05  # The least time between two updates, so that a burst of changes makes few.


class Lister:
    """Sends a batch at a time as credit allows, so a slow client costs a set of ids and holds up nobody."""

    def __init__(self, registry: Registry, stream: Stream, request: List, skips: Callable[[], list[Skip]]) -> None:
        self._registry = registry
        self._stream = stream
        self._request = request
        self._selector = Selector(request.selector)
        self._skips = skips
        self._due = set(registry.entries)
        self._shown: set[str] = set()
        self._complete = False
        self._scheduled = False
        self._loop = asyncio.get_running_loop()
        self._not_before = 0.0
        stream.on_change = self._schedule
        if request.follow:
            registry.watchers.add(self._note)
        self._send()

    def _note(self, entry_id: str) -> None:
        if entry_id in self._registry.entries or entry_id in self._shown:
            self._due.add(entry_id)
            self._schedule()
        else:
            self._due.discard(entry_id)

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_at(self._not_before, self._send)

    def _wanted(self, entry: Entry) -> bool:
        return (entry.listed or self._request.running) and self._selector.matches(entry)

    def _send(self) -> None:
        self._scheduled = False
        if self._stream.closed:
            self._registry.watchers.discard(self._note)
            return
        if self._stream.backlog:
            return
        listing = Listing(time.time())
        for _ in range(min(_BATCH, len(self._due))):
            entry_id = self._due.pop()
            entry = self._registry.entries.get(entry_id)
            if entry is not None and self._wanted(entry):
                listing.entries.append(entry)
                self._shown.add(entry_id)
            elif entry_id in self._shown:
                listing.gone.append(entry_id)
                self._shown.remove(entry_id)
        if not self._due and not self._complete:
            listing.complete = self._complete = True
            listing.skips = self._skips()
        if listing.entries or listing.gone or listing.complete:
            self._stream.send(listing)
        if self._due:
            self._schedule()
        elif self._request.follow:
            self._not_before = self._loop.time() + _FOLLOW_SECONDS
        else:
            self._stream.close()
