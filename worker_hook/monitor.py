"""Breakpoints that cost nothing until they are hit, through sys.monitoring (Python 3.12 and later)."""

from __future__ import annotations

import sys
import threading
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Callable

from . import frames, guard

if TYPE_CHECKING:
    from .tracer import Tracer

_api: Any = getattr(sys, "monitoring", None)
_UNASSIGNED_TOOLS = (4, 3)  # The debugger's own id stays free for pdb and debugpy.

_lock = threading.RLock()
_tool: int | None = None
_tracers: dict[int, Tracer] = {}
_visits: dict[int, Callable[[FrameType], None]] = {}
_watched: dict[int, CodeType] = {}


def watch(tracer: Tracer, stack: list[FrameType]) -> bool:
    """Watch the calling thread's breakpoints. False where sys.monitoring cannot be had."""
    with _lock:
        if not _claim():
            return False
        _tracers[threading.get_ident()] = tracer
        for frame in stack:
            _on_start(frame.f_code, 0)
        _refresh()
    return True


def unwatch(ident: int) -> None:
    with _lock:
        if _tracers.pop(ident, None) or _visits.pop(ident, None):
            _refresh()


def visit(ident: int, action: Callable[[FrameType], None]) -> bool:
    """Have another thread call `action` at its next line."""
    with _lock:
        if not _claim():
            return False
        _visits[ident] = action
        _refresh()
    return True


def after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _tracers.clear()
    _visits.clear()
    if _tool is not None:
        _refresh()


def _claim() -> bool:
    global _tool
    if _api is not None and _tool is None:
        _tool = next((tool for tool in _UNASSIGNED_TOOLS if _api.get_tool(tool) is None), None)
        if _tool is not None:
            _api.use_tool_id(_tool, "raydbg")
            _api.register_callback(_tool, _api.events.PY_START, _on_start)
            _api.register_callback(_tool, _api.events.PY_RESUME, _on_start)
            _api.register_callback(_tool, _api.events.LINE, _on_line)
    return _tool is not None


def _refresh() -> None:
    events = _api.events
    while _watched and not _tracers:
        _api.set_local_events(_tool, _watched.popitem()[1], 0)
    _api.set_events(_tool, (events.PY_START | events.PY_RESUME if _tracers else 0) | (events.LINE if _visits else 0))
    if _tracers or _visits:
        _api.restart_events()


def _on_start(code: CodeType, offset: int) -> Any:
    with guard.Contained("tracing failed"):
        if any(tracer.covers(code) for tracer in list(_tracers.values())):
            _watched[id(code)] = code
            _api.set_local_events(_tool, code, _api.events.LINE)
    return _api.DISABLE


def _on_line(code: CodeType, line: int) -> Any:
    ident, frame = threading.get_ident(), sys._getframe(1)
    tracer = None
    with guard.Contained("tracing failed"):
        if ident in _visits and not frames.is_ours(frame):
            with _lock:
                action = _visits.pop(ident)
                _refresh()
            action(frame)
            return None
        wanted = (line, code.co_firstlineno)  # pdb files a function's breakpoint under its first line.
        every = [each.breakpoints for each in list(_tracers.values())]
        if not _visits and not any(each and n in each.lines(code.co_filename) for each in every for n in wanted):
            return _api.DISABLE
        tracer = _tracers.get(ident)
    if tracer is not None:
        tracer.stop_at_breakpoint(frame)
    return None
