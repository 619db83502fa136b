"""Sets a breakpoint or a logpoint: wakes the job, gives the point to the brokers, and asks each process how it went."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from ....common import limits, locations
from ....common.errors import BadInput, RaydbgError
from ....common.formats import count
from ....protocol import armed as points
from ....protocol.armed import ClearPoints, Point, SetPoint
from ....protocol.ls_entry import ID_LENGTH, Entry, id_from
from ....protocol.messages import Call, Group
from ....protocol.mux import Stream
from ....protocol.node_agent import LAUNCHER, ROLE
from ....protocol.selectors import Selector
from ..brokers.broker_set import BrokerSet
from ..processes import job_list, running
from ..processes.process_list import Census
from . import descriptions, requests
from . import status as armed
from .status import Armed

_MAY_FIRE = (points.SET, points.WAITING, points.DONE, points.MUTED)


class Placed(NamedTuple):
    armed: Armed
    streams: list[Stream]  # A logpoint's lines come on these. It ends when they close.


def new_point(
    location: str, on: str | None, condition: str | None, hits: int, *, message: str | None = None, seconds: float = 0
) -> Point:
    """Raises BadInput for whatever can be seen to be wrong from here."""
    point = Point(id_from(os.urandom(ID_LENGTH)), str(locations.parse(location)), [], Selector(on).text, hits=hits)
    point.condition = "" if condition is None else locations.condition_source(condition)
    if not 0 <= hits < 10**9:
        raise BadInput(f"{hits} is not a number of hits; give 1 or more, or 0 for no limit")
    if message is None:
        point.seconds_left = min(seconds, 2.0 * limits.POINT_SECONDS)
    else:
        locations.message_source(message)
        point.message = message
    point.check()
    return point


def new_nan_check(on: str | None, seconds: float, *, fast: bool) -> Point:
    point = points.nan_check(id_from(os.urandom(ID_LENGTH)), points.FAST if fast else points.FULL)
    point.on, point.seconds_left = Selector(on).text, min(seconds, 2.0 * limits.POINT_SECONDS)
    point.check()
    return point


def place(brokers: BrokerSet, census: Census, point: Point) -> Placed:
    """It fills in the point's jobs. If it has some already, no other job is touched."""
    chosen = _chosen(brokers, census, point)
    ids, errors = census.link([each for each in chosen if not census.is_linked(each)])
    listed, unlisted = running.await_listed(brokers, ids, census.deadline)
    listed.update({each.process: each for each in chosen if census.is_linked(each)})
    result = Armed.of(point)
    result.statuses = armed.failures(errors + unlisted)
    if not listed:
        raise RaydbgError(f"no process can take the {point.noun}:\n{descriptions.statuses(result).rstrip()}")
    point.jobs = point.jobs or sorted({each.job for each in listed.values()})
    point.job_name = result.job = point.job_name or ", ".join(job_list.by_job(chosen))[:200]
    point.lines_per_second, point.who = limits.JOB_LOG_LINES_PER_SECOND / len(listed), brokers.who
    if point.kind != points.LOGPOINT:
        running.prepare_ranks(census, point.jobs, brokers.on_gap)
    streams = []
    try:
        streams = [stream for stream, _ in requests.ask(brokers, SetPoint(point=point), brokers.topmost())]
        groups = _ask_processes(brokers, census, point, chosen, list(listed))
        result.statuses[:0] = [
            *armed.statuses_by_id(groups).get(point.id, ()),
            *armed.failures(groups),
            *armed.unheard(groups),
        ]
        if not any(_may_fire(each.report) for each in result.statuses if each.report):
            raise RaydbgError(f"no {point.noun} is set at {point.location}:\n{descriptions.statuses(result).rstrip()}")
    except BaseException:
        with contextlib.suppress(RaydbgError):
            requests.ask(brokers, ClearPoints(ids=[point.id]), brokers.brokers())
        raise
    return Placed(result, streams)


def _chosen(brokers: BrokerSet, census: Census, point: Point) -> list[Entry]:
    chosen = [each for each in census.chosen() if each.job in point.jobs or not point.jobs]
    if (error := job_list.only_one(census.selector, chosen, f"set the {point.noun} in, with --on")) is not None:
        raise error
    launchers = [each for each in chosen if each.labels.get(ROLE) == LAUNCHER]
    if not launchers or len(launchers) == len(chosen) or census.selector.only("pid"):
        return chosen
    brokers.on_gap(f"{count(len(launchers), 'launcher')}, such as {launchers[0].name} (pid={launchers[0].pid})")
    return [each for each in chosen if each.labels.get(ROLE) != LAUNCHER]


def _ask_processes(
    brokers: BrokerSet, census: Census, point: Point, chosen: list[Entry], ids: list[str]
) -> list[Group]:
    def ask(op: str, processes: list[str]) -> list[Group]:
        call = Call(op=op, argument=point.id, ids=processes, deadline=census.deadline, by_process=True)
        return brokers.fan_out(call) if processes else []

    groups = ask(points.ARM, ids)
    # One whose last point has just been cleared may have hung up since it was listed.
    if gone := set(ids).difference(*(group.ids for group in groups)):
        again, errors = census.link([each for each in chosen if each.process in gone and census.is_scouted(each)])
        groups += errors + ask(points.ARM, list(running.await_listed(brokers, again, census.deadline)[0]))
    # By now the sign is up, which a process looks for as it starts.
    late = sorted(set(census.wake_latecomers(point.jobs, chosen)).difference(ids))
    answers = ask(points.REPORT, list(running.await_listed(brokers, late, census.deadline)[0]))
    return groups + [each for each in answers if each.value != "[]"]


def _may_fire(report: points.Report) -> bool:
    """What torch.compile has taken may still be run as it is written."""
    return report.state in _MAY_FIRE or (report.state == points.COMPILED and bool(report.line))
