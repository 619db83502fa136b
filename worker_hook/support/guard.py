"""Keeps raydbg's own faults away from the job."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType
    from typing import Any, Optional

    TraceFunction = Optional[Callable[..., Any]]
    GoOn = Callable[[], None]  # What a thread calls, outside the guard, as it leaves a pause.

ABORTED = "aborted from the raydbg prompt"  # The text of the one error that we raise in a job.

handler_code: "set[object]" = set()  # The code of every signal handler that the job has been seen to have.
_warned: "set[str]" = set()


def say(text: str) -> None:
    """One line on the job's stderr, written at once and past any buffer."""
    try:  # noqa: SIM105 (contextlib is too heavy for start-up)
        os.write(2, f"raydbg: {text}\n".encode("utf-8", "replace"))
    except OSError:
        pass


def warn(text: str) -> None:
    if text not in _warned and len(_warned) < 100:
        _warned.add(text)
        say(text)


def note_handlers() -> None:
    """Record the job's signal handlers. Call it before waiting, since a handler often replaces itself, then raises."""
    import _signal  # type: ignore[import-not-found,unused-ignore]

    for number in _signal.valid_signals():
        handler = _signal.getsignal(number)
        handler = getattr(handler, "func", handler)  # A functools.partial.
        if callable(handler) and not str(getattr(handler, "__module__", "")).startswith("raydbg."):
            code = getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
            if code is not None:
                handler_code.add(code)


def is_the_jobs(error: BaseException) -> bool:
    """Whether one of the job's signal handlers raised this while our code ran. It must reach the job."""
    note_handlers()
    return raised_by_handler(error.__traceback__)


def raised_by_handler(traceback: "TracebackType | None") -> bool:
    while traceback is not None:
        if traceback.tb_frame.f_code in handler_code:
            return True
        traceback = traceback.tb_next
    return False


class Contained:
    """Turns an error inside the block into one warning."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: "BaseException | None", traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        try:
            if is_the_jobs(error):
                return False
        except Exception:  # With no descriptor or stack left, even that check fails.
            pass
        warn(f"{self._what} ({type(error).__name__}: {str(error)[:200]}); the job goes on")
        return True


def enter(trigger: "Callable[[TraceFunction], GoOn | None]") -> None:
    """Call `trigger` with tracing off, and give it the trace function that the thread had.

    If it has paused, it returns what sets the thread's tracing up again. Only `abort`, or the job's own signal
    handlers, can make this raise.
    """
    tracer = sys.gettrace()
    sys.settrace(None)
    go_on = None
    try:
        with Contained("cannot pause here"):
            note_handlers()
            go_on = trigger(tracer)
    finally:
        if go_on is None:
            sys.settrace(tracer)
    if go_on is not None:
        go_on()
