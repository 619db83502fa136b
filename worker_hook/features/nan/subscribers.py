"""Who wants the NaN check, and how its reports reach them."""

from __future__ import annotations

import _thread
import sys
from types import FrameType
from typing import TYPE_CHECKING, Callable, NamedTuple

from ...runtime import guard, live_frames

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction

# These run the job's code for the user: at a prompt, in a breakpoint's condition, for a snapshot.
_OUR_CALLERS = tuple(f"raydbg.worker_hook.{folder}." for folder in ("core", "cpython", "features"))
_DEBUGGERS = ("pdb", "pdbpp", "IPython.core.debugger", "IPython.terminal.debugger", "pudb.debugger")


class NanReport(NamedTuple):
    frame: FrameType  # The one to stop in.
    describe: Callable[[], str]  # It reads the tensors, so it is called only for a stop.
    values: dict[str, object]  # For the prompt, which has each under its name with a `$`.


class Subscriber(NamedTuple):
    level: str
    stop: Callable[[NanReport, TraceFunction], Resume | None]  # It runs inside the guard, and gives None if it passes.


class _Blocks(_thread._local):
    def __init__(self) -> None:
        self.subscribers: list[Subscriber] = []  # One for each `catch_nan` block that this thread is in.


class Subscribers:
    def __init__(self) -> None:
        self.of_the_process: Subscriber | None = None
        self.blocks = _Blocks()

    def of_this_thread(self) -> Subscriber | None:
        return self.blocks.subscribers[-1] if self.blocks.subscribers else self.of_the_process

    def level(self) -> str:
        subscriber = self.of_this_thread()
        return subscriber.level if subscriber else ""

    def report(self, report: NanReport) -> bool:
        """Tell the subscriber of the calling thread, which has found the NaN. True if that thread has stopped."""
        subscriber = self.of_this_thread()
        stops = []

        def trigger(jobs_tracer: TraceFunction) -> Resume | None:
            stops.append(subscriber and subscriber.stop(report, jobs_tracer))
            return stops[0]

        guard.enter(trigger)
        return any(stops)


subscribers = Subscribers()


def is_for_the_user() -> bool:
    """Whether a debugger, ours or pdb, is running the calling code. What that computes is not the job's."""
    callers = [
        (str(frame.f_globals.get("__name__")), frame.f_code.co_name) for frame in live_frames.outward(sys._getframe())
    ]
    return any(
        _runs_code_for_the_user(module) or (function == "interaction" and module in _DEBUGGERS)
        for module, function in callers
    )


def _runs_code_for_the_user(module: str) -> bool:
    """The check's own modules do so only while they describe what has been found."""
    if module.startswith(f"{__package__}."):
        return module == f"{__package__}.stopping"
    return module.startswith(_OUR_CALLERS)
