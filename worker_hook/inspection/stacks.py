"""The stacks of this process's threads, taken with no tracing.

This runs on the link thread, so it runs none of the job's code: a `__repr__` could block on the very thing that hangs.
"""

from __future__ import annotations

import inspect
import sys
import threading
from types import FrameType
from typing import Any

from ...protocol.stacks import Frame, Thread
from ...protocol.text import clip
from . import frames

_MOST_THREADS = 200
_MOST_FRAMES = 100
_MOST_LOCALS = 20
_VALUE_CHARS = 80
_PRINTED = set(map(id, (bool, float, complex, type(None), range)))
_SIZED = set(map(id, (list, tuple, dict, set, frozenset, bytes, bytearray)))
_ARRAYS = (("numpy", "ndarray"), ("torch", "Tensor"))
_NAME_OF_TYPE = vars(type)["__name__"].__get__  # Past any property of a metaclass.


def snapshot(
    threads: list[threading.Thread], stopped: dict[int, list[tuple[FrameType, int]]], *, with_locals: bool
) -> list[Thread]:
    """Processes that are at the same place give equal results, so that brokers can fold them."""
    running = sys._current_frames()
    described_threads = []
    for thread in threads[:_MOST_THREADS]:
        ident = thread.ident or 0
        stack = stopped.get(ident) or (frames.stack_of(running[ident]) if ident in running else [])
        if len(stack) > _MOST_FRAMES:
            stack = stack[: _MOST_FRAMES // 2] + stack[-_MOST_FRAMES // 2 :]
        described = [_describe(frame, line, with_locals) for frame, line in stack]
        described_threads.append(Thread(thread.name, ident in stopped, described))
    return described_threads


def busiest_thread(threads: list[threading.Thread]) -> threading.Thread:
    """The thread that `raydbg pause` means: the main one, unless only another is in the user's code."""
    running = sys._current_frames()
    for thread in threads:
        if any(frames.is_users(frame) for frame in frames.outward(running.get(thread.ident or 0))):
            return thread
    return threading.main_thread()


def _describe(frame: FrameType, line: int, with_locals: bool) -> Frame:
    described = Frame(frame.f_code.co_filename, line, frame.f_code.co_name, not frames.is_users(frame))
    if with_locals and not described.library:
        shown = [(name, value) for name, value in _variables(frame) if not name.startswith("__")]
        values = [(name, value) for name, value in shown if not callable(value) and type(value) is not type(sys)]
        described.locals = {name: _glance(value) for name, value in values[:_MOST_LOCALS]}
    return described


def _variables(frame: FrameType) -> list[tuple[str, object]]:
    variables = frame.f_locals
    if type(variables) is not dict and not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return []  # The body of a class whose metaclass has given it a namespace of the job's own kind.
    return [(name, value) for name, value in list(variables.items()) if type(name) is str]


def _glance(value: Any) -> str:
    """It compares types by identity, since even `isinstance` and `==` can run the job's code."""
    kind = type(value)
    name = _NAME_OF_TYPE(kind)
    if kind is str:
        return clip(repr(value[:_VALUE_CHARS]), _VALUE_CHARS)
    if (kind is int and value.bit_length() < 256) or id(kind) in _PRINTED:
        return repr(value)
    if id(kind) in _SIZED:
        return f"<{name} of {len(value)}>"
    if any(kind is getattr(sys.modules.get(module), array, None) for module, array in _ARRAYS):
        return f"<{name} {tuple(value.shape)} {value.dtype}>"
    return f"<{name}>"
