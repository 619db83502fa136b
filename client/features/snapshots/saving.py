"""`raydbg snapshot`: asks paused or running processes to save themselves."""

from __future__ import annotations

from ....common import limits
from ....protocol.features import snapshots
from ....protocol.messages import Group
from ...core.brokers.broker_set import BrokerSet
from ...core.processes import choosing
from ...core.processes.process_list import ProcessList

_DATA_BYTES_IN_ALL = 512 * limits.MIB


def save(brokers: BrokerSet, process_list: ProcessList) -> list[Group]:
    """Save each paused thread, and each process that has none. The more there are, the less data each keeps."""
    pauses, processes = choosing.stopped_and_running(brokers, process_list, "save")
    chosen = pauses + processes
    return process_list.ask(snapshots.SAVE, min(snapshots.DATA_BYTES, _DATA_BYTES_IN_ALL // len(chosen)), chosen)
