"""What the kernel says of a process's memory. This needs no hook."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Callable

from ....common.errors import ErrorCode, RaydbgError
from ....common.memory.report import Report, SharedMemory
from ....common.text import clip
from ...core.inspection import kernel, memory_meter
from ...integrations.torch import allocator_adapter
from ...runtime import threads
from . import limits

_READINGS = 60
_LONGEST_SLEEP = 0.05  # A process that exits waits for this thread.
_LEAST_LAST_SHARE = 0.1  # Of the time, for readings after the last call of `meanwhile`.
_MOST_FILES = 20_000
_NEW_SECONDS = 2.0  # Beyond the sample.
_DEVICES_UNREAD = "The GPU's figures were not read: a thread stayed in one call, and may hold the allocator's lock."
_VARYING = re.compile(r"[0-9a-f-]*[0-9][0-9a-f-]*$|\b[0-9a-f-]{8,}|[0-9]+|(?<=^psm_).*")


def watch(pid: int, seconds: float, meanwhile: Callable[[], None] = lambda: None, at: Sequence[float] = ()) -> Report:
    """Watch the process for `seconds`, and call `meanwhile` at these shares of that time. Raises RaydbgError."""
    meter = memory_meter.Meter(pid, seconds, _READINGS)
    began = time.monotonic()
    for share in at:
        _read_until(meter, began + share * seconds)
        meanwhile()
    _read_until(meter, max(began + seconds, time.monotonic() + _LEAST_LAST_SHARE * seconds))
    meter.read(is_last=True)
    pages = memory_meter.pages_of(pid)
    if "Pss" not in pages:
        if kernel.read(pid, pid, "cmdline"):
            raise RaydbgError("it forbids reading its memory's figures")
        raise RaydbgError("it has ended", ErrorCode.ENDED)
    found = Report(pages["Pss"], _files_in(pages), _age_of(pid), meter.growth(), meter.copying())
    found.limits, found.devices, found.shared_memory = limits.of_process(pid), meter.devices(), meter.shared_memory()
    if pid == os.getpid() and allocator_adapter.is_in_use() and not meter.has_read_devices:
        found.notes.append(_DEVICES_UNREAD)
    shared = found.shared_memory
    if shared is not None and (shared.growth.is_steady or shared.used > shared.bytes / 2):
        _add_files(shared, f"/proc/{pid}/root/dev/shm", time.time() - seconds - _NEW_SECONDS)
    return found


def _read_until(meter: memory_meter.Meter, end: float) -> None:
    meter.read()
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _LONGEST_SLEEP))
        if threads.is_exiting():
            raise RaydbgError("it has ended", ErrorCode.ENDED)
        meter.read()


def _files_in(pages: dict[str, int]) -> int:
    """The files' part of the PSS. Before Linux 5.3 that is not given, and clean pages stand for it."""
    if "Pss_File" in pages:
        return pages["Pss_File"]
    shared = pages["Shared_Clean"] + pages["Shared_Dirty"]
    part_of_shared = pages["Pss"] - pages["Private_Clean"] - pages["Private_Dirty"]
    return pages["Private_Clean"] + part_of_shared * pages["Shared_Clean"] // max(shared, 1)


def _age_of(pid: int) -> float:
    started = sum(map(int, kernel.stat(pid, pid)[19:20])) / os.sysconf("SC_CLK_TCK")
    return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - started)


def _add_files(shared: SharedMemory, folder: str, since: float) -> None:
    """Name the largest family of this user's files. A family's names differ only in their numbers."""
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    new = set()
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    for path in itertools.islice(paths, _MOST_FILES):
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if status.st_uid == os.getuid():
                family = "/".join(_VARYING.sub("*", part) for part in os.path.relpath(path, folder).split("/"))
                sizes[family] += 512 * status.st_blocks
                counts[family] += 1
                if status.st_mtime >= since:
                    new.add(family)
    if sizes:
        family = max(new or sizes, key=sizes.__getitem__)
        shared.files, shared.file_count, shared.file_bytes = clip(family, 100), counts[family], sizes[family]
        shared.are_files_new = family in new
