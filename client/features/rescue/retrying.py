"""`raydbg retry`."""

from __future__ import annotations

import dataclasses
from typing import Callable

from ....common.errors import RaydbgError
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ....protocol.operations import RETRY, RetryOptions
from ....protocol.selectors import Selector
from ...core.brokers.broker_set import BrokerSet
from ...core.processes import job_list
from . import asking


def retry(
    brokers: BrokerSet,
    selector: Selector,
    pauses: list[Entry],
    options: RetryOptions,
    announce: Callable[[list[Group]], None],
) -> list[Group]:
    """Retry in all the failed pauses among these, or in none. `announce` first gets what will run again in each."""
    job_list.check_one_job(selector, pauses, "retry")
    ids = [entry.id for entry in pauses if entry.exception] or [entry.id for entry in pauses]
    options = dataclasses.replace(options, is_alone=any((entry.world or 1) > len(ids) for entry in pauses))
    planned = brokers.fan_out(RETRY.call(dataclasses.replace(options, only_describe=True), ids=ids))
    if not asking.results(RETRY, planned, "nothing was retried"):
        raise RaydbgError("the pause has ended meanwhile; see what there is with: raydbg ls")
    announce(planned)
    return planned if options.only_describe else brokers.fan_out(RETRY.call(options, ids=ids))
