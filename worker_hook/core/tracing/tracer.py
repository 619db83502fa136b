"""Stepping and breakpoints for one thread, shared by the terminal and the editor.

bdb and pydevd each want the thread's tracing for themselves, leave it on, and run call-heavy code a
hundred times slower. This tracer is the only one, so a pause can change hands, and it does only the work
that the current step plan needs.
"""

from __future__ import annotations

import dataclasses
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from types import CodeType, FrameType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Callable

from ...cpython import frame_tracing, thread_state, visits
from ...cpython.monitor import monitor
from ...integrations.torch import dynamo_adapter
from ...runtime import guard, live_frames
from ...runtime.entry_point_registry import entry_point
from ...runtime.headroom import Headroom
from ..inspection import frames
from .breakpoint import Breakpoint
from .breakpoints import EVERY_THREAD, BreakpointOwner, table
from .exits import Exits
from .places import MOST_CODE_OBJECTS, RAISED
from .step_plan import StepKind, StepPlan
from .stop import Cause, Stop

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction

_JOB = (EVERY_THREAD,)
_CONTINUE = StepKind.CONTINUE  # Looking it up in an enum would cost each line a tenth more.
_HAS_MONITOR = sys.version_info >= (3, 12)
_tracers: weakref.WeakValueDictionary[int, Tracer] = weakref.WeakValueDictionary()


