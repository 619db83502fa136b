"""Gets each process's answer to an inquiry, from inside it or from outside, and folds equal ones."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from ..common.errors import RaydbgError
from ..protocol import fold
from ..protocol.armed import GRACE
from ..protocol.ls_entry import Entry
from ..protocol.messages import Call, Group
from ..protocol.node_agent import NodeRequest
from ..worker_hook.core.inspection import kernel
from . import outside, waking
from .processes import Process

_MOST_AT_ONCE = 256
_WAKING_SECONDS = 2.5  # Past this, a process whose stacks are wanted is read from outside.
_READS = threading.Semaphore(2 * (os.cpu_count() or 1))  # The job needs the node's cores too.


def gather(node_request: NodeRequest, asked: list[tuple[Process, Entry]]) -> list[Group]:
    def one(process: Process, entry: Entry) -> Group:
        try:
            answer = _ask(process, node_request)
        except RaydbgError as error:
            return fold.answer([entry], error=str(error))
        return fold.answer([entry], answer.value, answer.error)

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        return fold.fold(pool.map(lambda each: one(*each), asked))


def _ask(process: Process, node_request: NodeRequest) -> Group:
    call = Call(op=node_request.op, argument=node_request.argument, deadline=node_request.deadline)
    if node_request.op == GRACE and not process.waiting_threads():  # It has no group of torch's.
        return Group("")
    if node_request.op not in ("stacks", "sample"):
        return waking.ask(process, call, node_request.deadline)
    # A plain look from outside is the gentlest. But only a process that answers can be said not to hold the GIL.
    needs_inside = node_request.op == "sample" or node_request.argument == "locals" or process.waiting_threads()
    if node_request.way == "any" and needs_inside:
        with contextlib.suppress(RaydbgError):
            return _wake(process, call)
    try:
        return Group(json.dumps(_read(process, node_request), default=vars))
    except outside.Forbidden as forbidden:
        if node_request.way != "any" or not (process.waiting_threads() or process.has_our_handler()):
            raise
        try:
            return waking.ask(process, call, node_request.deadline)
        except RaydbgError as error:
            raise RaydbgError(f"{error}. And {forbidden}") from None


def _wake(process: Process, call: Call) -> Group:
    """On a crowded node a process is slow to wake. It gets more time, unless it can be seen that it never will."""
    try:
        return waking.ask(process, call, min(call.deadline, _WAKING_SECONDS))
    except waking.Silent:
        if kernel.wait_of(process.pid, process.pid)[0] == "stopped":
            raise
        if any(each.holds_gil for each in outside.stacks(process.pid)):
            raise
    return waking.ask(process, call, call.deadline)


def _read(process: Process, node_request: NodeRequest) -> object:
    native = node_request.way == "native"
    if node_request.op == "sample":
        return outside.sample(process.pid, float(node_request.argument), native=native)
    with _READS:
        return outside.stacks(process.pid, with_locals=node_request.argument == "locals", native=native)
