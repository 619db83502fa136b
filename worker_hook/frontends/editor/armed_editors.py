"""The editors whose breakpoints this process keeps: those with a session here, or with an armed item for its job."""

from __future__ import annotations

import time

from ....common import limits
from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...core.armed.host import ArmedHost
from ...core.armed.kind import ArmedKind, KindOwner, LineSource
from ...core.armed.line_queue import LineQueue
from ...core.tracing.breakpoint import Breakpoint
from ...integrations import describe
from ...runtime import guard, post_mortem
from .breakpoint_kinds import EditorBreakpoint
from .editor_breakpoints import EditorBreakpoints, Say


class _EditorState:
    def __init__(self, editor: str, host: ArmedHost) -> None:
        self.lines = LineQueue(editor, limits.LOG_LINES_PER_SECOND)  # For a console with no session here.
        self.editor_breakpoints = EditorBreakpoints(editor, host, self._queue)
        self.item: ArmedItem | None = None
        self.is_meant = False  # Whether its armed item selects this process.

    def _queue(self, text: str) -> None:
        if self.lines.has_room(now := time.monotonic()):
            self.lines.put(text, now)


class ArmedEditors(ArmedKind):
    item_kinds = (armed.EDITOR,)

    def __init__(self, host: ArmedHost, owner: KindOwner) -> None:
        super().__init__(host, owner)
        self._states: dict[str, _EditorState] = {}
        self._armed: tuple[list[EditorBreakpoint], list[str]] = [], []  # The last result of `_wanted`.

    @property
    def holds_any(self) -> bool:
        return any(state.item or state.editor_breakpoints.breakpoints for state in self._all())

    @property
    def may_pause(self) -> bool:
        return bool(self._armed[0])

    def breakpoints(self) -> list[Breakpoint]:
        return [editor_breakpoint.breakpoint for editor_breakpoint in self._armed[0]]

    def line_sources(self) -> list[LineSource]:
        return [state.lines for state in self._all() if state.item and state.editor_breakpoints.breakpoints]

    @property
    def is_narrowed(self) -> bool:
        return any(state.item and state.item.on != "all" for state in self._all())

    def reports(self, item_ids: list[str]) -> list[Report]:
        meant = [state.item for state in self._all() if state.item and state.is_meant]
        return [
            Report(item.id, armed.SET, item.kind, item.location)
            for item in meant
            if item.id in item_ids or not item_ids
        ]

    # For sessions.

    def join(self, editor: str, console: Say) -> EditorBreakpoints:
        """Add a session's console. Call it under the lock."""
        editor_breakpoints = self._keep(editor).editor_breakpoints
        editor_breakpoints.consoles.append(console)
        editor_breakpoints.is_dismissed = False
        return editor_breakpoints

    def leave(self, editor_breakpoints: EditorBreakpoints, console: Say) -> None:
        """Remove a session's console. Call it under the lock."""
        editor_breakpoints.consoles.remove(console)
        self.host.run_in_background(self.owner.settle)

    def settle(self) -> None:
        with self.owner.lock:  # Another thread may be halfway through.
            if self._wanted() != self._armed:
                self.owner.settle()

    # For `ArmedItems`, without the lock.

    def take(self, items: list[ArmedItem], process: Entry) -> None:
        """Keep these editors' armed items, which are all that this job has, and drop any others."""
        by_id = {armed_item.id: armed_item for armed_item in items}
        process.name = process.name or describe.program_name()
        with self.host.reactor:
            for editor in {*self._states, *by_id}:
                state = self._keep(editor)
                state.item = item = by_id.get(editor)
                state.is_meant = item is not None and _is_meant(item, process)
                if item is None and not state.editor_breakpoints.consoles:
                    self._states.pop(editor).editor_breakpoints.resume_unseen()
                if item and item.requests:
                    for request in item.requests.values():
                        with guard.Contained("cannot take up an editor's breakpoints"):
                            state.editor_breakpoints.take(request)
            self._armed = self._wanted()
        post_mortem.want_for(self._armed[1])

    def take_over(self, parents: ArmedEditors) -> None:
        """Copy the parent's breakpoints in the child of a fork. The child counts its own hits."""
        for editor, theirs in parents._states.items():
            if theirs.item is not None:
                state = self._keep(editor)
                state.item = theirs.item
                state.is_meant = theirs.is_meant or bool(theirs.editor_breakpoints.consoles)
                for request in theirs.editor_breakpoints.requests:
                    state.editor_breakpoints.take(request)
        self._armed = self._wanted()
        post_mortem.want_for(self._armed[1])

    def _all(self) -> list[_EditorState]:
        return list(self._states.values())

    def _keep(self, editor: str) -> _EditorState:
        return self._states.get(editor) or self._states.setdefault(editor, _EditorState(editor, self.host))

    def _wanted(self) -> tuple[list[EditorBreakpoint], list[str]]:
        """The breakpoints to put into effect, and the editors that want uncaught errors."""
        editors = [
            state.editor_breakpoints for state in self._all() if state.is_meant or state.editor_breakpoints.consoles
        ]
        breakpoints = [editor_breakpoint for editor in editors for editor_breakpoint in editor.breakpoints]
        return breakpoints, [editor.editor for editor in editors if editor.wants_uncaught]


def _is_meant(item: ArmedItem, process: Entry) -> bool:
    """In a job that the editor has opened or named, only the ranks in its selector narrow the breakpoints."""
    selector = Selector(item.on)
    chosen = (selector.only("rank") or selector.only("ranks")) if process.job in item.jobs else selector
    return chosen is None or chosen.matches(process)
