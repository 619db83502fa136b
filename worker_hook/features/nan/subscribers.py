"""Who wants the check, and how a finding reaches them."""

from __future__ import annotations

import _thread
import sys
from types import FrameType
from typing import TYPE_CHECKING, Callable, NamedTuple

from ...runtime import guard, live_frames

if TYPE_CHECKING:
    from ...runtime.guard import GoOn, TraceFunction

# These run the job's code for the user: at a prompt, in a breakpoint's condition, for a snapshot.
_FOLDERS = ("core", "cpython", "features.breakpoints", "features.diff", "features.snapshots", "features.stuck")
_OUR_CALLERS = tuple(f"raydbg.worker_hook.{folder}." for folder in _FOLDERS)
_DEBUGGERS = ("pdb", "pdbpp", "IPython.core.debugger", "IPython.terminal.debugger", "pudb.debugger")


class Finding(NamedTuple):
    frame: FrameType  # The one to stop in.
    describe: Callable[[], str]  # It reads the tensors, so it is called only for a stop.
    values: dict[str, object]  # For the prompt, which has each under its name with a `$`.


class Claim(NamedTuple):
    level: str
    stop: Callable[[Finding, TraceFunction], GoOn | None]  # It runs inside the guard, and gives None if it passes.


class _Blocks(_thread._local):
    def __init__(self) -> None:
        self.claims: list[Claim] = []  # One for each `catch_nan` block that this thread is in.


class Claims:
    def __init__(self) -> None:
        self.of_the_process: Claim | None = None
        self.blocks = _Blocks()

    def of_this_thread(self) -> Claim | None:
        return self.blocks.claims[-1] if self.blocks.claims else self.of_the_process

    def level(self) -> str:
        claim = self.of_this_thread()
        return claim.level if claim else ""

    def report(self, finding: Finding) -> bool:
        """On the thread that has found it. True if that has stopped."""
        claim, stops = self.of_this_thread(), []

        def trigger(jobs_tracer: TraceFunction) -> GoOn | None:
            stops.append(claim and claim.stop(finding, jobs_tracer))
            return stops[0]

        guard.enter(trigger)
        return any(stops)


claims = Claims()


def is_for_the_user() -> bool:
    """Whether a debugger, ours or pdb, is running the calling code. What that computes is not the job's."""
    callers = [(str(it.f_globals.get("__name__")), it.f_code.co_name) for it in live_frames.outward(sys._getframe())]
    return any(
        module.startswith(_OUR_CALLERS) or (function == "interaction" and module in _DEBUGGERS)
        for module, function in callers
    )
