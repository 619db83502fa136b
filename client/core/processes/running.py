"""`pause`, `eval --running`, and which processes such a command acts on. They may have no link yet."""

from __future__ import annotations

import ast
import contextlib
import time
from collections.abc import Collection
from functools import partial
from typing import Callable

from ....common.errors import BadInput, ErrorCode, RaydbgError
from ....common.formats import count
from ....protocol import fold, jobs, node_agent, operations
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ..brokers.broker_set import BrokerSet
from ..brokers.view import load_view
from . import job_list, same_step
from .process_list import ProcessList
from .same_step import SameStep


def pause(brokers: BrokerSet, process_list: ProcessList) -> list[Group]:
    entries = _meant(brokers, process_list, "pause")
    ids, groups = process_list.link([entry for entry in entries if not process_list.is_linked(entry)])
    listed, unlisted = await_listed(brokers, ids, process_list.deadline)
    groups += unlisted
    if ids := list(listed) + [entry.id for entry in entries if process_list.is_linked(entry)]:
        prepare_ranks(process_list, {entry.job for entry in entries}, brokers.on_gap)
        ranks = partial(SameStep, process_list, entries)
        groups += pause_linked(brokers, process_list.selector.text, ids, process_list.deadline, ranks)
    return fold.fold(groups)


def pause_linked(
    brokers: BrokerSet, selector: str, ids: list[str], deadline: float, ranks: Callable[[], SameStep] | None = None
) -> list[Group]:
    """Pause them in the user's code. Those that stay in a library's loop pause there."""

    def ask(some: list[str], together: SameStep | None, *, anywhere: bool) -> list[Group]:
        with together.released_on_error() if together else contextlib.nullcontext():
            if together:
                together.hold()
            call = operations.PAUSE.call(anywhere, selector=selector, ids=some, running=True, deadline=deadline)
            return brokers.fan_out(call)

    first = ranks() if ranks else None
    groups = ask(ids, first, anywhere=False)
    if late := {entry_id for group in groups if group.code is ErrorCode.NOT_YET for entry_id in group.ids}:
        second = ranks() if ranks and len(late) == len(ids) else None
        with load_view(brokers, None, running=True) as view:  # Each request to pause has an entry of its own by now.
            requests = [entry.id for entry in view.entries() if entry.listed and {entry.id, entry.process} & late]
        groups = [group for group in groups if group.code is not ErrorCode.NOT_YET]
        groups += ask(requests, second, anywhere=True)
    if first and first.problem:
        brokers.on_note(same_step.warning(first.problem))
    elif first and first.are_held and any(group.error for group in groups):
        brokers.on_note(same_step.warning("they have not all come to a line of yours after the same collective"))
    return groups


def prepare_ranks(process_list: ProcessList, jobs: Collection[str], on_gap: Callable[[str], None]) -> None:
    """Before anything is armed in these jobs: have all their ranks wait longer for each other in torch.distributed."""
    ranks = same_step.ranks_among([entry for entry in process_list.entries if entry.job in jobs])
    if len(ranks) > 1:
        for group in process_list.ask(operations.GRACE, 2 * process_list.deadline, ranks):
            if group.error is not None:
                on_gap(f"the longer time-outs of {count(group.count, 'rank')}, so a pause may be short: {group.error}")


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
    stopped, running = stopped_and_running(brokers, process_list, "ask")
    if expression.frame or expression.thread:
        stopped, running = [], [*running, *{entry.process: entry for entry in stopped}.values()]
    groups = process_list.ask(operations.EVAL_RUNNING, expression, running)
    if stopped:
        ids = [entry.id for entry in stopped]
        together = jobs.ranks_by_job(entry for entry in stopped if entry.is_free)
        call = operations.EVAL.call(expression, ids=ids, deadline=process_list.deadline, together=together)
        groups += brokers.fan_out(call)
    return fold.fold(groups)


def one_of_each_process(brokers: BrokerSet, process_list: ProcessList, verb: str) -> list[Entry]:
    """One entry for each chosen process. Where there are ranks, only they count: not a driver, or a launcher."""
    entries = list({entry.process: entry for entry in _meant(brokers, process_list, verb)}.values())
    ranks = [entry for entry in entries if entry.rank is not None and node_agent.ROLE not in entry.labels]
    if len(ranks) < 2 or len(ranks) == len(entries):
        return entries
    example = next(entry for entry in entries if entry not in ranks)
    brokers.on_gap(f"{count(len(entries) - len(ranks), 'process')} with no rank of its own, such as {example.name}")
    return ranks


def stopped_and_running(brokers: BrokerSet, process_list: ProcessList, verb: str) -> tuple[list[Entry], list[Entry]]:
    """Each pause, and one entry of each process that has none."""
    entries = _meant(brokers, process_list, verb)
    stopped = [entry for entry in entries if entry.stopped]
    with_a_pause = {entry.process for entry in stopped}
    return stopped, list({entry.process: entry for entry in entries if entry.process not in with_a_pause}.values())


def _meant(brokers: BrokerSet, process_list: ProcessList, verb: str) -> list[Entry]:
    """The entries to act on. A linked process has asked to be reached; any other is woken only if surely meant."""
    chosen = process_list.chosen()
    linked = [entry for entry in chosen if process_list.is_linked(entry)]
    resting = [entry for entry in chosen if not process_list.is_linked(entry)]
    if (error := job_list.only_one(process_list.selector, chosen, verb)) is not None:
        if not linked or verb != "pause":
            raise error
        if resting:
            brokers.on_gap(f"{count(len(resting), 'process')} with no link, since several jobs match; add job=")
        resting = []
    helpers = [entry for entry in resting if node_agent.ROLE in entry.labels]
    if helpers and len(helpers) < len(chosen) and not process_list.selector.only("pid"):
        example = f"{helpers[0].name} (pid={helpers[0].pid})"
        brokers.on_gap(f"launchers, and the children of ranks: {count(len(helpers), 'process')}, such as {example}")
        resting = [entry for entry in resting if node_agent.ROLE not in entry.labels]
    return linked + resting


def await_listed(brokers: BrokerSet, ids: list[str], seconds: float) -> tuple[dict[str, Entry], list[Group]]:
    """An entry of each of these processes, and an error for those that have linked to a broker out of reach."""
    missing = set(ids)
    deadline = time.monotonic() + seconds
    listed: dict[str, Entry] = {}
    while missing and time.monotonic() < deadline:
        with contextlib.suppress(RaydbgError), load_view(brokers, None, running=True) as view:
            listed.update({entry.process: entry for entry in view.entries() if entry.process in missing})
            missing -= listed.keys()
        if missing:
            time.sleep(0.1)
    why = "it has linked to a broker that this route does not reach; try: raydbg doctor"
    errors = [Group(None, why, len(missing), sorted(missing))] if missing else []
    return listed, errors
