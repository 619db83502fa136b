"""What Python before 3.12 offers only through its C structures: other threads' tracers, and a thread's depth."""

from __future__ import annotations

import operator
import sys
import time
from _thread import get_ident
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain, compress, repeat, takewhile
from types import FrameType
from typing import Any, Callable

from ..runtime import live_frames
from ..runtime.entry_point_registry import entry_point
from ..runtime.isolation.at_once import run_at_once
from ..runtime.undisturbed import Undisturbed

_UNDISTURBED_SECONDS = 0.2
_FRAMES_FOR_TRACING = 60
# Offsets in PyThreadState.
_DEPTH = 32
_TRACE_FUNCTION = 72 if sys.version_info >= (3, 11) else 64
_TRACE_OBJECT = _TRACE_FUNCTION + 16
# For sys.settrace: `getattr(frame, "call", None)` gives None, and needs no Python frame.
_IGNORE_CALLS = partial(getattr)


class _FrameCount:
    """The depth gauge for Python 3.12 and later, which count nothing but frames."""

    @property
    def value(self) -> int:
        try:
            sys._getframe(sys.getrecursionlimit() - _FRAMES_FOR_TRACING)
        except ValueError:
            return _FRAMES_FOR_TRACING
        return 0


def depth_gauge() -> tuple[Any, range]:
    """An object whose `value` is in that range while the calling thread is too deep in its stack to be traced."""
    if sys.version_info >= (3, 12):
        return _FrameCount(), range(_FRAMES_FOR_TRACING)
    gauge = _c_int().from_address(_api("PyThreadState_Get", 0)() + _DEPTH)
    if sys.version_info >= (3, 11):  # There the gauge counts down.
        return gauge, range(-(1 << 31), _FRAMES_FOR_TRACING)
    return gauge, range(sys.getrecursionlimit() - _FRAMES_FOR_TRACING, 1 << 31)


def ignore_calls() -> None:
    """Inside a trace function: keep the events of frames that are traced already, but enter nothing for new ones."""
    if sys.version_info >= (3, 12):
        sys.settrace(_IGNORE_CALLS)
    else:
        _api("PyEval_SetTrace", 2)(_tracer_of(_api("PyThreadState_Get", 0)())[0], None)


def trace_untraced(functions: Mapping[int, object]) -> dict[int, object]:
    """Give each of these threads its trace function, unless it has one. Returns the function that each then has.

    A thread that ended while we walk the thread states would leave us a dangling pointer. So the walk is one chain of
    iterators in C, which no other thread can interrupt.
    """
    trampoline, ident_offset, read_word, read_object = _layout()

    def field(states: Iterable[int], offset: int, read: Callable[[int], Any] = read_word) -> Iterator[Any]:
        return map(read, map((3).__rrshift__, map(offset.__add__, states)))

    def states_of(idents: list[int]) -> Iterator[int]:
        return map(oldest.__getitem__, idents)

    all_states: list[int] = []
    oldest: dict[int, int] = {}  # By thread. Until a new thread has the GIL, its state may bear its parent's number.
    idents: list[int] = []
    wanted: list[int] = []
    untraced: list[int] = []
    traced: list[int] = []
    found: list[tuple[int, object]] = []
    first = map(_api("PyInterpreterState_ThreadHead", 1), [_api("PyInterpreterState_Get", 0)()])
    arguments = map(id, map(functions.__getitem__, untraced))
    steps = chain(
        map(all_states.append, takewhile(bool, chain(first, map(_api("PyThreadState_Next", 1), all_states)))),
        map(idents.append, field(all_states, ident_offset)),
        map(oldest.__setitem__, idents, all_states),
        map(wanted.append, filter(functions.__contains__, idents)),
        map(untraced.append, compress(wanted, map(operator.not_, field(states_of(wanted), _TRACE_FUNCTION)))),
        map(_api("_PyEval_SetTrace", 3), states_of(untraced), repeat(trampoline), arguments),
        map(traced.append, compress(wanted, field(states_of(wanted), _TRACE_OBJECT))),
        map(found.append, zip(traced, field(states_of(traced), _TRACE_OBJECT, read_object))),
    )
    time.sleep(0)  # A whole switch interval is then ours, should an audit hook of the job's run bytecode.
    run_at_once(steps)
    return dict(found)


