"""Gets each process's answer to a request, from inside the process or from outside, and folds equal answers."""

from __future__ import annotations

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from ..common.errors import RaydbgError
from ..protocol import fold
from ..protocol.features.stuck.samples import SAMPLE
from ..protocol.fold import Outcome
from ..protocol.ls_entry import Entry
from ..protocol.messages import Call, Group
from ..protocol.node_agent import NodeRequest, Way
from ..protocol.operations import GRACE, STACKS
from . import outside, waking
from .processes import Process

_MOST_AT_ONCE = 256
_READS = threading.Semaphore(2 * (os.cpu_count() or 1))  # The job needs the node's cores too.


def gather(
    request: NodeRequest,
    asked: list[tuple[Process, Entry]],
    ask: Callable[[Process, NodeRequest], Outcome] | None = None,
) -> list[Group]:
    """`ask` is for an operation that has its own way to get one process's answer."""

    def ask_one(process: Process, entry: Entry) -> Group:
        try:
            outcome = (ask or _ask)(process, request)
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
            return waking.ask_soon(process, call)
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
            return waking.ask_soon(process, call)
    return Outcome(answer)


def _has_event_loop(stacks_json: str) -> bool:
    return any(sign in stacks_json for sign in ("/asyncio/", "/uvloop/", "AsyncIO Thread"))  # The last is Ray's.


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
