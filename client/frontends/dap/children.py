"""Asks the editor to open a child session for each paused process, now and as more pause."""

from __future__ import annotations

import threading
import time
import weakref

from ....common.text import one_line
from ....protocol import dap
from ....protocol.dap import Json
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...core.brokers.view import View
from .breakpoint_set import BreakpointSet
from .breakpoint_sync import BreakpointSync
from .editor import Editor
from .relay import OURS, Relay

MOST_SESSIONS = 16
CHILD = "raydbgChild"
PARENT = "raydbgParent"  # The editor's id.
# These are for the editor itself, which would act on them again for each child.
_EDITORS_OWN = ("preLaunchTask", "postDebugTask", "preRestartTask", "postRestartTask", "serverReadyAction")
_OPENING_SECONDS = 30.0
_CLOSING_SECONDS = 1.5  # VS Code waits two seconds for the answer to a disconnect.
_parents: weakref.WeakValueDictionary[str, Children] = weakref.WeakValueDictionary()


def label(entry: Entry) -> str:
    rank = f"rank {entry.rank}: " if entry.rank is not None else ""
    return one_line(f"{rank}{entry.name} on {entry.host} ({entry.id})")


def parent_of(configuration: Json) -> Children | None:
    """The parent of a child session, if this process serves the parent too."""
    return _parents.get(str(configuration.get(PARENT)))


class Children:
    def __init__(
        self,
        editor: Editor,
        view: View,
        configuration: Json,
        breakpoint_set: BreakpointSet,
        breakpoint_sync: BreakpointSync,
    ) -> None:
        """`view` must hold running entries too: a process that steps is still open in the editor."""
        self.opened = 0
        self.breakpoint_set, self.breakpoint_sync = breakpoint_set, breakpoint_sync
        self._editor, self._view = editor, view
        self._configuration = {
            key: value for key, value in configuration.items() if not (key.startswith("__") or key in _EDITORS_OWN)
        }
        self._selector = Selector(configuration.get("task") or None)
        self.is_narrowed = bool(configuration.get("task"))
        most = configuration.get("maxSessions")
        self._most = most if isinstance(most, int) and most > 0 else MOST_SESSIONS
        self._offered: set[tuple[str, float | None]] = set()
        self._opening: dict[str, tuple[str, float]] = {}  # For which entry, and until when that may take.
        self._left_out = 0
        self._relays: list[Relay] = []
        self._disconnect_request: Json | None = None
        self._lock = threading.Lock()
        self._configuration[PARENT] = breakpoint_set.editor
        _parents[breakpoint_set.editor] = self

    def wanted(self, entries: list[Entry]) -> list[Entry]:
        """What `task` selects, and what this editor's own breakpoints and steps have stopped."""
        chosen = {entry.id for entry in self._selector.choose(entries)}
        return [entry for entry in entries if entry.id in chosen or self._is_own_stop(entry)]

    def adopt(self, relay: Relay) -> None:
        with self._lock:
            self._relays = [known for known in self._relays if not known.over.is_set()] + [relay]
            disconnect_request = self._disconnect_request
        if disconnect_request is not None:
            relay.forward(disconnect_request)

    def disconnect(self, request: Json) -> None:
        """End the child sessions. VS Code tells only the parent, and hides children that still hold tasks."""
        self.breakpoint_sync.close()
        with self._lock:
            self._disconnect_request = disconnect_request = {
                **request,
                "seq": OURS,
            }  # The relay keeps the response to itself.
            relays = self._relays
        for relay in relays:
            relay.forward(disconnect_request)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for relay in relays:  # After a restart, the next parent must find the tasks free.
            relay.over.wait(max(0.0, deadline - time.monotonic()))

    def expect(self, entry: Entry) -> None:
        """Note that a session is being opened for this entry."""
        self._skip(entry)
        self._opening[self._key(entry)] = entry.id, time.monotonic() + _OPENING_SECONDS

    def _skip(self, entry: Entry) -> None:
        self._offered.add((entry.id, entry.paused_at))

    def run(self) -> None:
        while not self._editor.gone.is_set() and self._disconnect_request is None:
            version = self._view.version
            self._offer(self.wanted(self._view.entries()))
            self._view.changed(version, 1.0)
            self._editor.gone.wait(0.05)  # Hundreds of ranks arrive together.

    def _key(self, entry: Entry) -> str:
        return entry.id if self.is_narrowed else entry.process

    def _is_own_stop(self, entry: Entry) -> bool:
        labels, editor = entry.labels, self.breakpoint_set.editor
        return labels.get(dap.EDITOR_LABEL) == editor or labels.get(dap.STEP_LABEL, "").startswith(editor)

    def _offer(self, entries: list[Entry]) -> None:
        now = time.monotonic()
        held = {self._key(entry) for entry in entries if (entry.holder or "").endswith(dap.EDITOR)}
        waiting = {entry.id for entry in entries if entry.stopped and self._key(entry) not in held}
        self._opening = {
            key: (entry_id, until)
            for key, (entry_id, until) in self._opening.items()
            if entry_id in waiting and until > now
        }
        self._offered &= {(entry.id, entry.paused_at) for entry in entries}
        open_processes = {
            entry.process for entry in entries if self._key(entry) in held or self._key(entry) in self._opening
        }
        left_out = set()
        for entry in sorted(entries, key=lambda entry: entry.rank or 0):
            key = self._key(entry)
            is_taken = (
                entry.process in open_processes and entry.labels.get(dap.EDITOR_LABEL) == self.breakpoint_set.editor
            )
            if key in held or key in self._opening or is_taken:  # A session takes what the editor's breakpoints stop.
                if entry.holder is None or entry.holder.endswith(dap.EDITOR):
                    self._skip(entry)
            elif entry.state == "paused" and (entry.id, entry.paused_at) not in self._offered:
                if len(held) + len(self._opening) >= self._most:
                    left_out.add(key)
                    continue
                self.expect(entry)
                open_processes.add(entry.process)
                self._open(entry)
        if left_out and not self._left_out:
            self._editor.say(
                f"more tasks are paused than the {self._most} that are opened at a time. To choose, set "
                '"task": "rank=0-3" (any selector; see `raydbg ls`) or "maxSessions" in launch.json.'
            )
        self._left_out = len(left_out)

    def _open(self, entry: Entry) -> None:
        self.opened += 1
        child = {"name": label(entry), "task": entry.id, CHILD: "pause" if self.is_narrowed else "process"}
        configuration = {**self._configuration, **child}
        self._editor.send(dap.request(0, "startDebugging", request="attach", configuration=configuration))
