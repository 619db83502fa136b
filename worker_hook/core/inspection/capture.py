"""Routes one thread's sys.stdout, sys.stderr and sys.stdin to its session. Other threads notice nothing."""

from __future__ import annotations

import io
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any, Callable, NamedTuple

from ...runtime import guard, live_frames
from ...runtime.entry_point_registry import entry_point
from ...runtime.fork import PerProcess


class Route(NamedTuple):
    write: Callable[[str], None]
    read_line: Callable[[], str] | None = None  # None: the job's own stdin.
    also_to_log: bool = False


class _Routes:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_thread: dict[int, Route] = {}


_routes = PerProcess(_Routes, lambda *_: _restore())
_stand_ins: weakref.WeakValueDictionary[int, _StandIn] = weakref.WeakValueDictionary()  # By the id of the stream.
# print() holds no reference of its own to sys.stdout, so another thread may still use a stand-in that was removed.
_retired: deque[_StandIn] = deque(maxlen=10_000)
_NAMES = ("stdout", "stderr", "stdin")


class _StandIn:
    """Takes a stream's place in `sys`. The job's code must not be able to tell it from that stream."""

    _original: Any
    _first_write: Callable[[str], int]
    _writing: set[int]

    def __init__(self, original: Any) -> None:
        vars(self).update(_original=original, _first_write=getattr(original, "write", None), _writing=set())

    def __del__(self) -> None:
        """Let go of the stream: one that the job never closes is flushed only when it is freed."""
        try:
            _retired.append(self)
            del _stand_ins[id(self._original)]
            vars(self).update(_original=weakref.proxy(self._original), _first_write=len)
        except Exception:  # The stream allows no weak reference, or Python is shutting down.
            pass

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._original, name)

    def __enter__(self) -> _StandIn:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> _StandIn:
        return self

    def __next__(self) -> str:
        if line := self.readline():
            return line
        raise StopIteration

    def _diverted(self) -> Route | None:
        route = _routes.value.by_thread.get(threading.get_ident())
        return route if route and not route.also_to_log else None

    @entry_point
    def write(self, text: str) -> int:
        ident = threading.get_ident()
        if ident in self._writing:  # The job has wrapped this method, and put the wrapper on the stream.
            return self._first_write(text)
        route = _routes.value.by_thread.get(ident)
        if route is not None and isinstance(text, str):
            route.write(text)
            in_handler = guard.handler_code and any(
                frame.f_code in guard.handler_code for frame in live_frames.outward(sys._getframe())
            )
            if not route.also_to_log and not in_handler:
                return len(text)
        self._writing.add(ident)
        try:
            return int(self._original.write(text) or 0)
        finally:
            self._writing.discard(ident)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def readline(self, *size: int) -> str:
        route = self._diverted()
        return route.read_line() if route and route.read_line else str(self._original.readline(*size))

    def isatty(self) -> bool:
        return not self._diverted() and bool(self._original.isatty())

    def fileno(self) -> int:
        # input() would bypass us if it could tell that this is the terminal.
        if self._diverted() and self._original is sys.__stdin__:
            raise OSError("the prompt's input has no file descriptor")
        return int(self._original.fileno())

    def close(self) -> None:
        if not self._diverted():  # exit() closes stdin.
            self._original.close()


class _Nowhere(io.TextIOBase):
    """Replaces a stream that the job has set to None, to which `print` writes nothing."""

    def write(self, text: str) -> int:
        return len(text)


_NOWHERE = _Nowhere()


def start(ident: int, route: Route) -> Route | None:
    """Route that thread's streams. Returns the route that the new one replaces."""
    streams = {name: getattr(sys, name) for name in _NAMES[: 3 if route.read_line else 2]}
    stand_ins = {}
    for name, stream in streams.items():  # Before the lock, since looking at a stream can run the job's code.
        # With `also_to_log` a step runs the job's code, which may check whether the stream is None.
        if stream is None and name != "stdin" and not route.also_to_log:
            stream = _NOWHERE
        if stream is not None and type(stream) is not _StandIn:
            if (stand_in := _stand_ins.get(id(stream))) is None:
                stand_in = _stand_ins[id(stream)] = _StandIn(stream)
            stand_ins[name] = stand_in
    routes = _routes.value
    with routes.lock:
        outer = routes.by_thread.get(ident)
        routes.by_thread[ident] = route
        for name, stand_in in stand_ins.items():
            if getattr(sys, name) is streams[name]:
                setattr(sys, name, stand_in)
        return outer


def stop(ident: int, outer: Route | None = None) -> None:
    routes = _routes.value
    with routes.lock:
        if outer is not None:
            routes.by_thread[ident] = outer
        elif routes.by_thread.pop(ident, None) and not routes.by_thread:
            _restore()


def _restore() -> None:
    for name in _NAMES:
        stream = getattr(sys, name)
        if type(stream) is _StandIn:
            setattr(sys, name, None if stream._original is _NOWHERE else stream._original)
