"""The editors whose breakpoints this process keeps: those with a session here, and those whose point is for its job."""

from __future__ import annotations

import time

from ....common import limits
from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...core.armed.host import Host
from ...core.armed.kind import ArmedKind, LineSource, Owner
from ...core.armed.line_queue import LineQueue
from ...core.tracing.breakpoint import Breakpoint
from ...integrations import describe
from ...runtime import guard, post_mortem
from .breakpoint_kinds import EditorBreakpoint
from .editor_breakpoints import EditorBreakpoints, Say


class _Kept:
    def __init__(self, editor: str, host: Host) -> None:
        self.lines = LineQueue(editor, limits.LOG_LINES_PER_SECOND)  # For a console with no session here.
        self.editor_breakpoints = EditorBreakpoints(editor, host, self._queue)
        self.item: ArmedItem | None = None
        self.is_meant = False  # By its point.

    def _queue(self, text: str) -> None:
        if self.lines.has_room(now := time.monotonic()):
            self.lines.put(text, now)


class ArmedEditors(ArmedKind):
    item_kinds = (armed.EDITOR,)

    def __init__(self, host: Host, owner: Owner) -> None:
        super().__init__(host, owner)
        self._kept: dict[str, _Kept] = {}
        self._armed: tuple[list[EditorBreakpoint], list[str]] = [], []

    @property
    def holds_any(self) -> bool:
        return any(kept.item or kept.editor_breakpoints.breakpoints for kept in self._all())

    @property
    def may_pause(self) -> bool:
        return bool(self._armed[0])

    def breakpoints(self) -> list[Breakpoint]:
        return [asked.breakpoint for asked in self._armed[0]]

    def line_sources(self) -> list[LineSource]:
        return [kept.lines for kept in self._all() if kept.item and kept.editor_breakpoints.breakpoints]

    @property
    def is_narrowed(self) -> bool:
        return any(each.item and each.item.on != "all" for each in self._all())

    def reports(self, item_ids: list[str]) -> list[Report]:
        meant = [each.item for each in self._all() if each.item and each.is_meant]
        return [Report(it.id, armed.SET, it.kind, it.location) for it in meant if it.id in item_ids or not item_ids]

    # For sessions.

    def join(self, editor: str, console: Say) -> EditorBreakpoints:
        """Under the lock."""
        editor_breakpoints = self._keep(editor).editor_breakpoints
        editor_breakpoints.consoles.append(console)
        editor_breakpoints.is_dismissed = False
        return editor_breakpoints

    def leave(self, editor_breakpoints: EditorBreakpoints, console: Say) -> None:
        """Under the lock."""
        editor_breakpoints.consoles.remove(console)
        self.host.run_in_background(self.owner.settle)

    def settle(self) -> None:
        with self.owner.lock:  # Another thread may be halfway through.
            if self._wanted() != self._armed:
                self.owner.settle()

    # For the holder, without the lock.

    def take(self, heard: list[ArmedItem], process: Entry) -> None:
        """The editors' points that are for this job, and no others."""
        by_id = {each.id: each for each in heard}
        process.name = process.name or describe.program_name()
        with self.host.reactor:
            for editor in {*self._kept, *by_id}:
                kept = self._keep(editor)
                kept.item = item = by_id.get(editor)
                kept.is_meant = item is not None and _is_meant(item, process)
                if item is None and not kept.editor_breakpoints.consoles:
                    self._kept.pop(editor).editor_breakpoints.let_go_of_unseen()
                for request in (item.requests or {}).values() if item else ():
                    with guard.Contained("cannot take up an editor's breakpoints"):
                        kept.editor_breakpoints.take(request)
            self._armed = self._wanted()
        post_mortem.want_for(self._armed[1])

    def take_over(self, parents: ArmedEditors) -> None:
        """In the child of a fork. It counts its own hits."""
        for editor, theirs in parents._kept.items():
            if theirs.item is not None:
                kept = self._keep(editor)
                kept.item, kept.is_meant = theirs.item, theirs.is_meant or bool(theirs.editor_breakpoints.consoles)
                for request in theirs.editor_breakpoints.requests:
                    kept.editor_breakpoints.take(request)
        self._armed = self._wanted()
        post_mortem.want_for(self._armed[1])

    def _all(self) -> list[_Kept]:
        return list(self._kept.values())

    def _keep(self, editor: str) -> _Kept:
        return self._kept.get(editor) or self._kept.setdefault(editor, _Kept(editor, self.host))

    def _wanted(self) -> tuple[list[EditorBreakpoint], list[str]]:
        """The rows for the table, and the editors that want uncaught errors."""
        editors = [each.editor_breakpoints for each in self._all() if each.is_meant or each.editor_breakpoints.consoles]
        return [dot for each in editors for dot in each.breakpoints], [
            each.editor for each in editors if each.wants_uncaught
        ]


def _is_meant(item: ArmedItem, process: Entry) -> bool:
    """In a job that the editor has opened or named, only the ranks in its selector narrow the breakpoints."""
    selector = Selector(item.on)
    chosen = (selector.only("rank") or selector.only("ranks")) if process.job in item.jobs else selector
    return chosen is None or chosen.matches(process)
