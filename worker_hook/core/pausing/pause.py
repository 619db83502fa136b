"""One thread under raydbg: whether it is stopped, who holds it, and each change of that."""

from __future__ import annotations

import bdb
import math
import sys
import time
import typing
from functools import partial
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Callable

from ....common.errors import ErrorCode
from ....protocol.ls_entry import PAUSING, Entry
from ....protocol.messages import Fault, SkipReason
from ....protocol.states import Event, State, advance
from ....transport.reactor import Reactor
from ...cpython import variables, visits
from ...integrations.ray.paused_flag import PausedFlag
from ...runtime import guard, job, live_frames, settings
from ...runtime.threads import JobThread
from ..inspection import capture, frames
from ..tracing.breakpoints import BreakpointOwner
from ..tracing.step_plan import StepKind, StepPlan
from ..tracing.stop import Cause, Stop
from ..tracing.tracer import Tracer
from . import local_pdb, notices, remarks
from .deadlines import Deadlines, request_seconds
from .expressions import Expressions
from .peer_limit import PeerLimit
from .roles import Listener, PauseHost, Session
from .skips import skips
from .waiting import Waiting
from .work_queue import WorkItem, WorkQueue

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction

_LATELY_SECONDS = 1.5


class Pause:
    """A pause lasts from a thread's first stop until nothing would stop that thread again.

    Only its own methods change it. Others read it through the properties, from any thread.
    """

    def __init__(self, host: PauseHost[Pause], entry: Entry, thread: JobThread) -> None:
        self._host = host
        self._entry = entry
        self._thread = thread
        self._ident = thread.ident
        self._state = State.RUNNING
        self._stop: Stop | None = None
        self._session: Session[Pause] | None = None
        self._listeners: list[Listener[Pause]] = []
        self.work_queue = WorkQueue()
        self._after_resume: list[Callable[[], None]] = []
        self._tracer = Tracer(self.hold, None)
        self.expressions = Expressions(self._ident, self._after_expression)
        self.deadlines = Deadlines()
        self._left_stop_at = -math.inf
        self._admission: str | None = None
        self._is_awaited = self.was_attended = False
        self._is_arriving = False  # The thread has called the hook, and is about to stop.
        self._interrupted = self._may_stop_anywhere = False
        self._ray_flag = PausedFlag()

    @property
    def entry(self) -> Entry:
        return self._entry

    @property
    def thread(self) -> JobThread:
        return self._thread

    @property
    def ident(self) -> int:
        return self._ident

    @property
    def stop(self) -> Stop | None:
        """None while the thread runs."""
        return self._stop

    @property
    def session(self) -> Session[Pause] | None:
        return self._session

    @property
    def listeners(self) -> tuple[Listener[Pause], ...]:
        return tuple(self._listeners)

    @property
    def is_stepping(self) -> bool:
        return self._tracer.plan.stepping

    @property
    def has_breakpoints(self) -> bool:
        return self._tracer.has_breakpoints

    @property
    def is_awaited(self) -> bool:
        """Whether a client has lost its link, and may come back for the next stop."""
        return self._is_awaited

    @property
    def has_work(self) -> bool:
        return bool(self.work_queue.waiting)

    @property
    def is_interrupted(self) -> bool:
        return self._interrupted

    @property
    def is_passing_lines(self) -> bool:
        """Whether the interrupted thread is not blocked, but has only just run a line at which it may not stop."""
        return time.monotonic() < self._tracer.passed_line_at + _LATELY_SECONDS

    @property
    def is_requested(self) -> bool:
        """Whether the running thread has been asked to stop, with no client following it. Such a request expires."""
        return self._interrupted and self._state is State.RUNNING

    @property
    def last_held(self) -> float:
        """When the thread was last stopped, on the monotonic clock."""
        return time.monotonic() if self._stop else self._left_stop_at

    @property
    def has_timed_out(self) -> bool:
        return time.monotonic() >= (self.deadlines.resume_at if self._stop else self.deadlines.timeout_at)

    @property
    def admission(self) -> str | None:
        """The broker's answer for this stop. None until it has come."""
        return self._admission

    @property
    def link_problem(self) -> str | None:
        return self._host.link_problem

    @property
    def reactor(self) -> Reactor:
        return self._host.reactor

    # For front ends, under the lock, on any thread.

    def listen(self, listener: Listener[Pause]) -> None:
        self._listeners.append(listener)

    def take(self, session: Session[Pause]) -> None:
        self._session = session
        self._is_awaited = False
        self.was_attended = True
        self._advance(Event.ATTACH)

    def let_go(self, session: Session[Pause], *, lost: bool) -> None:
        """Detach the session. Unless its link was `lost`, its steps and breakpoints no longer stop the thread."""
        if self._session is session:
            self._session = None
            self._is_awaited = lost
            if not lost:
                self.obey_no_breakpoints()
                self._cancel_pending_stop()
            self._advance(Event.DETACH)
            self._end_if_idle()

    def post(self, work: WorkItem) -> None:
        self.work_queue.waiting.append(work)
        self._host.reactor.notify()

    def withdraw(self, work: WorkItem) -> None:
        """Take back every waiting copy of this work item."""
        with self._host.reactor:
            while work in self.work_queue.waiting:
                self.work_queue.waiting.remove(work)

    def obey(self, owner: BreakpointOwner) -> None:
        """Let this owner's breakpoints stop the thread, from its next resume or `retrace` on."""
        with self._host.reactor:
            if owner not in self._tracer.owners:
                self._tracer.owners += (owner,)

    def obey_no_breakpoints(self) -> None:
        self._tracer.owners = ()

    def interrupt(self, *, anywhere: bool = False) -> None:
        """Stop the running thread at its next line of the user's code, or with `anywhere` of any file."""
        self._interrupted, self._may_stop_anywhere = True, anywhere
        if self.is_requested:
            if (frame := live_frames.of_each_thread().get(self._ident)) is not None:
                shown = frames.innermost_users(frame)
                frames.set_place(self._entry, shown, frames.line_of(shown))
            self._entry.reason = Cause.INTERRUPT.reason
            self._entry.paused_at = None
            self._entry.name = self._entry.name or self._entry.function
            self._show_state()
        self.retrace()

    def cancel_request(self) -> None:
        self._cancel_pending_stop()
        self._is_awaited = False
        self._admission = "listed"  # So that the broker hears of the change.
        self._show_state()
        self._end_if_idle()

    def _cancel_pending_stop(self) -> None:
        if self._stop is None:
            self._tracer.plan = StepPlan(StepKind.CONTINUE)
            self._interrupted = False
            visits.cancel(self._ident)

    def retrace(self) -> None:
        """Have the running thread take up an interrupt, or new breakpoints."""

        def start_tracing(frame: FrameType) -> None:
            if self._state is not State.ENDED and self._stop is None:
                self._tracer.note_jobs_tracer(sys.gettrace())
                sys.settrace(self._go(self._tracer.plan, frame, False))

        visits.visit(self._ident, start_tracing)

    # For the host, under the lock, on any thread.

    def announce(self) -> None:
        if self._stop is not None or self._admission == "listed" or self.is_requested:
            self._host.announce(self._entry, new=self._admission is None and self._state is State.PAUSED)

    def tick(self) -> None:
        self._show_busy()
        self.obey_peer_limit()

    def _show_busy(self) -> None:
        if (busy := self.expressions.busy_with) != self._entry.busy:
            self._entry.busy = busy
            self.announce()

    def obey_peer_limit(self) -> None:
        """Free the thread from its client and from any expression, once the other ranks can wait no longer."""
        if self._stop is None:
            return
        if self.deadlines.peer_limit.refresh():
            self._show_time_left()
            self.announce()
        if self.deadlines.peer_limit.is_reached:
            if self._session is not None:
                self._session.give_up(self, Fault(ErrorCode.REFUSED, notices.peers_cannot_wait(self._entry)))
            self.expressions.interrupt()
            self._host.reactor.notify()

    def hear_admission(self, outcome: str) -> None:
        if self._admission is None:
            self._admission = outcome if self._session is None else "listed"

    def change_id(self, entry_id: str) -> None:
        self._entry.id = entry_id
        self.announce()

    def expect_stop(self, entry: Entry, thread: JobThread) -> None:
        """Note that the thread has called the hook, perhaps in another task than before. The pause keeps its id."""
        entry.id = self._entry.id
        entry.state = "running"
        self._entry = entry
        self._thread = thread
        self._is_arriving = True

    def on_task_end(self) -> None:
        """End the pause, since Ray reuses a worker for unrelated tasks. An actor keeps its breakpoints."""
        if self._stop is None and not ("ray.actor_id" in self._entry.labels and self._tracer.has_breakpoints):
            self.end(f"{self._entry.name} has finished")

    def end(self, why: str) -> None:
        if self._state is not State.ENDED:
            self._state = advance(self._state, Event.END)
            self._host.forget(self)
            self.stop_tracing()
            capture.stop(self._ident)
            listeners = self._audience()
            self._session = None
            for listener in listeners:
                listener.on_end(self, why)

    def stop_tracing(self) -> None:
        self._tracer.release(self._ident)

    # For work items: on the stopped thread, without the lock.

    def wait(self, done: Callable[[], object], timeout: float = math.inf) -> bool:
        """Block until `done()`, which runs under the lock."""
        return self._host.wait(done, timeout)

    def before_leaving_stop(self, clean_up: Callable[[], None]) -> None:
        """Have this thread call `clean_up` as the stop ends, however it ends. Freeing a value runs the job's code."""
        self.work_queue.clean_ups.append(clean_up)

    def restart_clock(self) -> None:
        """Start the time-out anew. A client that is attached has none, unless its commands come from a pipe."""
        is_alone = self._state is State.PAUSED
        is_scripted = self._state is State.ATTACHED and self._session is not None and self._session.is_unattended
        if self.is_requested:
            timeout = request_seconds()
        elif is_alone or is_scripted:
            timeout = settings.timeout()
        else:
            timeout = math.inf
        self.deadlines.restart(timeout, is_alone=is_alone)

    def _after_expression(self) -> None:
        if self._entry.busy is not None:
            with self._host.reactor:
                self._show_busy()

    def run_on_alone(self) -> StepPlan:
        """The plan for a stop that has timed out."""
        with self._host.reactor:
            self._is_awaited = False
            self.obey_no_breakpoints()
        return StepPlan(StepKind.CONTINUE)

    def run_on(self, *, mute: bool, then: Callable[[], None]) -> StepPlan:
        """The step plan for `raydbg continue`. `then` runs under the lock, once the entry no longer shows as paused."""
        with self._host.reactor:
            self._is_awaited = False
            if mute:
                skips.value.mute(self._entry.site, SkipReason.MUTED)
                self.obey_no_breakpoints()
            self._after_resume.append(then)
        return StepPlan(StepKind.CONTINUE)

    def jump(self, line: int) -> str:
        """Make `line` the next to run. Returns why that failed, if it did."""
        assert self._stop is not None
        failure = self._stop.jump(line)
        if not failure:
            self.expressions.shielded(partial(self._show_place, self._stop))
        return failure

    def step_through(self, code: CodeType, scope: dict[str, Any]) -> None:
        """For `debug`: run code with a tracer of its own, whose stops nest inside the present one."""
        assert self._stop is not None
        outer, self._tracer = self._tracer, Tracer(self.hold, None)
        try:
            self.expressions.shielded(partial(self._tracer.step_through, code, scope))
        finally:
            self._tracer = outer
            self.expressions.shielded(partial(self._show_place, self._stop))

    # The stop itself: on the pause's own thread, without the lock.

    def note_jobs_tracer(self, tracer: TraceFunction) -> None:
        self._tracer.note_jobs_tracer(tracer)

    def hold(self, stop: Stop) -> Resume:
        """Stay stopped until something says how to resume. The caller's last act is to call the result."""
        live_frame = None if stop.cause is Cause.FAILURE else stop.frame
        # The frame of a trace event keeps its trace function, without which `jump` is refused.
        self._tracer.suspend(live_frame.f_back if live_frame and stop.in_trace_function else live_frame)
        capture.stop(self._ident)
        guard.note_handlers()
        outer = self._stop
        copies = variables.Copies(frame for frame, _ in stop.stack if outer is None)
        try:
            try:
                plan: StepPlan | None = StepPlan(StepKind.CONTINUE)
                if self._arrive(stop):
                    plan = Waiting(self, stop).until_told_to_resume()
            finally:
                self.work_queue.clean_up()
            visits.catch_up(sys._getframe())
            if plan is None:
                self._abandon("it is being debugged in its own terminal")
                return partial(local_pdb.debug, stop)
            if live_frame is None:
                plan = StepPlan(StepKind.CONTINUE)
            elif stop.cause is Cause.RETURN:
                plan = self._tracer.past_return(plan, live_frame)
            self._depart(plan, outer)
            with guard.Contained("cannot clear up after a stop"):
                copies.drop(stop.frame if stop.in_trace_function else None)
        except BaseException as error:
            if isinstance(error, Exception) and not guard.is_the_jobs(error):
                why = f"raydbg failed inside the job ({guard.describe_fault(error)}), and {self._entry.name} runs on"
            else:
                why = f"{self._entry.name} was cancelled, or got a signal"
            self._abandon(why)
            raise
        return partial(self._go, plan, live_frame, stop.cause.is_mid_line)

    def run_to(self, plan: StepPlan) -> Resume:
        """Do not stop here, but where this step plan ends."""
        return partial(self._go, plan, plan.frame, True)

    def _abandon(self, why: str) -> None:
        with self._host.reactor:
            self._stop = None
            self.end(why)
        self._ray_flag.clear()

    def _arrive(self, stop: Stop) -> bool:
        """Enter the stopped state, and announce it. False if whatever wanted this stop has been taken back."""
        entry = self._entry
        self._ray_flag.set()
        exception = remarks.on_failure(stop)
        self.deadlines.warning = remarks.warning(stop)
        peer_limit = PeerLimit()
        peer_limit.begin()
        with self._host.reactor:
            if self._state is State.ENDED or (stop.cause is Cause.INTERRUPT and not self._interrupted):
                return False
            if self._interrupted:
                stop.breakpoints = []  # Their commands might run on, and the user wants a prompt.
            frames.set_place(self._entry, *stop.stack[-1])
            entry.reason, entry.exception = stop.reason, exception
            self.deadlines.peer_limit = peer_limit
            entry.name = entry.name or entry.function
            entry.paused_at = time.time()
            entry.cap = settings.max_pauses(entry.rank) if stop.is_unrequested or stop.failure is not None else 0
            is_nested = self._stop is not None
            self._stop = stop
            self._admission = None if self._state is State.RUNNING else "listed"
            self._interrupted = self._is_arriving = False
            self.work_queue.waiting.clear()
            if is_nested:
                self.announce()
            else:
                self._advance(Event.STOP)
            for listener in self._audience():
                listener.on_stop(self)
            if self._session is None:
                self._host.offer(self)
        return True

    def _depart(self, plan: StepPlan, outer: Stop | None) -> None:
        with self._host.reactor:
            self._left_stop_at = time.monotonic()  # First, since `last_held` reads both with no lock.
            self._stop = outer
            self._tracer.plan = plan
            if outer is None and self._state in (State.PAUSED, State.ATTACHED):
                self._advance(Event.RESUME)
                for listener in self._audience():
                    listener.on_resume(self)
            self._end_if_idle()
            while self._after_resume:
                self._after_resume.pop()()
        if not plan.stepping and outer is None:
            self._ray_flag.clear()

    def _go(self, plan: StepPlan, frame: FrameType | None, mid_line: bool) -> TraceFunction:
        if plan.kind is StepKind.ABORT:
            self._tracer.resume(StepPlan(StepKind.CONTINUE), frame)
            raise _jobs_quit()(guard.ABORTED)
        with guard.Contained("cannot go on tracing"):
            if self._interrupted:
                in_users_code = any(frames.is_users(outer) for outer in live_frames.outward(frame))
                my_code = in_users_code and not self._may_stop_anywhere
                plan = StepPlan(StepKind.INTERRUPT, lines_only=True, my_code=my_code)
            return self._tracer.resume(plan, frame, mid_line=mid_line)
        return None

    def _show_place(self, stop: Stop) -> None:
        with self._host.reactor:
            frames.set_place(self._entry, *stop.stack[-1])
            self.announce()

    # Under the lock.

    def _audience(self) -> list[Listener[Pause]]:
        """The listeners, and the session if there is one."""
        session = self._session
        return list(self._listeners) if session is None else [*self._listeners, session]

    def _advance(self, event: Event) -> None:
        self._state = advance(self._state, event)
        self._show_state()

    def _show_state(self) -> None:
        self.restart_clock()
        self._show_time_left()
        self._entry.state = PAUSING if self.is_requested else self._state.shown
        self._entry.holder = self._session.who if self._session else None
        self.announce()
        self._host.reactor.notify()

    def _show_time_left(self) -> None:
        self.deadlines.show_in(self._entry, is_stopped=self._stop is not None)

    def _end_if_idle(self) -> None:
        is_armed = self._interrupted or self._tracer.has_breakpoints or self.is_stepping
        if self._state is State.RUNNING and not (is_armed or self._is_awaited or self._is_arriving):
            self.end("it runs on")


def _jobs_quit() -> type[Exception]:
    """The `BdbQuit` that the job, pytest and Ray know, or ours if a file of the project's hides what `bdb` needs."""
    try:
        return typing.cast("type[Exception]", job.load("bdb").BdbQuit)
    except Exception:
        return bdb.BdbQuit
