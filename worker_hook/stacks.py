"""The stacks of all this process's threads, taken from the link thread with no tracing."""

from __future__ import annotations

import sys
import threading
from types import FrameType

from ..protocol.stacks import Frame, Thread
from ..protocol.text import clip
from . import frames
from .link import THREAD_NAME

_MOST_THREADS = 200
_MOST_FRAMES = 100
_MOST_LOCALS = 20
_VALUE_CHARS = 80
_SIZED = (list, tuple, dict, set, frozenset, bytes, bytearray)


def snapshot(stopped: dict[int, list[tuple[FrameType, int]]], *, with_locals: bool) -> list[Thread]:
    """Nothing in it differs between processes that are at the same place, so that brokers can fold it."""
    running = sys._current_frames()
    threads = []
    for thread in _jobs_threads()[:_MOST_THREADS]:
        ident = thread.ident or 0
        stack = stopped.get(ident) or (frames.stack_of(running[ident]) if ident in running else [])
        if len(stack) > _MOST_FRAMES:
            stack = stack[: _MOST_FRAMES // 2] + stack[-_MOST_FRAMES // 2 :]
        described = [_describe(frame, line, with_locals) for frame, line in stack]
        threads.append(Thread(thread.name, ident in stopped, described))
    return threads


def busiest_thread() -> threading.Thread:
    """The thread that `raydbg pause` means: the main one, unless only another is in the user's code."""
    running = sys._current_frames()
    for thread in _jobs_threads():
        if any(frames.is_users(frame) for frame in frames.outward(running.get(thread.ident or 0))):
            return thread
    return threading.main_thread()


def _jobs_threads() -> list[threading.Thread]:
    return [each for each in threading.enumerate() if each.name != THREAD_NAME]


def _describe(frame: FrameType, line: int, with_locals: bool) -> Frame:
    described = Frame(frame.f_code.co_filename, line, frame.f_code.co_name, not frames.is_users(frame))
    if with_locals and not described.library:
        shown = [each for each in list(frame.f_locals.items()) if not str(each[0]).startswith("__")]
        values = [(name, value) for name, value in shown if not callable(value) and type(value) is not type(sys)]
        described.locals = {str(name): _glance(value) for name, value in values[:_MOST_LOCALS]}
    return described


def _glance(value: object) -> str:
    """Runs none of the job's code: a `__repr__` could block on the very thing that hangs."""
    kind = type(value)
    if isinstance(value, str) and kind is str:
        return clip(repr(value[:_VALUE_CHARS]), _VALUE_CHARS)
    if isinstance(value, int) and kind in (int, bool) and value.bit_length() < 256:
        return repr(value)
    if kind in (float, complex, type(None), range):
        return repr(value)
    if kind in _SIZED:
        return f"<{kind.__name__} of {len(value)}>"  # type: ignore[arg-type]
    if f"{kind.__module__}.{kind.__name__}" in ("numpy.ndarray", "torch.Tensor"):
        return f"<{kind.__name__} {tuple(value.shape)} {value.dtype}>"  # type: ignore[attr-defined]
    return f"<{kind.__name__}>"