class Tracer:
    """Traces one thread. `on_stop` blocks while the thread is stopped, and returns what to call as it resumes.

    A tracer with no `on_stop` serves only the breakpoints of every thread, whose listeners hold their stops.
    """

    def __init__(self, on_stop: Callable[[Stop], Resume] | None, jobs_tracer: TraceFunction) -> None:
        self._obeyed: tuple[BreakpointOwner, ...] = _JOB
        self.plan = StepPlan(StepKind.CONTINUE)
        self.passed_line_at = 0.0  # When an interrupt last looked at a line, on the monotonic clock.
        self._on_stop = on_stop
        self._jobs_tracer = jobs_tracer  # Such as coverage's. The thread gets it back when we stop tracing.
        self._outermost: FrameType | None = None  # The job's first frame on this thread; no step goes beyond it.
        self._mid_line: tuple[int, int, int] | None = None  # The id of a mid-line stop's frame, its line and offset.
        # Code with no breakpoint, by id. Holding the code keeps other code from getting its id.
        self._quiet: dict[int, CodeType] = {}
        self._depth: Any = SimpleNamespace(value=0)  # The stack seems too deep until the thread itself has looked.
        self._too_deep = range(1)
        self._ignores_calls = False
        self._exits = Exits()
        self._retired: TraceFunction = None
        # Freeing a tracer runs Python code. Inside sys.settrace, that makes Python 3.11 refuse other threads' calls
        # of it, and a thread that is starting dies of that. In a cycle, it is freed by a later collection.
        self._cycle = _tracers[id(self)] = self

    @staticmethod
    def behind(function: object) -> Tracer | None:
        """The tracer whose trace function this is."""
        return function.__self__ if type(function) is MethodType and type(function.__self__) is Tracer else None

    @staticmethod
    def forget_quiet_code() -> None:
        """Empty every tracer's cache of code with no breakpoint, since any code may have one by now."""
        for reference in _tracers.valuerefs():
            if (tracer := reference()) is not None:
                tracer._quiet = {}

    @property
    def owners(self) -> tuple[BreakpointOwner, ...]:
        """Whose breakpoints stop this thread, beside those that stop every thread."""
        return self._obeyed[:-1]

    @owners.setter
    def owners(self, owners: tuple[BreakpointOwner, ...]) -> None:
        self._obeyed = owners + _JOB

    @property
    def has_breakpoints(self) -> bool:
        return table.value.has_any(self.owners)

    @property
    def is_idle(self) -> bool:
        """True if this thread has no step under way, no breakpoint of its own, and no tracer of the job's to call."""
        return not (self.plan.stepping or self.has_breakpoints or self._jobs_tracer)

    def note_jobs_tracer(self, current: TraceFunction) -> None:
        """Remember the job's tracer. `current` is the thread's trace function, which may be the job's or ours."""
        if (owner := Tracer.behind(current)) is not None:
            self._jobs_tracer = owner._jobs_tracer
        elif not self._ignores_calls:
            self._jobs_tracer = current

    def resume(self, plan: StepPlan, frame: FrameType | None, *, mid_line: bool = False) -> TraceFunction:
        """Returns the function to give `sys.settrace`, which sets the calling thread going.

        With `mid_line`, the thread stopped inside a call, not at a trace event.
        """
        self.plan, self._ignores_calls = plan, False
        self._quiet.clear()
        if not plan.stepping:
            self._exits.forget()
        tracing = self._is_needed()
        self._mid_line = (id(frame), frames.line_of(frame), frame.f_lasti) if frame and mid_line and tracing else None
        stack = [outer for outer, _ in frames.stack_of(frame)] if frame else []
        self._outermost = stack[0] if stack and plan.stepping else None
        frame_tracing.stop(frame, self._on_event)
        if not tracing or (not plan.stepping and monitor.value.watch(self, [outer.f_code for outer in stack])):
            return self._jobs_tracer
        self._depth, self._too_deep = thread_state.depth_gauge()
        for running in stack:
            if plan.stepping or self.covers(running.f_code):
                frame_tracing.start(running, self._on_event)
        return self.for_calls()

    def for_calls(self) -> Callable[[FrameType, str, Any], Any]:
        """The thread's trace function."""
        is_plain = self._jobs_tracer is None and not self._may_stop_in_callee() and not self.plan.keeps_results
        return self._on_call if is_plain else self._on_any_call

    def cover(self, innermost: FrameType) -> None:
        """From any thread: trace those of these running frames that have a breakpoint."""
        for frame in live_frames.outward(innermost):
            if not (frame_tracing.is_on(frame) and frame.f_trace_lines) and self.covers(frame.f_code):
                frame_tracing.start(frame, self._on_event)

    def suspend(self, frame: FrameType | None) -> None:
        """Take all tracing off the calling thread, and ours off `frame` and its callers."""
        sys.settrace(None)
        monitor.value.unwatch(threading.get_ident())
        visits.cancel(threading.get_ident())
        frame_tracing.stop(frame, self._on_event)

    def release(self, ident: int) -> None:
        """End the thread's step and own breakpoints. Called from another thread, tracing ends at the next event."""
        self.owners = ()
        self._outermost = self._mid_line = None
        self.plan = StepPlan(StepKind.CONTINUE)
        self._quiet.clear()
        monitor.value.unwatch(ident)
        visits.cancel(ident)
        if ident == threading.get_ident():
            self._exits.forget()
            self._leave_if_unneeded()

    def step_through(self, code: CodeType, scope: dict[str, Any]) -> None:
        """Run `code` on the calling thread, which may be inside a trace function, and stop on its first line."""

        def run() -> None:
            # This tells `_on_any_call` that what this frame calls is wanted.
            frame_tracing.start(sys._getframe(), lambda *_: None)
            sys.settrace(self.resume(StepPlan(StepKind.STEP, lines_only=True), None))
            try:
                exec(code, scope)
            except Exception as error:
                if not guard.is_abort(error):
                    raise
            finally:
                self.suspend(sys._getframe())

        sys.call_tracing(run, ())

    def past_return(self, plan: StepPlan, frame: FrameType) -> StepPlan:
        """What a step plan turns into once `frame` has returned. No step outlives the task's first frame."""
        if not plan.stepping or (plan.frame is not None and plan.frame is not frame):
            return plan
        stack = [outer for outer, _ in frames.stack_of(frame)]
        if frames.is_suspending(frame) and (plan.kind is not StepKind.STEP or len(stack) < 2):
            return dataclasses.replace(plan, kind=StepKind.NEXT, frame=frame)
        callers = [caller for caller in stack[:-1] if plan.may_stop_in(caller)]
        if not callers:
            return StepPlan(StepKind.CONTINUE)
        if plan.kind is StepKind.STEP and plan.frame is None:
            return plan
        kind = StepKind.STEP if plan.kind is StepKind.STEP else StepKind.NEXT
        return dataclasses.replace(plan, kind=kind, frame=callers[-1], line=0, passed_lines=range(0), call=None)

    # What the monitor calls.

    def covers(self, code: CodeType) -> bool:
        return table.value.covers(self._obeyed, code)

    def wants_line(self, code: CodeType, line: int) -> bool:
        return table.value.may_fire(self._obeyed, code, line)

    def on_line(self, frame: FrameType, line: int) -> bool:
        self._take_event(frame, "line", None)
        return True

    # The trace functions.

    def _is_needed(self) -> bool:
        return self.plan.stepping or table.value.has_any(self.owners if _HAS_MONITOR else self._obeyed)

    def _leave_if_unneeded(self) -> bool:
        """Stop tracing, and return True, if nothing needs it. Call it on the traced thread."""
        if self._is_needed():
            return False
        if Tracer.behind(sys.gettrace()) is self:
            frame_tracing.stop(sys._getframe(), self._on_event)
            # This may be a finalizer, which has cut in just as Python 3.11 was about to call that function with no
            # reference of its own. In a cycle, it lasts until the next collection.
            self._retired = sys.gettrace()
            sys.settrace(self._jobs_tracer)
        return True

    def _may_stop_in_callee(self) -> bool:
        return self.plan.kind in (StepKind.STEP, StepKind.INTERRUPT, StepKind.CONTINUATION, StepKind.CALLEE)

    @entry_point
    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Runs at every call while breakpoints are set, so the usual case is two look-ups."""
        if self._depth.value in self._too_deep:
            self._back_off(frame)
        elif id(frame.f_code) in self._quiet:
            return None  # Python keeps whatever `f_trace` has.
        else:
            self._trace_if_covered(frame)
        return frame_tracing.result_for(frame)

    @entry_point
    def _on_any_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Runs at every call while a step may end in the callee, or the job has a tracer of its own."""
        if self._jobs_tracer is not None:
            self._jobs_tracer = frame_tracing.pass_call_on(self._jobs_tracer, frame)
        if self._depth.value in self._too_deep or not self._may_stop_in_callee():
            if self.plan.keeps_results and frame.f_back is self.plan.frame and not frames.can_suspend(frame):
                frame_tracing.start_without_lines(frame, self._on_event)
            return self._on_call(frame, event, argument)
        with guard.Contained("tracing failed"):
            if self.plan.kind is StepKind.CALLEE and frame.f_back is self.plan.frame and not frames.is_ours(frame):
                self.plan = StepPlan(StepKind.NEXT, frame, lines_only=True)
                frame_tracing.start(frame, self._on_event)
                return frame.f_trace
            if self.plan.kind is StepKind.CONTINUATION and frame.f_back is not self.plan.frame:
                return frame.f_trace
            for outer in live_frames.outward(frame):
                if frames.is_ours(outer) and not frame_tracing.is_on(outer):
                    return frame.f_trace  # Our own code, or something that it called.
                if outer is not frame and frame_tracing.is_on(outer):
                    break
            frame_tracing.start(frame, self._on_event)
        return self._on_event(frame, event, argument)

    def _trace_if_covered(self, frame: FrameType) -> None:
        with guard.Contained("tracing failed"):
            quiet = self._quiet  # Taken first, so that what is found just before a change goes with the old one.
            if self._leave_if_unneeded():
                return
            if self.covers(frame.f_code):
                frame_tracing.start(frame, self._on_event)
            elif len(quiet) < MOST_CODE_OBJECTS and not frame_tracing.needs_result(frame.f_code):
                quiet[id(frame.f_code)] = frame.f_code

    def _back_off(self, frame: FrameType) -> None:
        """Near the recursion limit, ignore the calls beneath this frame until it returns.

        If that limit were reached in a trace function, Python would end all tracing.
        """
        with guard.Contained("tracing failed"):
            self._depth, self._too_deep = thread_state.depth_gauge()  # The job may have raised the limit.
            frame_tracing.start(frame, self._on_event)
            if self._depth.value in self._too_deep:
                self._ignores_calls = True
                thread_state.ignore_calls()

    @entry_point
    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Runs at each line of a function that has a breakpoint, so the usual case does little."""
        hit = None
        if self.plan.kind is _CONTINUE and not (self._ignores_calls or self._mid_line):
            try:
                checks = table.value.checks(self._obeyed, frame.f_code)
                check = checks.get(frame.f_lineno) if event == "line" else None
                if check is None:
                    cannot_stop = event != "exception" or RAISED not in checks
                elif _HAS_MONITOR:
                    cannot_stop = False
                else:
                    hit = check(frame)
                    cannot_stop = not hit
                if cannot_stop:
                    if not checks and not self._leave_if_unneeded():
                        frame_tracing.leave(frame)
                    return frame_tracing.result_for(frame) if frame_tracing.COPIES_BACK else frame.f_trace
            except BaseException:
                with guard.Contained("tracing failed"):
                    self._give_up(frame)
                    raise
                return frame_tracing.result_for(frame)
        if _HAS_MONITOR and event == "line" and table.value.may_fire(_JOB, frame.f_code, frame.f_lineno):
            monitor.value.skip_next_line(frame)
        return self._take_event(frame, event, argument, hit)

    def _take_event(self, frame: FrameType, event: str, argument: Any, hit: Sequence[Breakpoint] | None = None) -> Any:
        """Stop at this event if need be. `hit` has the breakpoints that stop, if this line's have been run already."""
        resume = None
        with guard.Contained("stepping failed"):
            try:
                if self._ignores_calls and event == "return":
                    self._ignores_calls = False
                    sys.settrace(self.for_calls())
                if (stop := self._stop_for(frame, event, argument, hit)) is not None:
                    self.note_jobs_tracer(sys.gettrace())
                    on_stop = self._on_stop if stop.listener is None else stop.listener.hold
                    with Headroom():
                        resume = None if on_stop is None else on_stop(stop)
            except BaseException:
                self._give_up(frame)
                raise
        if resume is not None:
            sys.settrace(resume())
        return frame_tracing.result_for(frame)

    def _give_up(self, frame: FrameType) -> None:
        self.release(threading.get_ident())
        sys.settrace(self._jobs_tracer)
        frame_tracing.result_for(frame)

    def _stop_for(self, frame: FrameType, event: str, argument: Any, hit: Sequence[Breakpoint] | None) -> Stop | None:
        if self._is_rest_of_line(frame, event):
            return None
        plan = self.plan
        if plan.shows_exit and (stop := self._exits.stop_for(plan, frame, event, argument)):
            stop.results = self._exits.take_results()
            return stop
        if event == "exception" and not _HAS_MONITOR and (hit := table.value.check_raised(frame, argument[1])):
            return Stop.at(hit, frame, argument[1].with_traceback(argument[2]))
        if hit is None:
            hit = table.value.check(self._obeyed, frame) if event == "line" and plan.kind is not StepKind.JUMP else ()
        cause = Cause.BREAKPOINT if hit else self._end_of_step(frame, event, argument)
        if cause is None:
            return None
        stop = Stop(cause, frames.stack_of(frame), plan.header, breakpoints=list(hit), in_trace_function=True)
        stop.results = self._exits.take_results()
        if cause is Cause.RETURN:
            stop.returned = argument
        elif cause is Cause.EXCEPTION:
            stop.error, stop.is_internal = argument[1], _is_internal(argument)
            beneath = frames.traceback_entries(argument[2])[1:]
            stop.raised_in = [(callee, line) for callee, line in beneath if not frames.is_ours(callee)]
        if plan.kind is StepKind.JUMP and (failure := stop.jump(plan.line)):
            stop.header = f"*** {failure}"
        return stop

    def _is_rest_of_line(self, frame: FrameType, event: str) -> bool:
        """Whether this event only repeats the line of a stop inside a call, as it does on some Pythons."""
        if self._mid_line is None or self._mid_line[0] != id(frame):
            return False
        (_, line, offset), self._mid_line = self._mid_line, None
        return event == "line" and frame.f_lineno == line and frame.f_lasti > offset

    def _end_of_step(self, frame: FrameType, event: str, argument: Any) -> Cause | None:
        plan = self.plan
        if not plan.stepping:
            return None
        if event == "exception" and guard.raised_by_handler(argument[2]):
            # The job is shutting down; do not hold that up.
            sys.settrace(self.resume(StepPlan(StepKind.CONTINUE), frame))
            return None
        if plan.kind is StepKind.CONTINUATION:
            ends = frame is plan.frame and event == "return"
            return Cause.HOOK if ends or (dynamo_adapter.is_continuation(frame.f_code) and event == "call") else None
        if plan.kind is StepKind.CALLEE:
            return None
        plan_applies = plan.kind is StepKind.STEP or frame is plan.frame
        if event == "return":
            return self._end_at_return(frame, plan_applies)
        if plan.kind is StepKind.INTERRUPT:
            self.passed_line_at = time.monotonic()
            is_wanted = frames.is_users(frame) if plan.my_code else not frames.is_ours(frame)
            return Cause.INTERRUPT if event == "line" and is_wanted and not frames.is_generated(frame) else None
        if not plan_applies or plan.kind in (StepKind.RETURN, StepKind.OUT) or plan.passes(frame):
            return None
        if event == "line":
            return Cause.LINE
        finishes_await = event == "exception" and _is_internal(argument) and frames.can_suspend(frame)
        return None if plan.lines_only or (finishes_await and not plan.after_generator) else Cause(event)

    def _end_at_return(self, frame: FrameType, plan_applies: bool) -> Cause | None:
        plan = self.plan
        if frames.is_suspending(frame):
            if plan.kind is StepKind.STEP and frame is self._outermost:  # Do not step into the event loop beneath it.
                self.plan = dataclasses.replace(plan, kind=StepKind.NEXT, frame=frame)
                return None
            if plan.kind is StepKind.STEP and frame is plan.frame and frame.f_back is not None:
                self.plan = dataclasses.replace(plan, frame=frame.f_back, passed_lines=range(0), call=None)
            return Cause.RETURN if plan.kind is StepKind.STEP and not plan.lines_only else None
        if plan_applies and not plan.lines_only and plan.kind is not StepKind.INTERRUPT:
            caller = frame.f_back
            if (
                plan.kind is StepKind.STEP
                or not frames.can_suspend(frame)
                or caller is None
                or frames.is_plumbing(caller)
            ):
                return Cause.RETURN
            plan = dataclasses.replace(plan, after_generator=True)
        if plan_applies or (frame is self._outermost and plan.kind is not StepKind.INTERRUPT):
            sys.settrace(self.resume(self.past_return(plan, frame), frame))
        return None


def _is_internal(exception_event: Any) -> bool:
    kind, _, traceback = exception_event
    return kind is StopIteration and traceback is None
