"""Answers a `call`: one operation on some of this process's entries, with no session."""

from __future__ import annotations

import json
import sys
import threading
from functools import partial
from typing import TYPE_CHECKING, Callable

from ..protocol import fold, limits
from ..protocol import messages as m
from ..protocol.ls_entry import Entry
from ..protocol.mux import Stream, refuse
from ..protocol.text import clip
from . import describe, evaluate, frames, skips, source, stacks
from .pause import Pause
from .reprs import describe_error
from .tracer import Go, Motion

if TYPE_CHECKING:
    from .agent import Agent

_PREVIEW_LINES = 6
_STOP_SECONDS = 3.0


class Answering:
    """Runs under the lock, except for the errands that it gives to paused threads."""

    def __init__(self, agent: Agent, stream: Stream, call: m.Call) -> None:
        operations: dict[str, Callable[[Entry, Pause | None], None]] = {
            "continue": self._continue,
            "eval": self._eval,
            "pause": self._pause,
            "preview": self._preview,
            "probe": self._probe,
            "resources": self._resources,
            "stacks": self._stacks,
        }
        if call.op not in operations:
            refuse(stream, call)
            return
        self._agent, self._stream, self._call = agent, stream, call
        self._groups: list[m.Group] = []
        self._evaluating: set[Pause] = set()
        pauses = {each: agent.find(each) for each in call.ids or ()}
        self._waiting = {each: pause.entry for each, pause in pauses.items() if pause is not None}
        if agent.watched is not None and agent.id in pauses:
            self._waiting[agent.id] = agent.watched
        self._timer = agent.reactor.call_later(call.deadline, self._give_up)
        if not self._waiting:
            self._finish()
        for key, entry in list(self._waiting.items()):
            operations[call.op](entry, pauses[key])

    def _answer(self, entry: Entry, value: str | None = None, error: str | None = None) -> None:
        with self._agent.reactor:
            if self._waiting.pop(entry.id, None) is not None:
                self._groups.append(fold.answer([entry], value, error))
                if not self._waiting:
                    self._finish()

    def _finish(self) -> None:
        self._timer.cancel()
        self._stream.send(m.Answers(fold.fold(self._groups)))
        self._stream.close()

    def _give_up(self) -> None:
        for pause in list(self._evaluating):
            pause.interrupter.fire()
        for entry in list(self._waiting.values()):
            self._answer(entry, error="no answer before the deadline")

    def _when_free(self, entry: Entry, pause: Pause | None, errand: Callable[[Pause], Motion | None]) -> None:
        """Give a stopped thread that nobody holds an errand, which lapses once it has been answered for."""

        def run() -> Motion | None:
            assert pause is not None
            return errand(pause) if entry.id in self._waiting else None

        def decide(there: bool) -> None:
            if there:
                self._answer(entry, error=f"held by {entry.holder}")
            else:
                self._when_free(entry, pause, errand)

        if pause is None or pause.stop is None:
            self._answer(entry, error="it is running, not paused")
        elif pause.holder is not None:
            pause.holder.contest(decide)
        else:
            pause.post(run)

    def _continue(self, entry: Entry, pause: Pause | None) -> None:
        def errand(pause: Pause) -> Motion:
            with self._agent.reactor:
                pause.awaited = False
                if self._call.argument == "mute":
                    skips.mute(pause.entry.site, "muted")
                    pause.tracer.breakpoints = None
                # Sent once the entry is withdrawn, so that an `ls` right after this no longer shows it.
                pause.after_resume.append(partial(self._answer, entry, "continued"))
            return Motion(Go.CONTINUE)

        self._when_free(entry, pause, errand)

    def _eval(self, entry: Entry, pause: Pause | None) -> None:
        def errand(pause: Pause) -> None:
            assert pause.stop is not None
            frame = pause.stop.frame
            value = error = None
            self._evaluating.add(pause)
            try:
                value = pause.interrupter.run(lambda: evaluate.show(frame, self._call.argument, limits.ANSWER_CHARS))
            except BaseException as raised:
                if evaluate.must_propagate(raised):
                    raise
                error = describe_error(raised)
            finally:
                self._evaluating.discard(pause)
            self._answer(entry, value, error)

        self._when_free(entry, pause, errand)

    def _probe(self, entry: Entry, pause: Pause | None) -> None:
        """Drops a holder that has gone silent."""
        if pause is None or pause.holder is None:
            self._answer(entry, "free")
        else:
            pause.holder.contest(lambda there: self._answer(entry, "held" if there else "free"))

    def _preview(self, entry: Entry, pause: Pause | None) -> None:
        if pause is None or pause.stop is None:
            self._answer(entry, error="it is running, not paused")
            return
        frame, line = pause.stop.stack[-1]
        self._answer(entry, clip(source.excerpt(frame, line, _PREVIEW_LINES), limits.ANSWER_CHARS))

    def _stacks(self, entry: Entry, pause: Pause | None) -> None:
        stopped = {each.ident: each.stop.stack for each in self._agent.pauses.values() if each.stop is not None}
        threads = stacks.snapshot(stopped, with_locals=self._call.argument == "locals")
        self._answer(entry, json.dumps(threads, default=vars))

    def _resources(self, entry: Entry, pause: Pause | None) -> None:
        import tempfile

        from .ray_glue import helper

        out = tempfile.TemporaryFile()  # noqa: SIM115
        process = helper.start("demands", out)

        def check() -> None:
            if process.poll() is None:
                if entry.id not in self._waiting:
                    process.kill()
                self._agent.reactor.call_later(0.1, check)
                return
            with out:
                out.seek(0)
                try:
                    self._answer(entry, helper.answer_in(out.read(limits.MESSAGE_BYTES // 4)))
                except RuntimeError as error:
                    self._answer(entry, error=str(error))

        check()

    def _pause(self, entry: Entry, pause: Pause | None) -> None:
        if pause is None:
            thread = stacks.busiest_thread()
            fresh = describe.current(describe.new_id(), self._agent.id, this_thread=False)
            fresh.thread = thread.name
            pause = self._agent.pauses.get(thread.ident or 0) or self._agent.add(
                Pause(self._agent, fresh, None, thread)
            )
        if pause.stop is None:
            pause.interrupt()
        self._await_stop(entry, pause, min(_STOP_SECONDS, self._call.deadline / 2))

    def _await_stop(self, entry: Entry, pause: Pause, left: float) -> None:
        frame = sys._current_frames().get(pause.ident)
        if pause.stop is not None:
            self._answer(entry, f"paused at {pause.entry.where}")
        elif frame is None or not any(each.ident == pause.ident for each in threading.enumerate()):
            self._answer(entry, error="its thread has ended")
        elif left <= 0:
            self._answer(entry, error=f"{frames.blocked_in(frame)}; it will pause when that returns")
        else:
            self._agent.reactor.call_later(0.02, partial(self._await_stop, entry, pause, left - 0.02))
