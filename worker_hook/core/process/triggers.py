"""Decides whether a breakpoint or an exception pauses. These run inside `guard.enter`, with tracing off.

Each returns what the job's thread must call as it resumes, or None if it did not pause.
"""

from __future__ import annotations

import math
import sys
import threading
from _thread import get_ident
from collections.abc import Sequence
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Callable

from ....common.text import clip
from ....protocol import dap
from ....protocol.ls_entry import Entry
from ....protocol.messages import SkipReason
from ...integrations import describe, launchers
from ...integrations.ray import failures, under_pytest
from ...integrations.torch import dynamo_adapter
from ...runtime import guard, live_frames, post_mortem, settings, threads
from ...runtime.error_set import paused
from .. import events
from ..inspection import frames
from ..pausing import notices
from ..pausing.skips import skips
from ..tracing.step_plan import StepKind, StepPlan
from ..tracing.stop import Cause, Stop
from . import current, stopping

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction

_HOW_TO_RETRY = "Nothing has unwound yet. Fix it with `raydbg reload FILE` or at the prompt, and then `retry`."


def at_breakpoint(
    frame: FrameType, header: object, commands: Sequence[str] | None, jobs_tracer: TraceFunction
) -> Resume | None:
    if _is_stopped():
        return None
    entry = describe.this_thread()
    if stopping.is_skipped(entry, frame, obeys_ranks=True):
        return None
    if _never_waits():
        _pass_unattended(entry, frame)
        return None
    text = "" if header is None else clip(str(header), 10_000)
    pause = stopping.pause_of_this_thread(entry, jobs_tracer)
    if dynamo_adapter.original_of(frame.f_code) is not None:
        return pause.run_to(StepPlan(StepKind.CONTINUATION, frame, header=f"{text}\n{dynamo_adapter.NOTE}".strip()))
    return pause.hold(Stop(Cause.HOOK, frames.stack_of(frame), text, commands=[*map(str, commands or ())]))


def at_call_from(caller: FrameType, jobs_tracer: TraceFunction) -> Resume | None:
    """Stop on the first line of what `caller`, a frame of ours, calls next."""
    entry = describe.this_thread()
    if _is_stopped() or stopping.is_left_out_by_rank():
        return None
    return stopping.pause_of_this_thread(entry, jobs_tracer).run_to(StepPlan(StepKind.CALLEE, caller))


def after_call_from(caller: FrameType, tracer: TraceFunction) -> None:
    """Clear up after `at_call_from`, since what was called may have had no line to stop on."""
    debugger = current.existing_debugger()
    pause = None if debugger is None else debugger.pause_of(get_ident())
    if debugger is not None and pause is not None and pause.entry.paused_at is None:
        with debugger.reactor:
            pause.end("the call has returned")
    if tracer is None:  # A local pdb leaves this on the oldest frame, whose line Python 3.9 then stops counting.
        for frame in live_frames.outward(caller):
            frame.f_trace = None


def at_exception(
    error: object, jobs_tracer: TraceFunction, *, in_test: bool = False, editor: str | None = None
) -> Resume | None:
    if isinstance(error, TracebackType):
        handled = sys.exc_info()[1] or getattr(sys, "last_value", None)
        if handled is not None and handled.__traceback__ is error:
            error = handled
        else:
            error = Exception("(only a traceback was given)").with_traceback(error)
    if error is None:
        error = getattr(sys, "last_value", None)
    if not isinstance(error, BaseException) or error.__traceback__ is None:
        guard.say("post_mortem() needs an exception that was raised; pass one, or call it in an except block")
        return None
    entry = describe.this_thread()
    if _is_stopped() or stopping.is_left_out_by_rank():
        return None
    paused.add(error)
    if editor is None:
        notices.traceback_of(error)
    else:  # The editor shows the traceback, and the job has not asked for one in its log.
        entry.labels[dap.EDITOR_LABEL] = editor
    events.post_mortem_started(error)
    if _never_waits():
        return None
    stack = frames.trimmed(frames.traceback_entries(error.__traceback__))
    stop = Stop(Cause.FAILURE, frames.without_test_runner(stack) if in_test else stack, error=error)
    on_fiber = all(map(frames.is_ours, live_frames.outward(sys._getframe())))
    if not on_fiber or threads.is_main():
        return stopping.pause_of_this_thread(entry, jobs_tracer).hold(stop)

    # An async actor's errors arrive on a fiber, whose small stack an expression at the prompt could overflow.
    def hold() -> None:
        try:
            stopping.pause_of_this_thread(entry, None).hold(stop)()
        finally:
            ended.set()

    ended = threading.Event()
    threads.start(hold)
    ended.wait()
    return None


