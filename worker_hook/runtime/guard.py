"""Keeps raydbg's own faults away from the job."""

import _signal  # type: ignore[import-not-found,unused-ignore]
import os
import sys

from .. import FAULT_HEADING
from . import output_reader, stderr
from .entry_point_registry import entry_point
from .headroom import Headroom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any, Optional

    TraceFunction = Optional[Callable[..., Any]]
    # What a thread calls, outside the guard, as it leaves a pause. It gives the trace function to resume with.
    Resume = Callable[[], TraceFunction]

ABORTED = "aborted from the raydbg prompt"  # The text of the one error that we raise in a job.

handler_code: "set[object]" = set()  # The code of every signal handler that the job has been seen to have.
_warned: "set[str]" = set()


def say(text: str) -> None:
    """Write to the job's log, but never to output that the job itself reads."""
    if not output_reader.is_the_job():
        stderr.write(f"raydbg: {text}\n")


def warn(text: str) -> None:
    if text not in _warned and len(_warned) < 100:
        _warned.add(text)
        say(text)


def note_handlers() -> None:
    """Record the job's signal handlers. Call it before waiting, since a handler often replaces itself, then raises."""
    for number in _signal.valid_signals():
        handler = _signal.getsignal(number)
        handler = getattr(handler, "func", handler)  # A functools.partial.
        if callable(handler) and not str(getattr(handler, "__module__", "")).startswith("raydbg."):
            code = getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
            if code is not None:
                handler_code.add(code)


def is_the_jobs(error: BaseException) -> bool:
    """Whether one of the job's signal handlers raised this while our code ran. It must reach the job."""
    try:  # noqa: SIM105 (contextlib is too heavy for start-up)
        note_handlers()
    except Exception:  # With no stack or memory left, go by the handlers that are known.
        pass
    return raised_by_handler(error.__traceback__)


def raised_by_handler(traceback: "TracebackType | None") -> bool:
    while traceback is not None:
        if traceback.tb_frame.f_code in handler_code:
            return True
        traceback = traceback.tb_next
    return False


def is_abort(error: BaseException) -> bool:
    """Whether the error is a `BdbQuit`, judging by name, since the job's `bdb` is not ours."""
    return any(kind.__name__ == "BdbQuit" for kind in type(error).__mro__)


def describe_fault(error: BaseException) -> str:
    """Describe the error by its plain arguments alone, since its `__str__` may be the job's, and may raise or block."""
    words = [str(argument)[:200] for argument in error.args[:3] if type(argument) in (str, int)]
    return f"{type(error).__name__}: {' '.join(words)}"


def contain(error: BaseException, what: str) -> bool:
    """Turn a fault of ours into one warning. False if the error is the job's own, and must reach it."""
    try:
        if is_the_jobs(error):
            return False
        text = f"{what} ({describe_fault(error)}); the job goes on"
        is_new = text not in _warned
        warn(text)
        if is_new and text in _warned and os.environ.get("RAYDBG_DEBUG", "") not in ("", "0"):
            _print_traceback(error)
    except Exception:  # Not even a warning can be given.
        pass
    return True


def _print_traceback(error: BaseException) -> None:
    """Print only the error's frames, since its `__str__` may be the job's."""
    import traceback

    if not output_reader.is_the_job():
        stderr.write(FAULT_HEADING + "".join(traceback.format_tb(error.__traceback__)))


class Contained:
    """Turns an error inside the block into one warning. `fault` then says what it was."""

    def __init__(self, what: str) -> None:
        self.fault: str | None = None
        self._what = what

    def __enter__(self) -> "Contained":
        return self

    def __exit__(self, kind: "type | None", error: "Any", traceback: object) -> bool:
        if kind is None or not issubclass(kind, Exception):
            return False
        self.fault = self._what
        try:
            self.fault = describe_fault(error)
            return contain(error, self._what)
        except Exception:  # No stack or memory is left.
            return True


def is_entered(frame: "FrameType | None") -> bool:
    """Whether `enter` is among this frame's callers."""
    while frame is not None and frame.f_code is not enter.__code__:
        frame = frame.f_back
    return frame is not None


@entry_point
def enter(trigger: "Callable[[TraceFunction], Resume | None]", on_fault: str = "cannot pause here") -> None:
    """Call `trigger` with tracing off, and give it the trace function that the thread had.

    Only `abort`, or the job's own signal handlers, can make this raise. Tracing goes off and on in this one frame,
    so that a tracer which pairs calls with returns, as coverage's does, misses as many of the one as of the other.
    """
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        resume = None
        with Contained(on_fault), Headroom():
            note_handlers()
            resume = trigger(tracer)
        if resume is not None:
            tracer = resume()
    finally:
        sys.settrace(tracer)
