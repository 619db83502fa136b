"""Routes one thread's sys.stdout, sys.stderr and sys.stdin to its session. Other threads notice nothing."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from typing import Any, Callable, NamedTuple

from . import frames, guard


class Route(NamedTuple):
    write: Callable[[str], None]
    read_line: Callable[[], str] | None = None  # None: the job's own stdin.
    also_to_log: bool = False


_routes: dict[int, Route] = {}
_made: dict[int, _StandIn] = {}
_lock = threading.RLock()
_NAMES = ("stdout", "stderr", "stdin")


class _StandIn:
    """To the job's code it must pass for the stream itself."""

    _original: Any
    _first_write: Callable[[str], int]
    _writing: set[int]

    def __init__(self, original: Any) -> None:
        vars(self).update(_original=original, _first_write=getattr(original, "write", None), _writing=set())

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
        route = _routes.get(threading.get_ident())
        return route if route and not route.also_to_log else None

    def write(self, text: str) -> int:
        ident = threading.get_ident()
        if ident in self._writing:  # The job has wrapped this method, and put the wrapper on the stream.
            return self._first_write(text)
        route = _routes.get(ident)
        if route is not None and isinstance(text, str):
            route.write(text)
            in_handler = guard.handler_code and any(
                each.f_code in guard.handler_code for each in frames.outward(sys._getframe())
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


def start(ident: int, route: Route) -> Route | None:
    """Returns the route that this one replaces."""
    with _lock:
        outer = _routes.get(ident)
        _routes[ident] = route
        for name in _NAMES[: 3 if route.read_line else 2]:
            stream = getattr(sys, name)
            if stream is not None and not isinstance(stream, _StandIn):
                # print() holds no reference of its own to sys.stdout, so a stand-in must never be freed.
                if id(stream) not in _made:
                    _made[id(stream)] = _StandIn(stream)
                setattr(sys, name, _made[id(stream)])
        return outer


def stop(ident: int, outer: Route | None = None) -> None:
    with _lock:
        if outer is not None:
            _routes[ident] = outer
        elif _routes.pop(ident, None) and not _routes:
            _restore()


def after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _routes.clear()
    _restore()


def _restore() -> None:
    for name in _NAMES:
        stream = getattr(sys, name)
        if isinstance(stream, _StandIn):
            setattr(sys, name, stream._original)
