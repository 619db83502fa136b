"""The operations that stop a thread or need a stopped one, and so answer later, such as `continue` and `eval`.

Each starts on the link thread, under the lock. `pause` is None for the entry of a watched process.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Callable

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import format_duration
from ....protocol import fold, operations
from ....protocol.fold import Outcome
from ....protocol.ls_entry import Entry
from ...integrations import describe, launchers
from ...runtime import live_frames, threads
from ..inspection import evaluate, frames, stacks
from ..inspection.reprs import describe_error
from ..pausing.deadlines import request_seconds
from ..pausing.pause import Pause
from ..tracing.step_plan import StepPlan
from . import same_step
from .handlers import NOT_PAUSED
from .reply import Reply

_STOP_SECONDS = 3.0


def _when_free(reply: Reply, entry: Entry, pause: Pause | None, work: Callable[[Pause], StepPlan | None]) -> None:
    """Give `work` to a stopped thread that no client holds. The work is dropped if the deadline passes first."""

    def decide(is_present: bool) -> None:
        if is_present:
            reply.fail(entry, f"held by {entry.holder}")
        else:
            _when_free(reply, entry, pause, work)

    if pause is None or pause.stop is None:
        reply.fail(entry, NOT_PAUSED)
    elif pause.session is not None:
        pause.session.check_presence(decide)
    else:
        pause.post(lambda: work(pause) if reply.awaits(entry) else None)


def _continue(reply: Reply, entry: Entry, pause: Pause | None) -> None:
    if pause is not None and pause.is_requested:
        pause.cancel_request()
        reply.succeed(entry, "it had not paused yet, and now will not")
        return
    # The answer comes after the resume, so that an `ls` right after it no longer shows the pause.
    answer = partial(reply.succeed, entry, "continued")
    mute = operations.CONTINUE.read_argument(reply.call.argument).mute
    _when_free(reply, entry, pause, lambda pause: pause.run_on(mute=mute, then=answer))


def _eval(reply: Reply, entry: Entry, pause: Pause | None) -> None:
    expression = operations.EVAL.read_argument(reply.call.argument)
    source = expression.source

    def work(pause: Pause) -> None:
        assert pause.stop is not None
        frame, dollar_values = pause.stop.frame, dict(pause.stop.values)
        reply.evaluating.add(pause)
        try:
            show = partial(evaluate.show, frame, source, expression.max_chars, dollar_values)
            outcome = Outcome(pause.expressions.run(show, source, reply.call.together.get(entry.job, "")))
        except RaydbgError as refusal:
            outcome = fold.failure(str(refusal), refusal.code)
        except BaseException as raised:
            if evaluate.must_propagate(raised):
                raise
            outcome = fold.failure(describe_error(raised))
        finally:
            reply.evaluating.discard(pause)
        reply.answer(entry, outcome)

    _when_free(reply, entry, pause, work)


def _retry(reply: Reply, entry: Entry, pause: Pause | None) -> None:
    options = operations.RETRY.read_argument(reply.call.argument)

    def work(pause: Pause) -> StepPlan | None:
        assert pause.stop is not None
        try:
            text = pause.stop.try_again(options)
        except RaydbgError as refusal:
            reply.fail(entry, str(refusal))
            return None
        if options.only_describe:
            reply.succeed(entry, text)
            return None
        return pause.run_on(mute=False, then=partial(reply.succeed, entry, text))

    _when_free(reply, entry, pause, work)


def _probe(reply: Reply, entry: Entry, pause: Pause | None) -> None:
    """Frees the pause if the client that holds it has gone silent."""
    if pause is None or pause.session is None:
        reply.succeed(entry, "free")
    else:
        pause.session.check_presence(lambda is_present: reply.succeed(entry, "held" if is_present else "free"))


def _pause(reply: Reply, entry: Entry, pause: Pause | None) -> None:
    debugger = reply.debugger
    debugger.unlist()

    def stop(pause: Pause) -> None:
        if pause.stop is None:
            pause.interrupt(anywhere=operations.PAUSE.read_argument(reply.call.argument))
        same_step.release()
        _await_stop(reply, entry, pause, min(_STOP_SECONDS, reply.call.deadline / 2))

    def stop_busiest_thread(process: Entry) -> None:
        if reply.awaits(entry):
            thread = stacks.busiest_thread()
            new_entry = dataclasses.replace(process, id=describe.new_id(), thread=thread.name)
            stop(debugger.pause_of(thread.ident) or debugger.add(Pause(debugger, new_entry, thread)))

    if pause is not None:
        stop(pause)
    elif reply.call.selector.lower() == "all" and (launcher := _launcher_name()):
        reply.succeed(entry, f"left alone, as the launcher ({launcher}); to pause it, give its id")
    else:
        debugger.with_description(stop_busiest_thread)


def _launcher_name() -> str | None:
    """The name of the launcher that this process is, such as torchrun, if it is one."""
    _, innermost = threads.of_the_job()[0]
    return launchers.name_of(innermost)


def _await_stop(reply: Reply, entry: Entry, pause: Pause, seconds_left: float) -> None:
    frame = live_frames.of_each_thread().get(pause.ident)
    if pause.stop is not None:
        reply.succeed(entry, f"paused at {pause.entry.where}")
    elif frame is None or not pause.thread.is_alive:
        reply.fail(entry, "its thread has ended")
    elif not pause.is_interrupted:
        reply.fail(entry, "it was continued meanwhile")
    elif seconds_left <= 0:
        until = f"within {format_duration(request_seconds())}, unless you `continue` it"
        code = ErrorCode.NOT_YET if pause.is_passing_lines else ErrorCode.FAILED
        reply.fail(entry, f"{frames.blocked_in(frame)}; it will pause when that returns, if that is {until}", code)
    else:
        reply.debugger.reactor.call_later(0.02, partial(_await_stop, reply, entry, pause, seconds_left - 0.02))


BY_NAME: dict[str, Callable[[Reply, Entry, Pause | None], None]] = {
    operations.CONTINUE.name: _continue,
    operations.EVAL.name: _eval,
    operations.PAUSE.name: _pause,
    operations.PROBE.name: _probe,
    operations.RETRY.name: _retry,
}
