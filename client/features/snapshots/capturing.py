"""Reads a live process as a snapshot would. So none of the job's code runs, and its credentials are left out."""

from __future__ import annotations

import base64
import contextlib
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator

from ....common.errors import RaydbgError
from ....protocol import node_agent
from ....protocol.features import snapshots
from ....protocol.ls_entry import Entry
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from .contents import Contents


def most_telling(process_list: ProcessList) -> Entry:
    """Of the chosen processes: one that has failed, or else one that is paused, or else the lowest rank."""
    chosen = process_list.chosen()
    job_list.check_one_job(process_list.selector, chosen, "look at")
    return min(chosen, key=_order)


def _order(entry: Entry) -> tuple[object, ...]:
    is_helper = node_agent.ROLE in entry.labels
    return not entry.exception, not entry.stopped, is_helper, entry.rank is None, entry.rank or 0, entry.pid


@contextlib.contextmanager
def captured(process_list: ProcessList, entry: Entry, named: Iterable[str] = ()) -> Iterator[Contents]:
    (group,) = process_list.ask(snapshots.CAPTURE, list(named), [entry])
    if group.value is None:
        raise RaydbgError(f"cannot read the variables of {entry.name} (pid {entry.pid}): {group.error}", group.code)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, f"live{snapshots.SUFFIX}")
        with open(path, "wb") as out:
            out.write(zlib.decompressobj().decompress(base64.b64decode(group.value), snapshots.FILE_BYTES))
        with contextlib.closing(Contents(path)) as contents:
            contents.live = entry
            yield contents
