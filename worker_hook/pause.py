"""One thread under raydbg: where it is stopped, who holds it, and the loop that it waits in."""

from __future__ import annotations

import bdb
import dataclasses
import math
import os
import threading
import time
from collections import deque
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable, Optional

from ..protocol.ls_entry import Entry
from ..protocol.states import Event, State, advance
from ..protocol.text import clip
from . import capture, frames, guard, local, notices, settings, skips, threads
from .holder import Holder
from .ray_glue import marks
from .reprs import describe_error
from .tracer import Go, Motion, Tracer

if TYPE_CHECKING:
    from .agent import Agent
    from .terminal.console import Console

# Work for the paused thread. One that returns a motion sets the thread going.
Errand = Callable[[], Optional[Motion]]
_REASONS = {
    "hook": "breakpoint",
    "breakpoint": "breakpoint",
    "interrupt": "interrupt",
    "failure": "exception",
}
_SLOW_SEARCH_SECONDS = 10.0


@dataclasses.dataclass
class Stop:
    cause: str  # hook, failure, arrival, breakpoint, interrupt, or the trace event that ended a step
    stack: list[tuple[FrameType, int]]  # Oldest first.
    value: Any = None  # What is being returned or raised.
    header: str = ""

    @property
    def frame(self) -> FrameType:
        return self.stack[-1][0]


