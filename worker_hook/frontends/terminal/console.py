"""A pause's prompt. It outlives any one session, so a client that reconnects finds it as it was."""

from __future__ import annotations

import os
from collections import deque
from functools import partial
from typing import TYPE_CHECKING

from ....common import limits
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.mux import Stream
from ....transport.reactor import Reactor
from ... import UNDER_RUN
from ...core.inspection import capture, frames
from ...core.pausing.pause import Pause
from ...core.pausing.session_stream import SessionStream
from ...core.tracing.step_plan import StepPlan
from ...runtime import guard, live_frames
from .front import PROMPTS, RemoteSteps
from .observers import Observers
from .transcript import Transcript

if TYPE_CHECKING:
    from .debugger import Debugger

_FLUSH_SECONDS = 0.05
_STUCK_SECONDS = 1.0


class TerminalSession(SessionStream):
    """A terminal's session. The console listens to the pause itself, so the session has only to end with the pause."""

    def __init__(self, console: Console, reactor: Reactor, stream: Stream, request: m.Attach) -> None:
        super().__init__(reactor, stream, request)
        self.request = request
        self._console = console

    def on_message(self, message: Message) -> None:
        self._console.on_message(message)

    def on_leave(self, *, lost: bool) -> None:
        self._console.on_leave(self, lost=lost)

    def on_stop(self, pause: Pause) -> None:
        pass

    def on_resume(self, pause: Pause) -> None:
        pass

    def on_end(self, pause: Pause, why: str) -> None:
        self.leave(m.Ended("finished", why))

    def give_up(self, pause: Pause, fault: m.Fault) -> None:
        self.leave(fault)