def at_failure(error: BaseException | None, jobs_tracer: TraceFunction) -> Resume | None:
    """For RAYDBG_POST_MORTEM and editors: pause once for each error, where the user's code raised it."""
    error = failures.unwrap(error)
    if not isinstance(error, Exception) or isinstance(error, StopIteration) or guard.is_abort(error):
        return None
    stack = frames.traceback_entries(error.__traceback__)
    if all(frames.is_plumbing(frame) for frame, _ in stack):
        return None
    if _is_known(error) or launchers.has_raised(error):
        return None
    paused.add(error)
    kind_and_line = f"{type(error).__name__}:{stack[-1][1]}"
    if under_pytest.expects_error() or failures.is_retry(describe.this_thread(), kind_and_line):
        return None
    return at_exception(error, jobs_tracer, editor=post_mortem.editor())


def before_unwinding(
    error: BaseException, frame: FrameType, retry: Callable[..., str], jobs_tracer: TraceFunction
) -> Resume | None:
    """Under raydbg.retry: pause for an error that is about to leave `frame`, and that nothing will handle."""
    if _is_stopped() or stopping.is_left_out_by_rank() or _never_waits() or guard.is_abort(error):
        return None
    if _is_known(error) or launchers.has_raised(error) or guard.is_the_jobs(error) or under_pytest.expects_error():
        return None
    paused.add(error)
    (_, line), *beneath = frames.traceback_entries(error.__traceback__)
    entry = describe.this_thread()
    notices.traceback_of(error, is_final=False)
    stack = [*frames.stack_of(frame)[:-1], (frame, line)]
    raised_in = [(callee, callees_line) for callee, callees_line in beneath if not frames.is_ours(callee)]
    stop = Stop(Cause.UNHANDLED, stack, error=error, raised_in=raised_in, note=_HOW_TO_RETRY, retry=retry)
    return stopping.pause_of_this_thread(entry, jobs_tracer).hold(stop)


def at_failed_test(error: BaseException, jobs_tracer: TraceFunction) -> Resume | None:
    """Pause for whatever pytest counts as a failure, which need not be an Exception."""
    if isinstance(error, KeyboardInterrupt) or guard.is_abort(error) or _is_known(error):
        return None
    return at_exception(error, jobs_tracer, in_test=True)


def _is_known(error: BaseException) -> bool:
    """Whether the error, or one of its causes, has had its chance to pause, here or in another process."""
    cause: BaseException | None = error
    for _ in range(100):
        if cause is None:
            break
        if cause in paused or failures.came_from_elsewhere(cause):
            return True
        cause = cause.__cause__
    return False


def at_arrival(frame: FrameType, label: str, cause: Cause, jobs_tracer: TraceFunction) -> Resume | None:
    """The far end of `remote` or `get`: stop in `frame`, under the label that the client is waiting for."""
    stop = Stop(cause, frames.stack_of(frame), in_trace_function=cause is Cause.LINE)
    return stopping.stop_here(stop, jobs_tracer, {dap.STEP_LABEL: label})


def _never_waits() -> bool:
    """True with RAYDBG_TIMEOUT=0, unless a client follows this thread already. No broker is then sought or started."""
    debugger = current.existing_debugger()
    return not settings.timeout() and not (debugger and debugger.pause_of(get_ident()))


def _pass_unattended(entry: Entry, frame: FrameType) -> None:
    """Do what a pause here would do as it timed out."""
    stop = Stop(Cause.HOOK, frames.stack_of(frame))
    frames.set_place(entry, *stop.stack[-1])
    entry.name = entry.name or entry.function
    entry.reason = stop.reason
    events.pause_unattended(entry, stop, math.inf)
    skips.value.mute(stopping.site_of(entry.job, frame), SkipReason.TIMED_OUT)
    notices.timed_out(entry, skipping=True)


def _is_stopped() -> bool:
    """Whether this is code run from the prompt, or on its behalf. As under pdb, its breakpoints do nothing."""
    debugger = current.existing_debugger()
    pause = debugger and debugger.pause_of(get_ident())
    return bool(pause and pause.stop) or threads.is_ours(sys._getframe())
