"""Has resting processes dial a broker, and waits until it lists them."""

from __future__ import annotations

import contextlib
import time

from ....common.errors import RaydbgError
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ..brokers.broker_set import BrokerSet
from ..brokers.view import load_view
from .process_list import ProcessList


def link_resting(
    brokers: BrokerSet, process_list: ProcessList, entries: list[Entry]
) -> tuple[dict[str, Entry], list[Group]]:
    """Link those that have no link. Gives their new entries, by process, and the errors of the rest."""
    ids, errors = process_list.link([entry for entry in entries if not process_list.is_linked(entry)])
    listed, unlisted = await_listed(brokers, ids, process_list.deadline)
    return listed, errors + unlisted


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
