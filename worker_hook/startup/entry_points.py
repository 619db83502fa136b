"""The entry points from the job's code into a pause or a snapshot, and from the signal that wakes a process.

Each loads the heavy part of raydbg only inside the guard. Importing this module also connects the lower layers to this
one: it fills the registry of features, and tells `runtime/post_mortem.py` how to hook uncaught errors. So it must be
imported before a process gets its debugger.
"""

from __future__ import annotations

import sys
import time

from .. import CANNOT_SAVE, IS_POSIX
from ..runtime import guard, job
from ..runtime.entry_point_registry import entry_point
from ..runtime.post_mortem import installers, is_wanted
from . import features as features  # Imported for its effect: it fills the registry, in which the core finds features.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType, TracebackType
    from typing import Any

    from ..core.tracing.stop import Cause
    from ..runtime.guard import Resume, TraceFunction


@entry_point
def pause_at(frame: FrameType, header: str | None = None, commands: Sequence[str] | None = None) -> None:
    """Pause in `frame`, for `breakpoint()` and its relatives."""
    if not IS_POSIX:
        job.load("pdb").Pdb(skip=["raydbg.*"]).set_trace(frame)
        return

    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ..core.process import triggers

        return triggers.at_breakpoint(frame, header, commands, jobs_tracer)

    guard.enter(trigger)


def post_mortem(error: BaseException | TracebackType | None, prepare: Callable[[], None]) -> None:
    """Pause where `error` was raised, as the job has asked. `prepare` runs first, inside the guard."""

    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ..core.process import triggers

        prepare()
        return triggers.at_exception(error, jobs_tracer)

    guard.enter(trigger)


def report_failure(error: BaseException | None) -> None:
    """Pause for an error that is leaving a task, thread or program, unless that error has paused before."""

    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ..core.process import triggers

        return triggers.at_failure(error, jobs_tracer)

    guard.enter(trigger)


def on_failure(error: BaseException | None, *, ends_process: bool = False) -> None:
    """Save, and perhaps pause for, an error that has ended the user's function and that a library will swallow."""
    if IS_POSIX:
        save_failure(error, ends_process=ends_process)
    if is_wanted():
        report_failure(error)


def on_last_failure(error: BaseException | None) -> None:
    """Like `on_failure`, in a process that has no more work after that function."""
    on_failure(error, ends_process=True)


def save_failure(
    error: BaseException | None, began: float | None = None, *, is_main_program: bool = False, ends_process: bool = True
) -> None:
    """Have a snapshot of `error` saved. `began` is when we first heard of the error, by `time.perf_counter`."""
    heard_at = time.perf_counter() if began is None else began

    def trigger(jobs_tracer: TraceFunction) -> None:
        from ..core import events

        events.error_escaped(error, heard_at, is_main_program, ends_process)

    guard.enter(trigger, CANNOT_SAVE)


def capture_task_error(error: BaseException, *, saves_here: bool = False) -> bytes | None:
    """Return the variables that are to travel with a task's error to the task's caller, which may well handle it.

    `saves_here` is for a job whose driver has no hook, and so would save nothing if it died of the error.
    """
    captured: list[bytes | None] = [None]

    def save(first_on_its_line: bytes) -> None:
        from ..features.snapshots import triggers

        triggers.at_task_error(first_on_its_line)

    def trigger(jobs_tracer: TraceFunction) -> None:
        from ..features.snapshots import task_errors

        captured[0] = task_errors.capture(error, save if saves_here else None)

    if IS_POSIX:
        guard.enter(trigger, CANNOT_SAVE)
    return captured[0]


def prepare_for_task_errors() -> None:
    """Load what `capture_task_error` needs, in a worker or before workers are forked, so that it costs little."""
    with guard.Contained(CANNOT_SAVE):
        from ..runtime import settings

        if IS_POSIX and settings.saves_snapshots():
            from ..features.snapshots import task_errors

            task_errors.prepare()


def save_at(frame: FrameType, path: str | None) -> str | None:
    saved: list[str | None] = [None]

    def trigger(jobs_tracer: TraceFunction) -> None:
        from ..features.snapshots import triggers

        saved[0] = triggers.at_call(frame, path)

    guard.enter(trigger, CANNOT_SAVE)
    return saved[0]


def report_failed_test(error: BaseException) -> None:
    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ..core.process import triggers

        return triggers.at_failed_test(error, jobs_tracer)

    guard.enter(trigger)


def step_into(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call `function`, and pause on its first line, as `pdb.runcall` does."""
    caller = sys._getframe()

    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ..core.process import triggers

        return triggers.at_call_from(caller, jobs_tracer)

    def finish(jobs_tracer: TraceFunction) -> None:
        from ..core.process import triggers

        triggers.after_call_from(caller, jobs_tracer)

    guard.enter(trigger)
    try:
        return function(*arguments, **options)
    finally:
        guard.enter(finish)


def arrive(frame: FrameType, label: str, cause: Cause) -> None:
    """Pause in `frame`, where a step that began in another process ends."""

    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ..core.process import triggers

        return triggers.at_arrival(frame, label, cause, jobs_tracer)

    guard.enter(trigger)


def enter_nan_block(*, fast: bool) -> None:
    with guard.Contained("cannot turn the NaN check on"):
        if IS_POSIX:
            from ...protocol.armed import FAST, FULL
            from ..features.nan import stopping, switch
            from ..features.nan.subscribers import Subscriber

            switch.enter_block(Subscriber(FAST if fast else FULL, stopping.pause))


def leave_nan_block() -> None:
    with guard.Contained("cannot turn the NaN check off"):
        if IS_POSIX:
            from ..features.nan import switch

            switch.leave_block()


def take_up_reloads(text: str) -> None:
    """Give a new process the code that its job has reloaded."""
    with guard.Contained("cannot give this process the job's reloaded code"):
        from ..features.rescue.reload import later

        later.take_up(text)


def wake() -> None:
    """Answer the node agent whose signal has come. The signal handler calls this."""
    with guard.Contained("cannot wake up"):
        from ..core.process import waking

        waking.answer_node_agent()


def pause_on_errors() -> None:
    from . import uncaught

    uncaught.pause_on_errors(report_failure)


installers.append(pause_on_errors)
