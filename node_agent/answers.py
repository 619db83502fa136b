"""Gets each process's answer to a request, from inside the process or from outside, and folds equal answers."""

from __future__ import annotations

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from ..common.errors import RaydbgError
from ..protocol import fold
from ..protocol.features.memory import WATCH
from ..protocol.features.stuck.samples import SAMPLE
from ..protocol.fold import Outcome
from ..protocol.ls_entry import Entry
from ..protocol.messages import Call, Group
from ..protocol.node_agent import NodeRequest, Way
from ..protocol.operations import GRACE, STACKS
from ..worker_hook.core.inspection import kernel
from ..worker_hook.features.memory import limits, usage
from . import outside, waking
from .processes import Process

_MOST_AT_ONCE = 256
_WAKING_SECONDS = 2.5  # Past this, a process whose stacks are wanted is read from outside.
_BYTES_TO_WAKE = 30_000_000  # What loading the hook and a walk add to a process, at most.
_READS = threading.Semaphore(2 * (os.cpu_count() or 1))  # The job needs the node's cores too.


def gather(request: NodeRequest, asked: list[tuple[Process, Entry]]) -> list[Group]:
    def ask_one(process: Process, entry: Entry) -> Group:
        try:
            outcome = (
                _watch_memory(process, request, len(asked)) if request.op == WATCH.name else _ask(process, request)
            )
        except RaydbgError as error:
            outcome = fold.failure(str(error), error.code)
        return fold.answer([entry], outcome)

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        return fold.fold(pool.map(lambda pair: ask_one(*pair), asked))


def _ask(process: Process, request: NodeRequest) -> Outcome:
    call = Call(op=request.op, argument=request.argument, deadline=request.deadline)
    if call.op == GRACE.name and not process.waiting_threads():  # The process has no torch.distributed group.
        return Outcome("")
    if call.op not in _FROM_OUTSIDE:
        return waking.ask(process, call, call.deadline)
    # A plain look from outside is the gentlest. But only a process that answers can be said not to hold the GIL.
    is_plain_look = call.op == STACKS.name and not STACKS.read_argument(call.argument).with_locals
    if request.way is Way.ANY and (not is_plain_look or process.waiting_threads()):
        with contextlib.suppress(RaydbgError):
            return _wake(process, call)
    try:
        answer = _FROM_OUTSIDE[call.op](process, request)
    except outside.Forbidden as forbidden:
        if request.way is not Way.ANY or not process.has_hook():
            raise
        try:
            return waking.ask(process, call, call.deadline)
        except RaydbgError as error:
            raise RaydbgError(f"{error}. And {forbidden}", error.code) from None
    if request.way is Way.ANY and is_plain_look and not process.waiting_threads() and _has_event_loop(answer):
        with contextlib.suppress(RaydbgError):  # Only the process itself can list its coroutines.
            return _wake(process, call)
    return Outcome(answer)


def _watch_memory(process: Process, request: NodeRequest, processes_asked: int) -> Outcome:
    """From inside if the variables are wanted, and there is room to load the hook. The figures need only /proc."""
    options = WATCH.read_argument(request.argument)
    why_not = ""
    if process.id in options.walked and process.has_hook() and request.way is Way.ANY:
        if limits.has_room(process.pid, _BYTES_TO_WAKE, processes_asked):
            try:
                return _wake(process, Call(op=request.op, argument=request.argument, deadline=request.deadline))
            except RaydbgError as error:
                why_not = str(error)
        else:
            why_not = "the job is so near its limit that looking could end it"
    report = usage.watch(process.pid, options.seconds)
    report.notes += [f"Its variables were not read: {why_not}."] if why_not else []
    return Outcome(WATCH.write_result(report))


def _has_event_loop(stacks_json: str) -> bool:
    return any(sign in stacks_json for sign in ("/asyncio/", "/uvloop/", "AsyncIO Thread"))  # The last is Ray's.


def _wake(process: Process, call: Call) -> Outcome:
    """Wake and ask a process. On a crowded node that is slow, so try again unless it is stopped or holds the GIL."""
    try:
        return waking.ask(process, call, min(call.deadline, _WAKING_SECONDS))
    except waking.Silent:
        if kernel.wait_of(process.pid, process.pid)[0] == "stopped":
            raise
        if any(thread.holds_gil for thread in outside.stacks(process.pid)):
            raise
    return waking.ask(process, call, call.deadline)


def _read_stacks(process: Process, request: NodeRequest) -> str:
    with_locals = STACKS.read_argument(request.argument).with_locals
    with _READS:
        threads = outside.stacks(process.pid, with_locals=with_locals, native=request.way is Way.NATIVE)
    return STACKS.write_result(threads)


def _read_sample(process: Process, request: NodeRequest) -> str:
    seconds = SAMPLE.read_argument(request.argument)
    return SAMPLE.write_result(outside.sample(process.pid, seconds, native=request.way is Way.NATIVE))


# The operations that py-spy can answer for a process that cannot, or need not, be woken.
_FROM_OUTSIDE = {STACKS.name: _read_stacks, SAMPLE.name: _read_sample}