class Console:
    def __init__(self, pause: Pause, reactor: Reactor, remote_steps: RemoteSteps) -> None:
        self.pause = pause
        self.transcript = Transcript()
        self.session: TerminalSession | None = None
        self._reactor = reactor
        self._remote_steps = remote_steps
        self._observers = Observers()
        self._debugger: Debugger | None = None
        self._client: str | None = None  # Whose commands `_accepted` counts.
        self._accepted = 0  # The number of the last command that has arrived.
        self._lost = False  # The last session ended with a lost link.
        self._lines: deque[str | None] = deque()  # Commands that wait to run.
        self._completion: m.Complete | None = None
        self._prompt: m.Prompt | None = None  # The prompt that is waiting for a line.
        self._follow: m.Follow | None = None
        self._busy: str | None = None  # The command that is running.
        self._together = ""  # The ranks that have got the last command too.
        self._asking = self._flushing = False
        self._is_new_client = False  # The client has not had a prompt yet.
        self._wants_prompt = False  # Ctrl-C has come since the last prompt.

    # These run under the lock.

    def attach(self, stream: Stream, request: m.Attach) -> None:
        self._flush()
        returning = request.client == self._client
        if not returning:
            self._client, self._accepted, self._prompt = request.client, 0, None
            self._lines.clear()
        session = self.session = TerminalSession(self, self._reactor, stream, request)
        self.pause.take(session)
        self.pause.obey(PROMPTS)
        self._is_new_client = not returning and UNDER_RUN not in os.environ
        stream.send(m.Attached(self.pause.entry, self._accepted if returning else None))
        if returning or self._lost or request.interactive:
            for output in self.transcript.missed(request.seen) if returning else self.transcript.recap():
                if output.style != "command":
                    stream.send(output)
        if self._follow is not None and returning:
            stream.send(self._follow)
        if self.pause.stop is None:
            stream.send(m.Running(self.pause.is_stepping))
        elif self._prompt is not None:
            stream.send(self._prompt)
        elif not returning or not (self._busy or self._lines or self.pause.has_work):
            if (busy := self._busy or self.pause.expressions.busy_with) and not self._asking:
                stream.send(m.Output(f"Still running: {busy[:200]} (Ctrl-C interrupts it)\n", "note"))
            self.pause.post(self._greet)

    def observe(self, stream: Stream, request: m.Attach) -> None:
        self._flush()
        self._observers.add(stream, [m.Attached(self.pause.entry), *self.transcript.missed(request.seen)])

    def on_message(self, message: Message) -> None:
        if isinstance(message, m.Command) and message.seq > self._accepted:
            self._accepted, self._prompt, self._is_new_client = message.seq, None, False
            self._lines.append(message.line)
            self._together = message.together
        elif isinstance(message, m.Complete):
            self._completion = message
        else:
            if isinstance(message, m.Interrupt):
                self._interrupt()
            return
        if self._asking:
            self._reactor.notify()
        else:
            self.pause.post(self._work)
        self._keep_flushing()

    def on_leave(self, session: TerminalSession, *, lost: bool) -> None:
        self.session, self._lost, self._together = None, lost, ""
        if not lost:
            self._client = None
        self.pause.let_go(session, lost=lost)

    def on_stop(self, pause: Pause) -> None:
        pause.post(self._show_stop)

    def on_resume(self, pause: Pause) -> None:
        self._prompt = None
        self._flush()
        if self._follow is not None:
            self._broadcast(self._follow)
        self._broadcast(m.Running(pause.is_stepping))
        if pause.is_stepping and self.session is not None and self.session.request.echo:
            capture.start(self.pause.ident, capture.Route(self.transcript.write, also_to_log=True))
            self._keep_flushing()

    def on_end(self, pause: Pause, why: str) -> None:
        self._flush()
        self._observers.close(why)
        if self._debugger is not None:
            self._debugger.close_breakpoints()

    def _broadcast(self, message: Message) -> None:
        if self.session is not None and getattr(message, "style", "") != "command":
            self.session.stream.send(message)
        self._observers.send(message)

    def _flush(self) -> None:
        for output in self.transcript.take():
            self._broadcast(output)

    def _keep_flushing(self) -> None:
        """Send output early while a command takes long. Usually it is sent together with the next prompt."""

        def tick() -> None:
            self._flushing = False
            self._flush()
            if self._prompt is None and self.session and (self.pause.stop or self.pause.is_stepping):
                self._keep_flushing()

        if not self._flushing:
            self._flushing = True
            self._reactor.call_later(_FLUSH_SECONDS, tick)

    def _interrupt(self) -> None:
        pause, accepted = self.pause, self._accepted

        def check() -> None:
            frame = live_frames.of_each_thread().get(pause.ident)
            if frame is not None and self._prompt is None and self._accepted == accepted:
                if pause.stop is None:
                    text = f"Not stopped yet: {frames.blocked_in(frame)}."
                else:
                    text = "Not interrupted yet: the expression is in a C call, or it catches KeyboardInterrupt."
                self.transcript.tell(f"{text} Ctrl-C again detaches; the task is unharmed.\n", "note")
                self._flush()

        self._wants_prompt = self._prompt is None
        if pause.stop is None:
            pause.interrupt()
        elif not pause.expressions.interrupt():
            return
        self._reactor.call_later(_STUCK_SECONDS, check)

    # These run on the paused thread, without the lock.

    @property
    def debugger(self) -> Debugger:
        if self._debugger is None:
            from .debugger import Debugger

            self._debugger = Debugger(self.pause, self, self._remote_steps)
        return self._debugger

    @property
    def interactive(self) -> bool:
        return (session := self.session) is None or session.request.interactive

    def _show_stop(self) -> StepPlan | None:
        with self._reactor:
            self._follow = None
            self._flush()
            self._broadcast(m.Stopped(self.pause.entry))
        return self._greet() if self.pause.session in (None, self.session) else None

    def follow(self, selector: str) -> None:
        self._follow = m.Follow(selector)

    def send(self, message: Message) -> None:
        session = self.session

        def paced() -> None:
            assert session is not None
            self.pause.wait(lambda: not session.stream.backlog)
            with self._reactor:
                if session.left:
                    raise ConnectionError("the link broke during the transfer; run the command again")
                session.stream.send(message)

        self.pause.expressions.shielded(paced)

    def leave(self, reason: str) -> None:
        def locked() -> None:
            with self._reactor:
                self._flush()
                if self.session is not None:
                    self.session.leave(m.Ended(reason))

        self.pause.expressions.shielded(locked)

    def ask(self, text: str, kind: str = "text") -> str:
        return self.pause.expressions.shielded(partial(self._ask, text, kind))

    def _ask(self, text: str, kind: str) -> str:
        pause, client = self.pause, self._client
        self._asking = True
        try:
            self._show_prompt(text, kind)
            while not self._lines:
                pause.withdraw(self._work)  # This loop does what that work item would.
                self._complete()
                if pause.has_work or self._client != client or pause.has_timed_out:
                    raise EOFError
                pause.wait(lambda: self._lines or self._completion or pause.has_work, 0.5)
        finally:
            self._asking, self._prompt = False, None
        line = self._take_line(text)
        if line is None:
            raise EOFError
        return line

    def _take_line(self, prompt: str) -> str | None:
        with self._reactor:
            line = self._lines.popleft() if self._lines else None
            self._flush()
            self.transcript.begin(self.session.request.max_chars if self.session else limits.OUTPUT_CHARS)
            self.transcript.tell(f"{prompt}{(line or '')[:1000]}\n", "command")
            return line

    def _greet(self) -> StepPlan | None:
        with guard.Contained("cannot show where the task is"):
            is_awaited = not self._is_new_client if self.session else UNDER_RUN in os.environ
            self.debugger.show_stop(context=self.interactive, run_commands=is_awaited and not self._wants_prompt)
        return self._work()

    def _work(self) -> StepPlan | None:
        with guard.Contained("a command failed inside raydbg") as block:
            return self._run_commands()
        self._lines.clear()
        self.transcript.tell(f"*** raydbg failed inside the job ({block.fault}); the task stays paused\n", "error")
        self._show_prompt("(Pdb) ", "command")
        return None

    def _run_commands(self) -> StepPlan | None:
        self._complete()
        debugger = self.debugger
        while debugger.cmdqueue or self._lines:
            line = debugger.cmdqueue.pop(0) if debugger.cmdqueue else self._take_line(debugger.prompt)
            self._busy = line
            route = capture.Route(self.transcript.write, self._read_stdin)
            outer = capture.start(self.pause.ident, route)
            try:
                plan = debugger.execute("q" if line is None else line, self._together)
            finally:
                self._busy = None
                capture.stop(self.pause.ident, route if debugger.nested else outer)
            if plan is not None:
                return plan
            if debugger.has_failed and self.session is not None and self.session.request.stops_at_error:
                debugger.cmdqueue.clear()
        if self._prompt is None:
            self._show_prompt(debugger.prompt, "command")
        return None

    def _read_stdin(self) -> str:
        try:
            return self.ask("") + "\n"
        except EOFError:
            return ""

    def _show_prompt(self, text: str, kind: str) -> None:
        with self._reactor:
            self._flush()
            if not self._lines:
                self._prompt = m.Prompt(text, kind, self._accepted)
                self._is_new_client = self._wants_prompt = False
                if self.session is not None:
                    self.session.stream.send(self._prompt)

    def _complete(self) -> None:
        request, self._completion = self._completion, None
        if request is not None:
            start, matches = self.debugger.completions(request.text)
            with self._reactor:
                if self.session is not None:
                    self.session.stream.send(m.Completions(request.seq, start, matches))
