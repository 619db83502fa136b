"""The far end of `remote` and `get`: the process in which such a step ends.

`integrations/ray/stepping.py` begins the step and gives it a label. The stop here carries that label, and the
client waits for an entry that has it.
"""

from __future__ import annotations

import sys
from collections import deque
from types import FrameType
from typing import Any, NamedTuple

from ..core.inspection import frames
from ..core.tracing.stop import Cause
from ..integrations.ray import adapter
from ..runtime import guard, live_frames
from ..runtime.entry_point_registry import entry_point
from ..runtime.fork import PerProcess
from . import entry_points


class _Trap(NamedTuple):
    label: str
    method: str | None  # The actor's method to stop in; None for the task that is about to run.


class _Arrivals:
    def __init__(self) -> None:
        self.trap: _Trap | None = None
        self.used_labels: deque[str] = deque(maxlen=1000)


_arrivals = PerProcess(_Arrivals)


def on_get(label: str, frame: FrameType) -> None:
    """Stop in the caller of ray.get. Ray calls this at every ray.get of the result; only the first one stops."""
    caller = None
    with guard.Contained("cannot step out to the caller"):
        if label not in _arrivals.value.used_labels:
            _arrivals.value.used_labels.append(label)
            caller = next((outer for outer in live_frames.outward(frame) if not frames.is_plumbing(outer)), frame)
    if caller is not None:
        entry_points.arrive(caller, label, Cause.ARRIVAL)


def set_trap(label: str, method: str | None) -> None:
    """Stop on the first line of the task that is about to run, or of the next call of an actor's method."""
    _arrivals.value.trap = _Trap(label, method)
    on_task_start()


def trap_in_actor(label: str, method: str) -> None:
    from ..cpython import visits

    set_trap(label, method)
    # An async actor runs this function on a fiber, but its own methods on its event loops' threads.
    for ident in adapter.event_loop_threads():
        visits.visit(ident, lambda frame: on_task_start())


def on_task_start() -> None:
    if _arrivals.value.trap is not None:
        from ..core.tracing.tracer import Tracer

        # The tracer of a job-wide breakpoint comes back as the step arrives.
        tracer = Tracer.behind(sys.gettrace())
        if sys.gettrace() is None or (tracer is not None and tracer.is_idle):
            sys.settrace(_on_call)


def on_task_end() -> None:
    arrivals = _arrivals.value
    if arrivals.trap is not None and arrivals.trap.method is None:  # The task never reached code of its own.
        arrivals.trap = None


@entry_point
def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    trap = _arrivals.value.trap
    if trap is None:
        sys.settrace(None)
        return None
    is_target = frame.f_code.co_name == trap.method if trap.method else frames.is_users(frame)
    if not is_target or frames.is_plumbing(frame):
        return None
    _arrivals.value.trap = None

    from ..cpython import frame_tracing

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            frame.f_trace = None
            sys.settrace(None)
            entry_points.arrive(frame, trap.label, Cause.LINE)
        return frame_tracing.result_for(frame)

    return on_line
