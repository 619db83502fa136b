"""Makes every thread obey the breakpoints that are armed for the whole job, even in code that is running already.

Python 3.12 and later do this with sys.monitoring. Before that, each thread needs a tracer, which slows its calls.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Container
from types import CodeType, FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from ...cpython import thread_state, visits
from ...cpython.monitor import monitor
from ...runtime import guard, live_frames, on_import, threads
from ...runtime.entry_point_registry import entry_point
from ...runtime.fork import PerProcess
from ...runtime.headroom import Headroom
from .breakpoints import EVERY_THREAD, table
from .places import Raised
from .step_plan import StepKind, StepPlan
from .stop import Stop
from .tracer import Tracer

if TYPE_CHECKING:
    from ...runtime.guard import TraceFunction

_OWNERS = (EVERY_THREAD,)
_visited: PerProcess[set[int]] = PerProcess(set)  # The threads with a tracer of the job's that we have asked to share.


def refresh(stopped: Container[int] = ()) -> None:
    """Put a change to those breakpoints into effect. Raises RuntimeError if this process cannot be traced.

    The `stopped` threads take the change up as they resume. This may resolve a location, so call it without the lock.
    """
    if sys.version_info < (3, 12):
        Tracer.forget_quiet_code()
        _visited.value.clear()
        sweep(stopped)
    elif not _is_wanted():
        monitor.value.watch_every_thread(None)
    elif monitor.value.watch_every_thread(_WATCHER):
        monitor.value.cover(
            frame.f_code for _, innermost in threads.of_the_job() for frame in live_frames.outward(innermost)
        )
    else:
        raise RuntimeError("other tools have taken all of sys.monitoring")


def sweep(stopped: Container[int] = ()) -> None:
    """Trace the threads that C code has started, and those whose tracer the job has taken off. Call it regularly."""
    if sys.version_info >= (3, 12):
        return
    _NewThreads.follow()
    if not _is_wanted():  # Each tracer leaves its thread at its next event.
        return
    new_tracers = {
        thread.ident: Tracer(None, None).for_calls()
        for thread, _ in threads.of_the_job()
        if thread.ident not in stopped
    }
    in_place = thread_state.trace_untraced(new_tracers)
    for ident, innermost in live_frames.of_each_thread().items():
        if (tracer := Tracer.behind(in_place.get(ident))) is not None:
            tracer.cover(innermost)
        elif ident in in_place and ident not in _visited.value and not _is_raydbgs(in_place[ident]):
            _visited.value.add(ident)
            visits.visit(ident, _share_with_the_job)


def include_this_thread() -> None:
    if sys.version_info < (3, 12) and _is_wanted() and sys.gettrace() is None:
        sys.settrace(Tracer(None, None).for_calls())


def _is_wanted() -> bool:
    return table.value.has_any(_OWNERS)


def _is_raydbgs(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("raydbg.")


def _share_with_the_job(frame: FrameType) -> None:
    _visited.value.discard(get_ident())
    if Tracer.behind(sys.gettrace()) is None:
        sys.settrace(Tracer(None, sys.gettrace()).resume(StepPlan(StepKind.CONTINUE), frame))


class _NewThreads:
    """Replaces the trace function that the job's `threading` gives to each new thread."""

    _awaits_import = False

    def __init__(self, jobs_own: TraceFunction) -> None:
        self.jobs_own = jobs_own
        self._cycle = self  # For the same reason as a tracer's `_retired`.

    @entry_point
    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        function = Tracer(None, self.jobs_own).for_calls()
        sys.settrace(function)
        return function(frame, event, argument)

    @classmethod
    def follow(cls) -> None:
        if "threading" in sys.modules or not cls._awaits_import:
            cls._awaits_import = True
            on_import.call("threading", cls._install)

    @classmethod
    def _install(cls, threading: ModuleType) -> None:
        names = vars(threading)
        hook = names.get("_trace_hook")
        if _is_wanted() != (type(hook) is cls):
            names["_trace_hook"] = hook.jobs_own if isinstance(hook, cls) else cls(hook)


class _Watcher:
    """What the monitor calls on the threads that have no watcher of their own."""

    def covers(self, code: CodeType) -> bool:
        return table.value.covers(_OWNERS, code)

    def wants_line(self, code: CodeType, line: int) -> bool:
        return table.value.may_fire(_OWNERS, code, line)

    def on_line(self, frame: FrameType, line: int) -> bool:
        resume = None
        try:
            if (check := table.value.checks(_OWNERS, frame.f_code).get(line)) is None:
                return False
            if (hit := check(frame)) and hit[0].listener is not None:
                with Headroom():
                    resume = hit[0].listener.hold(Stop.at(hit, frame))
        except Exception:  # Entering the guard only now saves each hit a tenth of its cost.
            with guard.Contained("a breakpoint failed"):
                raise
        if resume is not None:
            sys.settrace(resume())
        return True

    def wants_exceptions(self) -> bool:
        return any(isinstance(breakpoint.spec.where, Raised) for breakpoint in table.value.of(EVERY_THREAD))

    def on_exception(self, frame: FrameType, error: BaseException) -> None:
        resume = None
        with guard.Contained("a breakpoint failed"):
            if (hit := table.value.check_raised(frame, error)) and hit[0].listener is not None:
                with Headroom():
                    resume = hit[0].listener.hold(Stop.at(hit, frame, error))
        if resume is not None:
            sys.settrace(resume())


_WATCHER = _Watcher()
