"""Serves clients' requests about armed items, tells every process of each change, and passes log lines on."""

from __future__ import annotations

import asyncio
import time
from typing import Callable

from ...common.errors import ErrorCode, RaydbgError
from ...protocol.armed import EDITOR, ArmedItem, ArmedList, ClearItems, ListItems, Logged, SetItem
from ...protocol.messages import Fault
from ...protocol.mux import Stream
from ...transport import slurm
from ..logs import audit
from ..registry import Peer
from .editor_marker import EditorMarkers
from .log_feed import LogFeed
from .pending_jobs import PendingJobs
from .store import ArmedStore


class ArmedRequests:
    def __init__(self, peers: set[Peer]) -> None:
        self.store = ArmedStore(self._publish)
        self.pass_up: Callable[[Logged], None] = lambda logged: None  # For a logpoint of the broker above.
        self._peers = peers
        self._feeds: dict[str, LogFeed] = {}
        self._markers = EditorMarkers()
        self._pending_jobs = PendingJobs(self.store)

    def serve(self, origin: str, stream: Stream, request: SetItem | ListItems | ClearItems) -> None:
        if isinstance(request, SetItem):
            if request.item is None:
                raise RaydbgError("the request names no breakpoint")
            if request.item.kind == EDITOR:
                self._set_for_editor(origin, stream, request.item)
            else:
                self._set(origin, stream, request.item)
            return
        if isinstance(request, ListItems):
            items = self.store.all()
        else:
            items = self.store.remove(request.ids)
            for item in items:
                audit(f"{origin} clears {item.kind} {item.id} at {item.location}")
        stream.send(ArmedList(items))
        stream.close()

    def take_lines(self, logged: Logged) -> None:
        feed = self._feeds.get(logged.id)
        if feed is None:
            self.pass_up(logged)
        else:
            feed.take(logged)

    def close(self) -> None:
        self._markers.update([])

    def _set_for_editor(self, origin: str, stream: Stream, item: ArmedItem) -> None:
        """An editor sets its item again at each change. Slurm is asked only the first time."""

        def finish(earlier_jobs: list[str] | None) -> None:
            item.earlier_jobs = earlier_jobs
            item.age = item.age + time.monotonic() - began
            try:
                if not stream.closed:
                    self._set(origin, stream, item)
            except RaydbgError as error:
                stream.close(Fault(ErrorCode.REFUSED, str(error)))

        began = time.monotonic()
        if known := next((stored for stored in self.store.all() if stored.id == item.id), None):
            finish(known.earlier_jobs)
        else:
            asking = asyncio.get_running_loop().run_in_executor(None, _running_jobs)
            asking.add_done_callback(lambda done: None if done.cancelled() else finish(done.result()))

    def _set(self, origin: str, stream: Stream, item: ArmedItem) -> None:
        self.store.add(item)
        what = f"{item.kind} {item.id} at {item.location} in job {', '.join(item.jobs) or 'none yet'} on {item.on}"
        if item.condition:
            what += f" if {item.condition}"
        if item.message is not None:
            what += f": {item.message}"
        audit(f"{item.who} ({origin}) sets {what}")
        if not item.needs_client:
            stream.close()
            return

        def end() -> None:
            audit(f"{item.kind} {item.id} ends with its command")
            self.store.remove([item.id])

        if item.id in self._feeds:  # The client has come back before the broker missed it.
            self._feeds[item.id].end(Fault(ErrorCode.GONE, "it was set again"))
        self._feeds[item.id] = LogFeed(stream, end)

    def _publish(self) -> None:
        armed_list = ArmedList(self.store.all())
        self._markers.update([item for item in armed_list.items if item.kind == EDITOR or item.awaited_job])
        self._pending_jobs.follow(armed_list.items)
        for item_id in self._feeds.keys() - {item.id for item in armed_list.items}:
            self._feeds.pop(item_id).end(Fault(ErrorCode.CLEARED, "it was cleared"))
        for peer in self._peers:
            if peer.role != "client":
                peer.mux.send(armed_list)


def _running_jobs() -> list[str] | None:
    try:
        return [job.number for job in slurm.running_jobs()]
    except OSError:
        return None
