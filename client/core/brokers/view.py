"""The entries of all brokers in reach, loaded once or kept current."""

from __future__ import annotations

import math
import threading
import time
from functools import partial

from ....common.errors import ErrorCode, RaydbgError, Unreachable
from ....protocol import jobs
from ....protocol import messages as m
from ....protocol.ls_entry import Entry, oldest_first
from ....protocol.mux import Stream
from ....protocol.selectors import Selector
from ....transport.backoff import backoff
from ..routes.finder import FINAL_HOPS, BrokerHandle
from .broker_set import BrokerSet, topmost_of

_SCAN_SECONDS = 0.25
_IDLE_SCAN_SECONDS = 2.0


class _Part:
    """What one broker has listed."""

    def __init__(self, broker: BrokerHandle, stream: Stream) -> None:
        self.broker = broker
        self.stream = stream
        self.entries: dict[str, Entry] = {}
        self.skips: list[m.Skip] = []
        self.complete = False


class View:
    def __init__(self, brokers: BrokerSet, selector: Selector, *, running: bool, follow: bool) -> None:
        self.version = 0  # Goes up with each change.
        self._brokers = brokers
        self._selector = selector
        self._running, self._follow = running, follow
        self._parts: dict[str, _Part] = {}
        self._closed = threading.Event()

    def __enter__(self) -> View:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def connected(self) -> bool:
        return bool(self.brokers())

    def brokers(self) -> list[BrokerHandle]:
        return [part.broker for part in list(self._parts.values()) if part.complete and part.stream.fault is None]

    def entries(self) -> list[Entry]:
        with self._brokers.reactor:
            merged = {key: entry for part in self._parts.values() for key, entry in part.entries.items()}
        return sorted(self._selector.choose(merged.values()), key=oldest_first)

    def skips(self) -> list[m.Skip]:
        """The skipped breakpoints, as they were when the view was loaded."""
        topmost = topmost_of([part.broker for part in self._parts.values()])
        return [skip for broker in topmost for skip in self._parts[broker.welcome.broker].skips]

    def load(self, wait: int | None, timeout: float) -> None:
        deadline = time.monotonic() + timeout

        def enough() -> bool:
            most = sum(len(part.entries) for part in self._parts.values())
            return self.connected and most >= (wait or 0) and (not wait or self._arrived() >= wait)

        while True:
            self.refresh()
            if wait is None and not self.connected:
                raise self._why_not()
            if self._brokers.wait(enough, min(_SCAN_SECONDS, deadline - time.monotonic())):
                return
            given = self._brokers.route.address and self._brokers.problems
            if given and self._brokers.problems[0].hop in (*FINAL_HOPS, "tls"):
                raise self._brokers.unreachable()
            if time.monotonic() >= deadline:
                found = f"only {self._arrived()} of {wait} matched in {timeout:g}s; see them with: raydbg ls"
                raise RaydbgError(found, ErrorCode.TIMEOUT) if self.connected else self._why_not()

    def refresh(self) -> None:
        """Ask for the entries of each broker that is new, or whose link was lost."""
        brokers = self._brokers.scan()
        with self._brokers.reactor:
            for broker in brokers:
                known = self._parts.get(broker.welcome.broker)
                if not self._closed.is_set() and (known is None or known.stream.closed):
                    request = m.List(selector=self._selector.text, running=self._running, follow=self._follow)
                    part = self._parts[broker.welcome.broker] = _Part(broker, broker.open(request))
                    part.stream.on_change = partial(self._take, part)
            self._brokers.wait(lambda: all(part.complete or part.stream.closed for part in self._parts.values()))

    def keep_fresh(self) -> View:
        """Keep looking for brokers, on a thread, until the view is closed."""

        def run() -> None:
            failures = 0
            while not self._closed.wait(
                backoff(failures + 3, 30) if failures or not self.connected else _IDLE_SCAN_SECONDS
            ):
                try:
                    self.refresh()
                    failures = 0
                except RaydbgError as error:
                    failures += 1
                    if self._brokers.is_final(error):
                        return

        threading.Thread(target=run, name="raydbg-view", daemon=True).start()
        return self

    def changed(self, since: int, timeout: float = math.inf) -> bool:
        return self._brokers.wait(lambda: self.version != since, timeout)

    def close(self) -> None:
        self._closed.set()
        with self._brokers.reactor:
            for part in self._parts.values():
                part.stream.close()

    def _arrived(self) -> int:
        return sum(entry.stopped or self._running for entry in self.entries())

    def _why_not(self) -> RaydbgError:
        fault = next((part.stream.fault for part in self._parts.values() if part.stream.fault), None)
        return Unreachable(fault.text) if fault else self._brokers.unreachable()

    def _take(self, part: _Part) -> None:
        now = time.time()
        while (listing := part.stream.receive()) is not None:
            if isinstance(listing, m.Listing):
                part.entries.update((entry.id, entry.shifted(listing.now, now)) for entry in listing.entries)
                for entry_id in listing.gone:
                    part.entries.pop(entry_id, None)
                if listing.complete:
                    part.complete, part.skips = True, listing.skips
        if part.stream.fault is not None:
            part.entries.clear()
        self.version += 1


def load_view(
    brokers: BrokerSet,
    selector: str | None,
    *,
    running: bool = False,
    wait: int | None = None,
    timeout: float | None = None,
) -> View:
    """With `wait`, block until a broker is up and that many entries match; the view then stays current."""
    view = View(brokers, Selector(selector), running=running, follow=wait is not None)
    try:
        view.load(wait, math.inf if timeout is None else timeout)
    except BaseException:
        view.close()
        raise
    return view


def ranks_asked_together(brokers: BrokerSet, selector: str) -> dict[str, str]:
    """For `Call.together`, where a job's ranks may have several brokers. A single broker works it out itself."""
    if len(brokers.topmost()) < 2:
        return {}
    with load_view(brokers, selector) as view:
        return jobs.ranks_by_job(entry for entry in view.entries() if entry.is_free)
