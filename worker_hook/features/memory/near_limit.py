"""Announces that memory is near its limit, if this process is among the few that have most to do with it."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ....common.formats import count, format_size
from ....common.memory import causes, tables
from ....common.memory.report import HOST, Holder, Limit
from ...core import claims, events
from ...core.inspection import runs, stacks
from ...integrations import describe
from ...runtime import guard, identity, threads
from ...runtime.fork import PerProcess
from . import nearness, relatives
from .nearness import Claimant

if TYPE_CHECKING:
    from ....common.memory.report import Report

_SLOTS = ("memory0", "memory1", "memory2", "memory3")
_SETTLING_SECONDS = 0.05
_NOTABLE_SHARE = 0.1  # Of the process's size, or of its growth.
_earlier: PerProcess[list[tuple[float, Report]]] = PerProcess(list)  # The last report, and when it was made.


def announce(limit: Limit, weight: float, *, is_urgent: bool) -> None:
    used = limit.used or 0
    if not stacks.has_own_work():
        return
    try:
        slot = _take_slot(weight)
    except OSError as error:
        guard.warn(f"memory is near its limit, but nothing can be saved in RAYDBG_HOME ({error.strerror})")
        return
    if slot is not None and not threads.is_exiting():
        of_limit = f"{format_size(limit.bytes)} ({tables.name_of(limit)})"
        sentence = f"Memory on {os.uname().nodename} is at {format_size(used)} of {of_limit}."
        events.limit_nears(events.NearLimit("memory", slot, sentence, limit.bytes - used, is_urgent, explain=_explain))


def _take_slot(weight: float) -> str | None:
    slots = claims.in_job(*runs.key_of(describe.process("")))
    ours = Claimant(identity.own_id(), weight, time.time())
    claimants = [_parsed(slots.read(name)) for name in _SLOTS]
    while (number := nearness.slot_for(ours, claimants)) is not None:
        name, text = _SLOTS[number], " ".join(map(str, ours))
        if claimants[number] is not None:
            slots.replace(name, text)
            time.sleep(_SETTLING_SECONDS)  # Of several that have just done so, the last has it.
            return name if slots.read(name) == text else None
        if slots.take(name, text):
            return name
        claimants[number] = _parsed(slots.read(name)) or ours._replace(process="")
    return None


def _parsed(claim: str) -> Claimant | None:
    if not claim:
        return None
    process, weight, since = claim.split()
    return Claimant(process, float(weight), float(since))


def _explain() -> tuple[str, str]:
    from . import survey

    with threads.exit_waits():
        report = survey.at_once(())
    for then, earlier in _earlier.value:
        _add_growth(report, earlier, time.monotonic() - then)
    _earlier.value[:] = [(time.monotonic(), report)]
    sizes = list(map(relatives.resident_bytes, relatives.descendants()))
    of_children = []
    if sum(sizes) > report.pss:
        of_children = [f"It has started {count(len(sizes), 'process')}, with {format_size(sum(sizes))} (RSS) in all."]
    return " ".join([_on_holder(report), *of_children]), "\n".join([*tables.in_full(report), *of_children])


def _add_growth(report: Report, earlier: Report, seconds: float) -> None:
    """Mark what has grown since the last snapshot. Two estimates differ a little by chance."""
    before = {(holder.path, holder.place): holder.bytes for holder in earlier.holders or ()}
    for holder in _variables(report):
        rise = holder.bytes - before.get((holder.path, HOST), holder.bytes)
        if rise > _NOTABLE_SHARE * (report.pss - earlier.pss) > 0:
            holder.growth_per_second = rise / seconds


def _on_holder(report: Report) -> str:
    notable = [row for row in _variables(report) if row.growth_per_second or row.bytes >= _NOTABLE_SHARE * report.pss]
    if not notable:
        return f"No variable holds much of this process's {format_size(report.pss)}."
    holder = max(notable, key=lambda row: (row.growth_per_second, row.bytes))
    return f"{causes.statement(holder)}. {causes.mistake_in(holder)}".strip()


def _variables(report: Report) -> list[Holder]:
    return [holder for holder in report.holders or () if holder.place == HOST and causes.is_variable(holder)]
