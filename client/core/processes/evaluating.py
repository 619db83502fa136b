"""`eval --running`, in processes that are paused or not."""

from __future__ import annotations

import ast

from ....common.errors import BadInput
from ....protocol import fold, jobs, operations
from ....protocol.messages import Group
from ..brokers.broker_set import BrokerSet
from . import choosing, job_list
from .process_list import ProcessList


def check_expression(text: str) -> None:
    """The job's Python may be newer than this one, so only what is surely a statement is refused here."""
    try:
        body = ast.parse(text.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    if len(body) != 1 or not isinstance(body[0], ast.Expr):
        raise BadInput("--running takes one expression; to set a variable, stop the process first with: raydbg pause")


def evaluate(brokers: BrokerSet, process_list: ProcessList, expression: operations.Expression) -> list[Group]:
    """Evaluate in each chosen process. One that is paused answers from there, unless a frame or a thread is named."""
    stopped, running = choosing.stopped_and_running(brokers, process_list, "ask")
    if expression.frame or expression.thread:
        stopped, running = [], [*running, *job_list.one_for_each_process(stopped)]
    groups = process_list.ask(operations.EVAL_RUNNING, expression, running)
    if stopped:
        ids = [entry.id for entry in stopped]
        together = jobs.ranks_by_job(entry for entry in stopped if entry.is_free)
        call = operations.EVAL.call(expression, ids=ids, deadline=process_list.deadline, together=together)
        groups += brokers.fan_out(call)
    return fold.fold(groups)