@cache
def _layout() -> tuple[int, int, Callable[[int], Any], Callable[[int], Any]]:
    """The C function behind sys.settrace, the offset of a state's thread number, and two readers of memory."""
    import ctypes

    state, before = _api("PyThreadState_Get", 0)(), sys.gettrace()
    words = (ctypes.c_size_t * 24).from_address(state)
    sys.settrace(_IGNORE_CALLS)
    trampoline, probe = words[_TRACE_FUNCTION // 8], words[_TRACE_OBJECT // 8]
    sys.settrace(before)
    if probe != id(_IGNORE_CALLS) or get_ident() not in words[:]:
        raise RuntimeError("this build of Python is not one whose threads raydbg can reach")
    read_word = (ctypes.c_size_t * (sys.maxsize // 8)).from_address(0).__getitem__
    read_object = (ctypes.py_object * (sys.maxsize // 8)).from_address(0).__getitem__
    return trampoline, 8 * words[:].index(get_ident()), read_word, read_object


class Interception:
    """Puts a C function in the place of other threads' tracers, which passes every event on to them.

    `on_event` returns True to have the thread's own tracer put back, after which `then` is called.
    Never free an instance: a thread may hold its address for as long as that thread is in a C call.
    """

    def __init__(self, on_event: Callable[[FrameType], bool], then: Callable[[FrameType], object]) -> None:
        import ctypes

        pointer = ctypes.c_void_p
        self._kind = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.py_object, ctypes.c_int, pointer)
        self._callback = self._kind(self._on_event)
        self._address = ctypes.cast(self._callback, pointer).value
        self._replaced: dict[int, int | None] = {}  # By thread state.
        self._wants_back, self._then = on_event, then

    def start(self, ident: int) -> bool:
        # A thread that ended while we walk the thread states would leave us a dangling pointer.
        with Undisturbed(_UNDISTURBED_SECONDS):
            if (state := _state_of(ident)) is None:
                return False
            function, argument = _tracer_of(state)
            if function != self._address:
                self._replaced[state] = function
            return _set_tracer(state, self._address, argument)

    @entry_point
    def _on_event(self, argument: int | None, frame: FrameType, event: int, detail: int | None) -> int:
        state = _api("PyThreadState_Get", 0)()
        theirs = self._replaced.get(state)
        done = self._wants_back(frame)
        if done:
            self._replaced.pop(state, None)
            _set_tracer(state, theirs, argument)
        if theirs:
            self._kind(theirs)(argument, frame, event, detail)
        if done:
            self._then(frame)
        return 0


def _state_of(ident: int) -> int | None:
    target = live_frames.of_each_thread().get(ident)
    state: int | None = _api("PyInterpreterState_ThreadHead", 1)(_api("PyInterpreterState_Get", 0)())
    while state and target is not None:
        frame = _api("PyThreadState_GetFrame", 1)(state)
        _api("Py_DecRef", 1)(frame)
        if frame == id(target):
            return state
        state = _api("PyThreadState_Next", 1)(state)
    return None


def _tracer_of(state: int) -> tuple[int | None, int | None]:
    import ctypes

    function, _, argument = (ctypes.c_void_p * 3).from_address(state + _TRACE_FUNCTION)
    return function, argument


def _set_tracer(state: int, function: int | None, argument: int | None) -> bool:
    _api("Py_IncRef", 1)(argument)  # Python lets go of the old object first, and here that is the same one.
    _api("_PyEval_SetTrace", 3)(state, function, argument)
    _api("Py_DecRef", 1)(argument)
    return _tracer_of(state)[0] == function


@cache
def _c_int() -> Any:
    """Cached, since each thread needs this type as it starts, where an import would wait for any other import."""
    import ctypes

    return ctypes.c_int


@cache
def _api(name: str, pointers: int) -> Any:
    import ctypes

    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * pointers)((name, ctypes.pythonapi))
