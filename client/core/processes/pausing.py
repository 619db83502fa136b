"""`raydbg pause`, and preparing a job's ranks for a pause of one of them."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from functools import partial
from typing import Callable

from ....common.errors import ErrorCode
from ....common.formats import count
from ....protocol import fold, operations
from ....protocol.messages import Group
from ..brokers.broker_set import BrokerSet
from ..brokers.view import load_view
from . import choosing, job_list, linking, same_step
from .process_list import ProcessList
from .same_step import SameStep


def pause(brokers: BrokerSet, process_list: ProcessList) -> list[Group]:
    entries = choosing.meant(brokers, process_list, "pause")
    listed, groups = linking.link_resting(brokers, process_list, entries)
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
    ranks = job_list.ranks_among([entry for entry in process_list.entries if entry.job in jobs])
    if len(ranks) > 1:
        for group in process_list.ask(operations.GRACE, 2 * process_list.deadline, ranks):
            if group.error is not None:
                on_gap(f"the longer time-outs of {count(group.count, 'rank')}, so a pause may be short: {group.error}")
