"""The editors whose breakpoints this process keeps: those with a session here, and those whose point is for its job."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager
from typing import Callable

from ....common import limits
from ....protocol import armed
from ....protocol.armed import Point, Report
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...core.armed.host import Host
from ...core.armed.line_queue import LineQueue
from ...integrations import describe
from ...runtime import guard, post_mortem
from .breakpoint_kinds import Dot
from .editor_breakpoints import Gutter, Say


class _Kept:
    def __init__(self, editor: str, host: Host) -> None:
        self.lines = LineQueue(editor, limits.LOG_LINES_PER_SECOND)  # For a console with no session here.
        self.gutter = Gutter(editor, host, self._queue)
        self.point: Point | None = None
        self.is_meant = False  # By its point.

    def _queue(self, text: str) -> None:
        if self.lines.has_room(now := time.monotonic()):
            self.lines.put(text, now)


class Editors:
    def __init__(self, host: Host, settle: Callable[[], None], settling: AbstractContextManager[object]) -> None:
        """`settle` has the holder call `take`, and then put `dots` in the table. `settling` is its lock."""
        self._host, self._settle, self._settling = host, settle, settling
        self._kept: dict[str, _Kept] = {}
        self._armed: tuple[list[Dot], list[str]] = [], []

    def __bool__(self) -> bool:
        return any(each.point or each.gutter.dots for each in self._all())

    @property
    def dots(self) -> list[Dot]:
        return self._armed[0]

    @property
    def queues(self) -> list[LineQueue]:
        return [each.lines for each in self._all() if each.point and each.gutter.dots]

    @property
    def is_narrowed(self) -> bool:
        return any(each.point and each.point.on != "all" for each in self._all())

    def reports(self, point_ids: list[str]) -> list[Report]:
        meant = [each.point for each in self._all() if each.point and each.is_meant]
        return [Report(it.id, armed.SET, it.kind, it.location) for it in meant if it.id in point_ids or not point_ids]

    # For sessions.

    def join(self, editor: str, console: Say) -> Gutter:
        """Under the lock."""
        gutter = self._keep(editor).gutter
        gutter.consoles.append(console)
        gutter.is_dismissed = False
        return gutter

    def leave(self, gutter: Gutter, console: Say) -> None:
        """Under the lock."""
        gutter.consoles.remove(console)
        self._host.run_aside(self._settle)

    def settle(self) -> None:
        with self._settling:  # Another thread may be halfway through.
            if self._wanted() != self._armed:
                self._settle()

    # For the holder, without the lock.

    def has(self, point: Point) -> bool:
        """A job stays an editor's, though its key changes as its driver connects to Ray."""
        return point.id in self._kept and self._kept[point.id].point is not None

    def take(self, heard: list[Point], process: Entry) -> None:
        """The editors' points that are for this job, and no others."""
        by_id = {each.id: each for each in heard}
        process.name = process.name or describe.program_name()
        with self._host.reactor:
            for editor in {*self._kept, *by_id}:
                kept = self._keep(editor)
                kept.point = point = by_id.get(editor)
                kept.is_meant = point is not None and _is_meant(point, process)
                if point is None and not kept.gutter.consoles:
                    self._kept.pop(editor).gutter.let_go_of_unseen()
                for request in (point.requests or {}).values() if point else ():
                    with guard.Contained("cannot take up an editor's breakpoints"):
                        kept.gutter.take(request)
            self._armed = self._wanted()
        post_mortem.want_for(self._armed[1])

    def take_over(self, parents: Editors) -> None:
        """In the child of a fork. It counts its own hits."""
        for editor, theirs in parents._kept.items():
            if theirs.point is not None:
                kept = self._keep(editor)
                kept.point, kept.is_meant = theirs.point, theirs.is_meant or bool(theirs.gutter.consoles)
                for request in theirs.gutter.requests:
                    kept.gutter.take(request)
        self._armed = self._wanted()
        post_mortem.want_for(self._armed[1])

    def _all(self) -> list[_Kept]:
        return list(self._kept.values())

    def _keep(self, editor: str) -> _Kept:
        return self._kept.get(editor) or self._kept.setdefault(editor, _Kept(editor, self._host))

    def _wanted(self) -> tuple[list[Dot], list[str]]:
        """The rows for the table, and the editors that want uncaught errors."""
        gutters = [each.gutter for each in self._all() if each.is_meant or each.gutter.consoles]
        return [dot for each in gutters for dot in each.dots], [each.editor for each in gutters if each.wants_uncaught]


def _is_meant(point: Point, process: Entry) -> bool:
    """In a job that the editor has opened or named, only the ranks in its selector narrow the breakpoints."""
    selector = Selector(point.on)
    chosen = (selector.only("rank") or selector.only("ranks")) if process.job in point.jobs else selector
    return chosen is None or chosen.matches(process)