class Pause:
    def __init__(self, agent: Agent, entry: Entry, earlier_tracer: Any, thread: threading.Thread) -> None:
        self.agent = agent
        self.entry = entry
        self.thread = thread
        self.ident = thread.ident or 0
        self.state = State.RUNNING
        self.stop: Stop | None = None
        self.holder: Holder | None = None
        self.console: Console | None = None
        self.errands: deque[Errand] = deque()
        self.after_resume: list[Callable[[], None]] = []
        self.tracer = Tracer(self.on_trace_stop, earlier_tracer)
        self.interrupter = threads.Interrupter(self.ident)
        self.deadline = math.inf
        self.verdict: str | None = None  # None while the broker has yet to answer for this stop.
        self.awaited = False  # A client lost its link and may come back for the next stop.
        self._interrupted = False
        self._marks = marks.Marks()

    # These run under the lock, on any thread.

    def take(self, holder: Holder) -> None:
        self.holder, self.awaited = holder, False
        self._advance(Event.ATTACH)

    def let_go(self, holder: Holder, *, lost: bool) -> None:
        if self.holder is holder:
            self.holder, self.awaited = None, lost
            self._advance(Event.DETACH)
            self._end_if_idle()

    def post(self, errand: Errand) -> None:
        self.errands.append(errand)
        self.agent.reactor.notify()

    def end(self, why: str) -> None:
        if self.state is not State.ENDED:
            self.state = advance(self.state, Event.END)
            self.agent.forget(self)
            self.tracer.release(self.ident)
            capture.stop(self.ident)
            holder, self.holder = self.holder, None
            if self.console is not None:
                self.console.close(why)
            if holder is not None:
                holder.on_end(self, why)

    def on_task_end(self) -> None:
        """Ray reuses a worker for unrelated tasks. An actor stays itself, so its breakpoints stay too."""
        if self.stop is None and not ("ray.actor_id" in self.entry.labels and self.tracer.breakpoints):
            self.end(f"{self.entry.name} has finished")

    def _advance(self, event: Event) -> None:
        self.state = advance(self.state, event)
        timeout = settings.timeout() if self.state is State.PAUSED else math.inf
        self.deadline = time.monotonic() + timeout
        self.entry.state = self.state.shown
        self.entry.resumes_at = time.time() + timeout if timeout < math.inf else None
        self.entry.holder = self.holder.who if self.holder else None
        self.agent.announce(self)
        self.agent.reactor.notify()

    def _end_if_idle(self) -> None:
        busy = self.awaited or self._interrupted or self.tracer.breakpoints or self.tracer.motion.stepping
        if self.state is State.RUNNING and not busy:
            self.end("it runs on")

    # These run on the pause's own thread, without the lock.

    def on_trace_stop(self, frame: FrameType, cause: str, value: Any) -> Callable[[], None]:
        header, motion = "", self.tracer.motion
        if motion.go is Go.JUMP and (failure := frames.jump(frame, cause, motion.line)):
            header = f"*** {failure}"
        stack = frames.stack_of(frame)
        if motion.go is Go.JUMP and not header:
            stack[-1] = frame, motion.line
        return self.hold(Stop(cause, stack, value, header))

    def move_to(self, line: int) -> None:
        with self.agent.reactor:
            self.entry.line = line
            self.agent.announce(self)

    def hold(self, stop: Stop) -> Callable[[], None]:
        """Stay stopped until something says how to go on. The caller's last act is to call the result."""
        live = None if stop.cause == "failure" else stop.frame
        # The frame of a trace event keeps its trace function, without which `jump` is refused.
        self.tracer.suspend(live if live is None or stop.cause == "hook" else live.f_back)
        capture.stop(self.ident)
        guard.note_handlers()
        outer = self.stop
        try:
            self._arrive(stop)
            motion = self._serve(stop)
            if motion is None:
                with self.agent.reactor:
                    self.end("it is being debugged in its own terminal")
                self._marks.clear()
                return partial(local.debug, stop)
            if live is None:
                motion = Motion(Go.CONTINUE)
            elif stop.cause == "return":
                motion = self.tracer.past_return(motion, live)
            self._depart(motion, outer)
        except BaseException:
            with self.agent.reactor:
                self.stop = None
                self.end(f"{self.entry.name} was cancelled, or got a signal")
            self._marks.clear()
            raise
        return partial(self._go, motion, live, stop.cause in ("hook", "arrival"))

    def _go(self, motion: Motion, frame: FrameType | None, mid_line: bool) -> None:
        if motion.go is Go.ABORT:
            self.tracer.resume(Motion(Go.CONTINUE), frame)
            raise bdb.BdbQuit(guard.ABORTED)
        with guard.Contained("cannot go on tracing"):
            if self._interrupted:
                own = any(frames.is_users(each) for each in frames.outward(frame))
                motion = Motion(Go.USER_LINE if own else Go.STEP, lines_only=True)
            self.tracer.resume(motion, frame, mid_line=mid_line)

    def _arrive(self, stop: Stop) -> None:
        (frame, line), entry = stop.stack[-1], self.entry
        self._marks.set()
        with self.agent.reactor:
            entry.reason = _REASONS.get(stop.cause, "step")
            entry.file, entry.line = clip(frame.f_code.co_filename, 1000), line
            entry.function = clip(frame.f_code.co_name, 200)
            entry.name = entry.name or entry.function
            entry.paused_at = time.time()
            entry.exception = describe_error(stop.value) if stop.cause == "failure" else None
            entry.cap = settings.max_pauses(entry.rank) if stop.cause in ("hook", "failure") else 0
            nested, self.stop = self.stop is not None, stop
            self.verdict = None if self.state is State.RUNNING else "listed"
            if nested:
                self.agent.announce(self)
            else:
                self._advance(Event.STOP)
            self._interrupted = False
            self.errands.clear()
            if self.console is not None:
                self.post(self.console.on_stop)
            if self.holder is not None:
                self.holder.on_stop(self)
            else:
                self.agent.offer(self)

    def _depart(self, motion: Motion, outer: Stop | None) -> None:
        with self.agent.reactor:
            self.stop = outer
            self.tracer.motion = motion
            if outer is None and self.state is not State.ENDED:
                self._advance(Event.RESUME)
                if self.console is not None:
                    self.console.on_resume(motion)
                if self.holder is not None:
                    self.holder.on_resume(self)
                self._end_if_idle()
            while self.after_resume:
                self.after_resume.pop()()
        if not motion.stepping and outer is None:
            self._marks.clear()

    def _serve(self, stop: Stop) -> Motion | None:
        """None means that the user wants pdb in the process's own terminal."""
        link, pid, began = self.agent.link, os.getpid(), time.monotonic()
        keyboard = local.Keyboard()
        said = "listed" if self.holder else ""
        while True:
            if self.verdict in ("muted", "capped"):
                return self._pass_over(stop, self.verdict)
            slow = time.monotonic() - began > _SLOW_SEARCH_SECONDS
            news = "listed" if self.verdict or self.holder else "lost" if link.problem or slow else ""
            if news == "lost" and not said and keyboard.is_ours and local.is_alone(self.entry):
                return None
            if news and said not in ("listed", news):
                said = news
                problem = None if news == "listed" else link.problem or "none has answered yet"
                notices.paused(self.entry, self.deadline - time.monotonic(), problem, offer=keyboard.offered)
            if self.errands:
                motion = self._run_errand()
                if os.getpid() != pid:  # An expression forked. A second copy of the job must not run on.
                    os._exit(0)
                if motion is not None:
                    return motion
            elif time.monotonic() >= self.deadline:
                return self._time_out(stop)
            elif said and self.holder is None and keyboard.pressed_enter():
                return None
            else:
                before = self.verdict, link.problem
                wait = min(self.deadline - time.monotonic(), 0.1 if keyboard.offered else 1.0)
                link.wait(lambda: self.errands or (self.verdict, link.problem) != before, wait)  # noqa: B023

    def _run_errand(self) -> Motion | None:
        try:
            return self.errands.popleft()()
        except threads.Interrupted:  # It landed just after the expression had ended.
            return None

    def _pass_over(self, stop: Stop, why: str) -> Motion:
        with self.agent.reactor:
            if stop.cause == "hook":
                skips.mute(self.entry.site, why)
            skips.count_hit(self.entry.site, why, None)
        if why == "capped":
            notices.capped(self.entry)
        return Motion(Go.CONTINUE)

    def _time_out(self, stop: Stop) -> Motion:
        with self.agent.reactor:
            if stop.cause == "hook":
                skips.mute(self.entry.site, "timed out")
            self.tracer.breakpoints, self.awaited = None, False
        notices.timed_out(self.entry, skipping=stop.cause == "hook")
        return Motion(Go.CONTINUE)

    def interrupt(self) -> None:
        """From the link thread: stop this running thread at its next line of the user's code."""
        self._interrupted = True
        self.retrace()

    def retrace(self) -> None:
        """From the link thread: have this running thread take up an interrupt, or new breakpoints."""

        def start_tracing(frame: FrameType) -> None:
            if self.state is not State.ENDED and self.stop is None:
                self._go(self.tracer.motion, frame, False)

        threads.visit(self.ident, start_tracing)
