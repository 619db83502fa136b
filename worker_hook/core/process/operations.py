"""Answers a `call`: one operation, such as `eval` or `stacks`, on some of this process's entries, with no session."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Callable

from ....common import limits
from ....common.errors import RaydbgError
from ....common.formats import format_duration
from ....common.text import clip
from ....protocol import armed, fold
from ....protocol import messages as m
from ....protocol.codec import to_json
from ....protocol.ls_entry import Entry
from ....protocol.mux import Stream, refuse
from ...integrations import describe, launchers
from ...runtime import live_frames, threads
from ..inspection import evaluate, frames, source, stacks
from ..inspection.reprs import describe_error
from ..pausing.pause import Pause, request_seconds
from ..tracing.step_plan import StepPlan
from . import questions
from .process_debugger import ProcessDebugger

_PREVIEW_LINES = 6
_STOP_SECONDS = 3.0
_NOT_PAUSED = "it is running, not paused"


def serve(debugger: ProcessDebugger, stream: Stream, call: m.Call) -> None:
    if call.op not in _OPERATIONS:
        refuse(stream, call)
        return
    pauses = {each: debugger.find(each) for each in call.ids or ()}
    entries = [pause.entry for pause in pauses.values() if pause is not None]
    if call.by_process:
        entries, pauses = [Entry(debugger.id)], {debugger.id: None}
    elif debugger.watched is not None and debugger.id in pauses:
        entries.append(debugger.watched)
    reply = _Reply(debugger, stream, call, entries)
    for entry in entries:
        _OPERATIONS[call.op](reply, entry, pauses[entry.id])


class _Reply:
    """Gathers one answer for each entry, and sends them all when the last has come, or at the deadline."""

    def __init__(self, debugger: ProcessDebugger, stream: Stream, call: m.Call, entries: list[Entry]) -> None:
        self.debugger, self.call = debugger, call
        self.evaluating: set[Pause] = set()  # These are interrupted at the deadline.
        self._stream = stream
        self._groups: list[m.Group] = []
        self._unanswered = {entry.id: entry for entry in entries}
        self._timer = debugger.reactor.call_later(call.deadline, self._give_up)
        if not entries:
            self._finish()

    def awaits(self, entry: Entry) -> bool:
        return entry.id in self._unanswered

    def answer(self, entry: Entry, value: str | None = None, error: str | None = None) -> None:
        """From any thread, with or without the lock. Only an entry's first answer counts."""
        with self.debugger.reactor:
            if self._unanswered.pop(entry.id, None) is not None:
                self._groups.append(fold.answer([entry], value, error))
                if not self._unanswered:
                    self._finish()

    def _finish(self) -> None:
        self._timer.cancel()
        self._stream.send(m.Answers(fold.fold(self._groups)))
        self._stream.close()

    def _give_up(self) -> None:
        for pause in list(self.evaluating):
            pause.interrupt_expression()
        for entry in list(self._unanswered.values()):
            asked = self.debugger.find(entry.id)
            busy = asked.busy_with if asked is not None and asked not in self.evaluating else None
            self.answer(entry, error=f"it is still busy with: {busy}" if busy else "no answer before the deadline")


# The operations start under the lock. `pause` is None for the entry of a watched process.


def _when_free(reply: _Reply, entry: Entry, pause: Pause | None, work: Callable[[Pause], StepPlan | None]) -> None:
    """Give the errand to a stopped thread that no client holds. It is dropped if the deadline passes first."""

    def decide(there: bool) -> None:
        if there:
            reply.answer(entry, error=f"held by {entry.holder}")
        else:
            _when_free(reply, entry, pause, work)

    if pause is None or pause.stop is None:
        reply.answer(entry, error=_NOT_PAUSED)
    elif pause.session is not None:
        pause.session.check_presence(decide)
    else:
        pause.post(lambda: work(pause) if reply.awaits(entry) else None)


