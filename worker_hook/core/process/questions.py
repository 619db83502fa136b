"""The calls that need no pause. They come from a scout or from a broker, and each runs on a side thread."""

from __future__ import annotations

import json
import sys
from functools import partial
from typing import TYPE_CHECKING, Callable

from ....common.errors import RaydbgError
from ....protocol.armed import GRACE
from ....protocol.messages import Call
from ...runtime import guard
from ..inspection import stacks

if TYPE_CHECKING:
    from ..pausing.pause import Pause

Pauses = Callable[[], "list[Pause]"]  # Gives this process's pauses as they are now.


def answer(call: Call, pauses: Pauses) -> tuple[str | None, str | None]:
    """A value, or else an error."""
    if call.op not in _QUESTIONS:
        return None, "its raydbg does not know this request; upgrade raydbg in the job"
    return _contained(partial(_QUESTIONS[call.op], call, pauses))


def save_snapshot(call: Call, pause: Pause | None) -> tuple[str | None, str | None]:
    return _contained(partial(_save, call, pause))


def _contained(work: Callable[[], str]) -> tuple[str | None, str | None]:
    with guard.Contained("cannot answer a question"):
        try:
            return work(), None
        except RaydbgError as error:
            return None, str(error)
    return None, "raydbg failed inside the job; its log has the cause"


def describe_stacks(call: Call, pauses: Pauses) -> str:
    return json.dumps(stacks.snapshot(_stopped(pauses), with_locals=call.argument == "locals"), default=vars)


def _stopped(pauses: Pauses) -> stacks.Stopped:
    stops = {pause.ident: pause.stop for pause in pauses()}
    return {ident: stop.stack for ident, stop in stops.items() if stop is not None}


def _sample(call: Call, pauses: Pauses) -> str:
    from ...features.stuck import own_sample

    return json.dumps(own_sample.take(float(call.argument), partial(_stopped, pauses)), default=vars)


def _evaluate(call: Call, pauses: Pauses) -> str:
    from ..inspection import running

    return running.show(call.argument, call.deadline)


def _save(call: Call, pause: Pause | None) -> str:
    """The argument is how many bytes of arrays it may hold, and the answer the snapshot's id."""
    from ...features.snapshots import triggers

    stop = pause.stop if pause else None
    paused = None
    if pause and stop:
        paused = triggers.Paused(pause.entry, stop.stack, pause.ident, stop.error, stop.finding, stop.values)
    return triggers.at_request(int(call.argument), paused)


def _fingerprint(call: Call, pauses: Pauses) -> str:
    from ...features.diff import answers

    stopped = [stack[-1][0] for stack in _stopped(pauses).values()]
    return answers.answer(call.argument, call.deadline, next(iter(stopped), None))


def _take_grace(call: Call, pauses: Pauses) -> str:
    if "torch.distributed" in sys.modules:
        from ...integrations.torch.peers import peers

        if not peers.value.on_request(float(call.argument)):
            raise RaydbgError("its torch cannot change a group's time-out; gloo needs torch 2.9")
    return ""


_QUESTIONS: dict[str, Callable[[Call, Pauses], str]] = {
    GRACE: _take_grace,
    "eval_running": _evaluate,
    "fingerprint": _fingerprint,
    "sample": _sample,
    "snapshot": lambda call, pauses: _save(call, next((each for each in pauses() if each.stop), None)),
    "stacks": describe_stacks,
}
