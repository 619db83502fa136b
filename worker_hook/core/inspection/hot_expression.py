"""A condition or a log message, which a running thread evaluates at each hit: at little cost, and not for too long."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import ast
import inspect
import time
from _thread import get_ident
from types import CodeType, FrameType
from typing import Any, Callable

from ... import WAKE_SIGNAL
from ...cpython import variables
from ...cpython.interrupts import Interrupted, raise_in
from . import evaluate

LONGEST_SECONDS = 2.0
_NOTICED_SECONDS = 0.01  # Quicker evaluations cost nothing from the time allowance.
_SHARE = 0.25  # The share of the job's time by which the allowance fills up again.
_NEED_EVERY_VARIABLE = ("locals", "vars", "dir", "eval")
_clock = time.perf_counter


class TooSlow(Exception):
    pass


class _Timeout(Interrupted):
    """Raised inside the slow code, where no `except Exception` stops it."""


class HotExpression:
    """An expression that is compiled once, and cannot assign to the job's variables. Raises SyntaxError."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._snippet = evaluate.Snippet(source, expression=True)
        self._names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
        self._fast_paths: dict[int, _FastPath] = {}  # By the id of the code that it is evaluated in.
        self._under_way: dict[FrameType, tuple[float, int]] = {}  # Since when, and on which thread.
        self._being_interrupted: set[int] = set()
        self._debt = self._debt_at = 0.0  # How much of the allowance is used up, and as of when.

    def value_in(self, frame: FrameType) -> Any:
        """Evaluate in the frame. Raises what the expression raises, or TooSlow."""
        began = _clock()
        try:
            self._under_way[frame] = began, get_ident()
            try:
                fast_path = self._fast_paths.get(id(frame.f_code))
                if fast_path is None or fast_path.globals is not frame.f_globals:
                    fast_path = self._prepare(frame)
                arguments = fast_path.read(frame)
                value = self._in_a_copy(frame) if arguments is None else fast_path.function(*arguments)
            finally:
                if self._under_way.pop(frame, None) is None:
                    self._await_timeout()
        except _Timeout:
            raise TooSlow from None
        taken = _clock() - began
        if taken > _NOTICED_SECONDS:
            self._charge(began, taken)
        return value

    def cut_if_slow(self) -> None:
        """Interrupt slow evaluations, from another thread. Whoever takes one out of `_under_way` decides its fate."""
        for frame, (began, ident) in list(self._under_way.items()):
            if _clock() - began > LONGEST_SECONDS:
                self._being_interrupted.add(ident)
                try:
                    if self._under_way.pop(frame, None) is not None:
                        raise_in(ident, _Timeout)
                        _end_wait_of(ident)
                finally:
                    self._being_interrupted.discard(ident)

    def _await_timeout(self) -> None:
        """Wait for the other thread's exception, which must land here and not in the job's code."""
        while get_ident() in self._being_interrupted:
            time.sleep(0.001)
        _raise_timeout()

    def _prepare(self, frame: FrameType) -> _FastPath:
        if len(self._fast_paths) > 1000:  # Ray may unpickle a function for each task.
            self._fast_paths.clear()
        fast_path = self._fast_paths[id(frame.f_code)] = _FastPath(self._source, self._names, frame)
        return fast_path

    def _in_a_copy(self, frame: FrameType) -> Any:
        return self._snippet.run_in(evaluate.Scope(frame).as_a_copy())

    def _charge(self, began: float, taken: float) -> None:
        self._debt = max(0.0, self._debt - _SHARE * (began - self._debt_at)) + (1 - _SHARE) * taken
        self._debt_at = began + taken
        if self._debt > (1 - _SHARE) * LONGEST_SECONDS:
            raise TooSlow


class _FastPath:
    """The expression as a function of only those variables that it names. `read` gives None where that will not do."""

    def __init__(self, source: str, names: set[str], frame: FrameType) -> None:
        self.code: CodeType = frame.f_code  # Holding the code keeps other code from getting its id.
        self.globals = frame.f_globals
        own = [name for name in variables.names_of(self.code) if name in names]
        self.function = eval(f"lambda {', '.join(own)}: ({source}\n)", self.globals)
        self.read: Callable[[FrameType], list[Any] | None] = variables.reader(self.code, own)
        is_in_a_class = not self.code.co_flags & inspect.CO_OPTIMIZED and frame.f_locals is not self.globals
        is_ray_missing = "ray" in names and "ray" not in self.globals
        if is_in_a_class or is_ray_missing or not names.isdisjoint(_NEED_EVERY_VARIABLE):
            self.read = lambda frame: None


def _raise_timeout() -> None:
    """The interpreter delivers a pending asynchronous exception on entering any Python function."""
    raise _Timeout


def _end_wait_of(ident: int) -> None:
    """In the main thread, the hook's own signal ends a sleep or a read."""
    handler = _signal.getsignal(WAKE_SIGNAL)
    if callable(handler) and type(handler).__module__.startswith("raydbg."):
        _signal.pthread_kill(ident, WAKE_SIGNAL)
