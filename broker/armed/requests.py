"""What the broker does about points: serves clients' requests, tells every process, and passes log lines on."""

from __future__ import annotations

import asyncio
import time
from typing import Callable

from ...common.errors import RaydbgError
from ...protocol.armed import CLEARED, EDITOR, ClearPoints, ListPoints, Logged, Point, Points, SetPoint
from ...protocol.messages import REFUSED, Fault
from ...protocol.mux import Stream
from ...transport import slurm
from ..audit import audit
from ..registry import Peer
from .editor_marker import EditorsSigns
from .log_feed import LogFeed
from .store import PointBook


class PointDesk:
    def __init__(self, peers: set[Peer]) -> None:
        self.book = PointBook(self._publish)
        self.pass_up: Callable[[Logged], None] = lambda logged: None  # For a logpoint of the broker above.
        self._peers = peers
        self._feeds: dict[str, LogFeed] = {}
        self._signs = EditorsSigns()

    def serve(self, origin: str, stream: Stream, request: SetPoint | ListPoints | ClearPoints) -> None:
        if isinstance(request, SetPoint):
            if request.point is None:
                raise RaydbgError("the request names no breakpoint")
            if request.point.kind == EDITOR:
                self._set_for_editor(origin, stream, request.point)
            else:
                self._set(origin, stream, request.point)
            return
        answer = self.book.all() if isinstance(request, ListPoints) else self.book.remove(request.ids)
        for point in answer if isinstance(request, ClearPoints) else ():
            audit(f"{origin} clears {point.kind} {point.id} at {point.location}")
        stream.send(Points(answer))
        stream.close()

    def take_lines(self, logged: Logged) -> None:
        feed = self._feeds.get(logged.id)
        self.pass_up(logged) if feed is None else feed.take(logged)

    def close(self) -> None:
        self._signs.show([])

    def _set_for_editor(self, origin: str, stream: Stream, point: Point) -> None:
        """An editor sets its point anew at each change. Slurm is asked only the first time."""

        def finish(earlier: list[str] | None) -> None:
            point.earlier_jobs, point.age = earlier, point.age + time.monotonic() - began
            try:
                if not stream.closed:
                    self._set(origin, stream, point)
            except RaydbgError as error:
                stream.close(Fault(REFUSED, str(error)))

        began = time.monotonic()
        if known := next((each for each in self.book.all() if each.id == point.id), None):
            finish(known.earlier_jobs)
        else:
            asking = asyncio.get_running_loop().run_in_executor(None, _running_jobs)
            asking.add_done_callback(lambda done: None if done.cancelled() else finish(done.result()))

    def _set(self, origin: str, stream: Stream, point: Point) -> None:
        self.book.add(point)
        what = f"{point.kind} {point.id} at {point.location} in job {', '.join(point.jobs) or 'none yet'} on {point.on}"
        extras = f" if {point.condition}" * bool(point.condition) + f": {point.message}" * (point.message is not None)
        audit(f"{point.who} ({origin}) sets {what}{extras}")
        if not point.needs_client:
            stream.close()
            return

        def end() -> None:
            audit(f"{point.kind} {point.id} ends with its command")
            self.book.remove([point.id])

        if point.id in self._feeds:  # Its client has come back before it was missed.
            self._feeds[point.id].end("it was set again")
        self._feeds[point.id] = LogFeed(stream, end)

    def _publish(self) -> None:
        standing = Points(self.book.all())
        self._signs.show([point for point in standing.points if point.kind == EDITOR])
        for point_id in self._feeds.keys() - {point.id for point in standing.points}:
            self._feeds.pop(point_id).end(CLEARED)
        for peer in self._peers:
            if peer.role != "client":
                peer.mux.send(standing)


def _running_jobs() -> list[str] | None:
    try:
        return [each.number for each in slurm.running_jobs()]
    except OSError:
        return None
