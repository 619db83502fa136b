"""Line events through sys.monitoring (Python 3.12 and later), which cost nothing on the lines that nobody wants."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any, Protocol

from ..runtime import guard
from ..runtime.entry_point_registry import entry_point
from ..runtime.fork import PerProcess

_api: Any = getattr(sys, "monitoring", None)
_UNASSIGNED_TOOLS = (4, 3)  # The debugger's own id stays free for pdb and debugpy.


class Watcher(Protocol):
    """Wants some lines of one thread."""

    def covers(self, code: CodeType) -> bool: ...
    def wants_line(self, code: CodeType, line: int) -> bool: ...
    def on_line(self, frame: FrameType, line: int) -> bool:
        """False if the watcher has no use for that line."""


class WatcherOfAll(Watcher, Protocol):
    def wants_exceptions(self) -> bool: ...
    def on_exception(self, frame: FrameType, error: BaseException) -> None: ...


class Visitor(Protocol):
    """Wants the lines of some code for as long as it is waiting, and the lines of all code while it is urgent."""

    def is_waiting(self) -> bool: ...
    def is_urgent(self) -> bool: ...
    def arrive(self, frame: FrameType) -> bool: ...


class Monitor:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._tool: int | None = None
        self._watchers: dict[int, Watcher] = {}  # By thread.
        self._watcher_of_all: WatcherOfAll | None = None  # For every other thread.
        self._seen: dict[int, tuple[int, int]] = {}  # By thread: the frame's id and offset that a tracer has had.
        self._visitor: Visitor | None = None
        self._instrumented: dict[int, CodeType] = {}

    def watch(self, watcher: Watcher, running: Iterable[CodeType]) -> bool:
        """Watch the calling thread, which is in the `running` code. False if sys.monitoring cannot be had."""
        with self._lock:
            if not self._acquire_tool_id():
                return False
            self._watchers[threading.get_ident()] = watcher
        self.cover(running)
        self.refresh()
        return True

    def watch_every_thread(self, watcher: WatcherOfAll | None) -> bool:
        """Watch every thread with no watcher of its own. False if sys.monitoring cannot be had. Call `cover` next."""
        with self._lock:
            if watcher is not None and not self._acquire_tool_id():
                return False
            self._watcher_of_all = watcher
        self.refresh()
        return True

    def cover(self, running: Iterable[CodeType]) -> None:
        """Turn on line events in code that has started already, if a watcher wants them."""
        for code in running:
            self._on_start(code, 0)

    def skip_next_line(self, frame: FrameType) -> None:
        """Skip the frame's next line event, since the thread's trace function has just had that line."""
        if self._watcher_of_all is not None:
            self._seen[threading.get_ident()] = id(frame), frame.f_lasti

    def unwatch(self, ident: int) -> None:
        if self._watchers.pop(ident, None) is not None:
            self.refresh()

    def admit(self, visitor: Visitor, running: Iterable[CodeType] = ()) -> bool:
        """Give the visitor line events. False if sys.monitoring cannot be had. Call `refresh` when its wait ends."""
        with self._lock:
            self._visitor = visitor
            is_available = self._acquire_tool_id()
            if is_available:
                for code in running:
                    self._instrumented[id(code)] = code
                    _api.set_local_events(self._tool, code, _api.events.LINE | _api.events.JUMP)
        self.refresh()
        return is_available

    def refresh(self) -> None:
        """Turn on the events that are wanted now, and no others."""
        with self._lock:
            if self._tool is None:
                return
            is_watched = bool(self._all_watchers())
            while self._instrumented and not (is_watched or self._is_visited()):
                _api.set_local_events(self._tool, self._instrumented.popitem()[1], 0)
            starts = _api.events.PY_START | _api.events.PY_RESUME if is_watched else 0
            self._visitor = self._visitor if self._is_visited() else None
            lines = _api.events.LINE | _api.events.JUMP if self._visitor and self._visitor.is_urgent() else 0
            raises = _api.events.RAISE if self._watcher_of_all and self._watcher_of_all.wants_exceptions() else 0
            _api.set_events(self._tool, starts | lines | raises)
            if starts or self._visitor:
                _api.restart_events()

    def give_back(self) -> None:
        """Free the tool id in the child of a fork, where this object's threads and lock are the parent's."""
        if self._tool is not None:
            _api.set_events(self._tool, 0)
            for code in self._instrumented.values():
                _api.set_local_events(self._tool, code, 0)
            _api.free_tool_id(self._tool)

    def _all_watchers(self) -> list[Watcher]:
        return list(filter(None, [*self._watchers.values(), self._watcher_of_all]))

    def _is_visited(self) -> bool:
        return self._visitor is not None and self._visitor.is_waiting()

    def _acquire_tool_id(self) -> bool:
        if _api is not None and self._tool is None:
            self._tool = next((tool for tool in _UNASSIGNED_TOOLS if _api.get_tool(tool) is None), None)
            if self._tool is not None:
                _api.use_tool_id(self._tool, "raydbg")
                _api.register_callback(self._tool, _api.events.PY_START, self._on_start)
                _api.register_callback(self._tool, _api.events.PY_RESUME, self._on_start)
                _api.register_callback(self._tool, _api.events.LINE, self._on_line)
                _api.register_callback(self._tool, _api.events.JUMP, self._on_jump)
                _api.register_callback(self._tool, _api.events.RAISE, self._on_raise)
        return self._tool is not None

    @entry_point
    def _on_start(self, code: CodeType, offset: int) -> Any:
        with guard.Contained("tracing failed"):
            if any(watcher.covers(code) for watcher in self._all_watchers()):
                with self._lock:
                    if self._all_watchers():  # Or nothing would take the events off again.
                        self._instrumented[id(code)] = code
                        jumps = _api.events.JUMP if self._watcher_of_all else 0
                        _api.set_local_events(self._tool, code, _api.events.LINE | jumps)
                # Once this event is off, Python 3.13 reports no line for a body that is on its `def` line.
                if any(watcher.wants_line(code, code.co_firstlineno) for watcher in self._all_watchers()):
                    return None
        return _api.DISABLE

    @entry_point
    def _on_jump(self, code: CodeType, source: int, destination: int) -> Any:
        """Treat a jump back as a line event, since a loop that is all on one line has none."""
        frame = sys._getframe(1)
        watcher = self._watcher_of_all
        is_wanted = False
        with guard.Contained("tracing failed"):
            if (visitor := self._visitor) is not None and destination < source and visitor.arrive(frame):
                return None
            if watcher is not None and destination < source and _line_at(code, destination) == _line_at(code, source):
                is_wanted = watcher.wants_line(code, frame.f_lineno)
        if watcher is None or not is_wanted:
            return None if self._visitor else _api.DISABLE
        if not (self._seen and self._was_seen(frame)):
            watcher.on_line(frame, frame.f_lineno)
        return None

    @entry_point
    def _on_line(self, code: CodeType, line: int) -> Any:
        frame = sys._getframe(1)
        watcher: Watcher | None = self._watcher_of_all
        if watcher is not None and not (self._watchers or self._visitor or self._seen):  # The usual case.
            return None if watcher.on_line(frame, line) else _api.DISABLE
        try:
            if (visitor := self._visitor) is not None and visitor.arrive(frame):
                return None
            if not (self._is_visited() or any(other.wants_line(code, line) for other in self._all_watchers())):
                return _api.DISABLE
            watcher = self._watchers.get(threading.get_ident(), watcher)
        except Exception:
            with guard.Contained("tracing failed"):
                raise
            return None
        if watcher is not None and not (self._seen and self._was_seen(frame)):
            watcher.on_line(frame, line)  # Outside the guard, since `abort` raises from here.
        return None

    @entry_point
    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        if (watcher := self._watcher_of_all) is not None:
            watcher.on_exception(sys._getframe(1), error)

    def _was_seen(self, frame: FrameType) -> bool:
        return self._seen.pop(threading.get_ident(), None) == (id(frame), frame.f_lasti)


def _line_at(code: Any, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)


monitor = PerProcess(Monitor, lambda parents, _: parents.give_back())
