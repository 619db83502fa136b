"""Sets a breakpoint or a logpoint: wakes the job, gives the item to the brokers, and asks each process how it went."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, NamedTuple

from ....common import limits, locations
from ....common.errors import BadInput, RaydbgError
from ....common.formats import count
from ....protocol import armed as armed_protocol
from ....protocol.armed import ArmedItem, ClearItems, SetItem
from ....protocol.ls_entry import ID_LENGTH, Entry, id_from
from ....protocol.messages import Group
from ....protocol.mux import Stream
from ....protocol.node_agent import LAUNCHER, ROLE
from ....protocol.operations import Op
from ....protocol.selectors import Selector
from ..brokers.broker_set import BrokerSet
from ..processes import job_list, linking, pausing, same_step
from ..processes.process_list import ProcessList
from ..processes.same_step import SameStep
from . import descriptions, status
from .status import Armed

_MAY_FIRE = (armed_protocol.SET, armed_protocol.WAITING, armed_protocol.DONE, armed_protocol.MUTED)


class Placed(NamedTuple):
    armed: Armed
    streams: list[Stream]  # A logpoint's lines come on these. The logpoint ends when they close.


def new_id() -> str:
    return id_from(os.urandom(ID_LENGTH))


def new_item(
    location: str, on: str | None, condition: str | None, hits: int, *, message: str | None = None, seconds: float = 0
) -> ArmedItem:
    """Make a breakpoint, or with `message` a logpoint. Raises BadInput for what can be checked without the job."""
    item = ArmedItem(new_id(), str(locations.parse(location)), [], Selector(on).text, hits=hits)
    item.condition = "" if condition is None else locations.condition_source(condition)
    if not 0 <= hits < 10**9:
        raise BadInput(f"{hits} is not a number of hits; give 1 or more, or 0 for no limit")
    if message is None:
        item.seconds_left = min(seconds, 2.0 * limits.ARMED_SECONDS)
    else:
        locations.message_source(message)
        item.message = message
    item.check()
    return item


def place(brokers: BrokerSet, process_list: ProcessList, item: ArmedItem) -> Placed:
    """Arm the item, and fill in its jobs. If it has some already, no other job is touched."""
    chosen = _chosen(brokers, process_list, item)
    listed, errors = linking.link_resting(brokers, process_list, chosen)
    listed.update({entry.process: entry for entry in chosen if process_list.is_linked(entry)})
    result = Armed.of(item)
    result.statuses = status.failures(errors)
    if not listed:
        raise RaydbgError(f"no process can take the {item.noun}:\n{descriptions.statuses(result).rstrip()}")
    item.jobs = item.jobs or sorted({entry.job for entry in listed.values()})
    item.job_name = result.job = item.job_name or ", ".join(job_list.by_job(chosen))[:200]
    item.lines_per_second = limits.JOB_LOG_LINES_PER_SECOND / len(listed)
    item.who = brokers.who
    if item.kind != armed_protocol.LOGPOINT:
        pausing.prepare_ranks(process_list, item.jobs, brokers.on_gap)
    streams = []
    together = SameStep(process_list, chosen if item.kind == armed_protocol.BREAKPOINT else [])
    try:
        with together.released_on_error():
            together.hold()
            streams = [stream for stream, _ in brokers.open_streams(SetItem(item=item), brokers.topmost())]
            groups = _ask_processes(brokers, process_list, item, chosen, list(listed), together.release)
        result.statuses[:0] = [
            *status.statuses_by_id(groups).get(item.id, ()),
            *status.failures(groups),
            *status.unheard(groups),
        ]
        if not any(_may_fire(state.report) for state in result.statuses if state.report):
            raise RaydbgError(f"no {item.noun} is set at {item.location}:\n{descriptions.statuses(result).rstrip()}")
    except BaseException:
        with contextlib.suppress(RaydbgError):
            brokers.ask(ClearItems(ids=[item.id]))
        raise
    if together.problem:
        brokers.on_note(same_step.warning(together.problem))
    return Placed(result, streams)


def _chosen(brokers: BrokerSet, process_list: ProcessList, item: ArmedItem) -> list[Entry]:
    chosen = [entry for entry in process_list.chosen() if entry.job in item.jobs or not item.jobs]
    job_list.check_one_job(process_list.selector, chosen, f"set the {item.noun} in, with --on")
    launchers = [entry for entry in chosen if entry.labels.get(ROLE) == LAUNCHER]
    if not launchers or len(launchers) == len(chosen) or process_list.selector.only("pid"):
        return chosen
    brokers.on_gap(f"{count(len(launchers), 'launcher')}, such as {launchers[0].name} (pid={launchers[0].pid})")
    return [entry for entry in chosen if entry.labels.get(ROLE) != LAUNCHER]


def _ask_processes(
    brokers: BrokerSet,
    process_list: ProcessList,
    item: ArmedItem,
    chosen: list[Entry],
    ids: list[str],
    after_arming: Callable[[], None],
) -> list[Group]:
    def ask(op: Op[list[str], list[armed_protocol.Report]], processes: list[str]) -> list[Group]:
        call = op.call([item.id], ids=processes, deadline=process_list.deadline, by_process=True)
        return brokers.fan_out(call) if processes else []

    groups = ask(armed_protocol.ARM, ids)
    # A process whose last item has just been cleared may have hung up since it was listed.
    if gone := set(ids).difference(*(group.ids for group in groups)):
        again, errors = process_list.link(
            [entry for entry in chosen if entry.process in gone and process_list.has_node_agent(entry)]
        )
        groups += errors + ask(armed_protocol.ARM, list(linking.await_listed(brokers, again, process_list.deadline)[0]))
    after_arming()
    # By now the marker file exists, which a process looks for as it starts.
    late = sorted(set(process_list.wake_new_processes(item.jobs, chosen)).difference(ids))
    answers = ask(armed_protocol.REPORT, list(linking.await_listed(brokers, late, process_list.deadline)[0]))
    return groups + [group for group in answers if armed_protocol.REPORT.result_of(group) != []]


def _may_fire(report: armed_protocol.Report) -> bool:
    """Whether the item can be hit. Code that torch.compile has taken may still run uncompiled."""
    return report.state in _MAY_FIRE or (report.state == armed_protocol.COMPILED and bool(report.line))