def _continue(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    if pause is not None and pause.is_requested:
        pause.cancel_request()
        reply.answer(entry, "it had not paused yet, and now will not")
        return
    # The answer comes after the resume, so that an `ls` right after it no longer shows the pause.
    answer, mute = partial(reply.answer, entry, "continued"), reply.call.argument == "mute"
    _when_free(reply, entry, pause, lambda pause: pause.run_on(mute=mute, then=answer))


def _eval(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    def work(pause: Pause) -> None:
        assert pause.stop is not None
        frame, dollars, source = pause.stop.frame, dict(pause.stop.values), reply.call.argument
        value = error = None
        reply.evaluating.add(pause)
        try:
            show = partial(evaluate.show, frame, source, limits.ANSWER_CHARS, dollars)
            value = pause.interruptibly(show, source, reply.call.together.get(entry.job, ""))
        except RaydbgError as refusal:
            error = str(refusal)
        except BaseException as raised:
            if evaluate.must_propagate(raised):
                raise
            error = describe_error(raised)
        finally:
            reply.evaluating.discard(pause)
        reply.answer(entry, value, error)

    _when_free(reply, entry, pause, work)


def _probe(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    """Frees the pause if the client that holds it has gone silent."""
    if pause is None or pause.session is None:
        reply.answer(entry, "free")
    else:
        pause.session.check_presence(lambda there: reply.answer(entry, "held" if there else "free"))


def _preview(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    if pause is None or pause.stop is None:
        reply.answer(entry, error=_NOT_PAUSED)
        return
    frame, line = pause.stop.stack[-1]
    code, module_globals = frame.f_code, frame.f_globals

    def read_source() -> None:  # It may have to come from Ray, or from one of the job's import hooks.
        text = source.of(code, module_globals).excerpt(line, _PREVIEW_LINES)
        reply.answer(entry, clip(text, limits.ANSWER_CHARS))

    reply.debugger.run_in_background(read_source)


def _stacks(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    reply.answer(entry, questions.describe_stacks(reply.call, reply.debugger.pauses))


def _ask_in_background(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    call = dataclasses.replace(reply.call, deadline=0.9 * reply.call.deadline)
    reply.debugger.run_in_background(lambda: reply.answer(entry, *questions.answer(call, reply.debugger.pauses)))


def _snapshot(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    """It needs nothing of a stopped thread, so it works whoever holds the pause."""
    reply.debugger.run_in_background(lambda: reply.answer(entry, *questions.save_snapshot(reply.call, pause)))


def _resources(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    def ask_ray() -> None:
        from ...integrations.ray import helper

        try:
            reply.answer(entry, helper.ask(helper.Question.DEMANDS, reply.call.deadline))
        except RuntimeError as error:
            reply.answer(entry, error=str(error))

    reply.debugger.run_in_background(ask_ray)


def _points(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    def work() -> None:
        from ..armed import answers

        debugger, call = reply.debugger, reply.call
        reports = answers.answer(debugger, debugger.armed_items, call)
        if call.op == armed.ARM:
            with debugger.reactor:
                debugger.unlist()
        reply.answer(entry, to_json(reports))

    reply.debugger.run_in_background(work)


def _pause(reply: _Reply, entry: Entry, pause: Pause | None) -> None:
    debugger = reply.debugger
    debugger.unlist()

    def stop(pause: Pause) -> None:
        if pause.stop is None:
            pause.interrupt()
        _await_stop(reply, entry, pause, min(_STOP_SECONDS, reply.call.deadline / 2))

    def stop_busiest_thread(process: Entry) -> None:
        if reply.awaits(entry):
            thread = stacks.busiest_thread()
            fresh = dataclasses.replace(process, id=describe.new_id(), thread=thread.name)
            stop(debugger.pause_of(thread.ident) or debugger.add(Pause(debugger, fresh, thread)))

    if pause is not None:
        stop(pause)
    elif reply.call.selector.lower() == "all" and (launcher := launchers.name_of(threads.of_the_job()[0][1])):
        reply.answer(entry, f"left alone, as the launcher ({launcher}); to pause it, give its id")
    else:
        debugger.with_description(stop_busiest_thread)


def _await_stop(reply: _Reply, entry: Entry, pause: Pause, seconds_left: float) -> None:
    frame = live_frames.of_each_thread().get(pause.ident)
    if pause.stop is not None:
        reply.answer(entry, f"paused at {pause.entry.where}")
    elif frame is None or not pause.thread.is_alive:
        reply.answer(entry, error="its thread has ended")
    elif not pause.is_interrupted:
        reply.answer(entry, error="it was continued meanwhile")
    elif seconds_left <= 0:
        until = f"within {format_duration(request_seconds())}, unless you `continue` it"
        reply.answer(entry, error=f"{frames.blocked_in(frame)}; it will pause when that returns, if that is {until}")
    else:
        reply.debugger.reactor.call_later(0.02, partial(_await_stop, reply, entry, pause, seconds_left - 0.02))


_OPERATIONS: dict[str, Callable[[_Reply, Entry, Pause | None], None]] = {
    **dict.fromkeys((armed.ARM, armed.REPORT, armed.DISARM), _points),
    armed.GRACE: _ask_in_background,
    "continue": _continue,
    "eval": _eval,
    "eval_running": _ask_in_background,
    "fingerprint": _ask_in_background,
    "pause": _pause,
    "preview": _preview,
    "probe": _probe,
    "resources": _resources,
    "sample": _ask_in_background,
    "snapshot": _snapshot,
    "stacks": _stacks,
}
