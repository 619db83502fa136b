"""Lists and clears all that is armed. Brokers know the items that they store, and only the processes know the rest."""

from __future__ import annotations

from ....common.errors import RaydbgError, Unreachable
from ....common.formats import unwrap
from ....protocol import armed as armed_protocol
from ....protocol import jobs
from ....protocol.armed import ArmedItem, ArmedList, ClearItems, ListItems
from ....protocol.messages import Call, Group, Request
from ..brokers.broker_set import BrokerSet
from . import status
from .status import Armed

_WITH_NO_BROKER = "A breakpoint lasts until it expires, even with no broker. Start one to list or clear it."


def all_armed(brokers: BrokerSet, deadline: float) -> list[Armed]:
    return _gather(brokers, ListItems(), armed_protocol.REPORT.call([], deadline=deadline, by_process=True))


def clear(brokers: BrokerSet, which: str, deadline: float) -> list[Armed]:
    """`which` is an id, a location as it was given, nan, or all."""
    word = unwrap(which)
    is_all = word.lower() == "all"
    known = [Armed.of(item) for item in _stored_items(brokers, ListItems())]
    if not is_all and not any(armed.id == word.lower() for armed in known):
        known = all_armed(brokers, deadline)
    ids = [
        armed.id
        for armed in known
        if is_all
        or word.lower() == armed.id
        or word == armed.location
        or (word.lower() == armed_protocol.NAN and armed.kind == armed_protocol.NAN)
    ]
    if any(armed.kind == armed_protocol.RELOAD and armed.id in ids for armed in known):
        raise RaydbgError("that is a reload; take it back with: raydbg reload --undo")
    if not (ids or is_all):
        raise RaydbgError(f"nothing that is armed has the id {word!r}; list what is with: raydbg breakpoints")
    # A process answers this call only once it has taken in the broker's new list.
    call = armed_protocol.DISARM.call([] if is_all else ids, deadline=deadline, by_process=True)
    return _gather(brokers, ClearItems(ids=ids), call)


def _stored_items(brokers: BrokerSet, request: Request) -> list[ArmedItem]:
    try:
        handles = brokers.brokers()
    except Unreachable as error:
        raise Unreachable(f"{error}\n{_WITH_NO_BROKER}", error.hop, error.code) from None
    answers = [answer for answer in brokers.ask(request, handles) if isinstance(answer, ArmedList)]
    return list({item.id: item for answer in answers for item in answer.items}.values())


def _gather(brokers: BrokerSet, request: Request, call: Call) -> list[Armed]:
    stored = _stored_items(brokers, request)
    groups = brokers.fan_out(call)
    by_id = status.statuses_by_id(groups)
    found = []
    for item in sorted(stored, key=lambda item: -item.age):
        found.append(Armed.of(item))
        job_groups = [group for group in groups if any(share.key in item.jobs for share in group.jobs)]
        found[-1].statuses = by_id.pop(item.id, []) + status.failures(job_groups)
    for key, statuses in by_id.items():
        report = statuses[0].report
        assert report is not None
        job = _job_of([state.group for state in statuses])
        found.append(Armed(key, report.kind, report.location, job, statuses=statuses))
    return found


def _job_of(groups: list[Group]) -> str:
    names = {[*share.known_as, share.key][0] for group in groups for share in group.jobs}
    return ", ".join(sorted(names, key=jobs.in_order))
