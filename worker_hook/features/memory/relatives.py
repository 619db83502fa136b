"""The sizes of this process's relatives: its own children, and the rest of its Slurm step."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from ...core.inspection import kernel
from ...core.inspection.cgroups import read

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_KILLS_BY_POLLING = re.compile(r"^\s*JobAcctGatherParams\s*=[^#\n]*\bOverMemoryKill", re.IGNORECASE | re.MULTILINE)


def resident_bytes(pid: int) -> int:
    return sum(map(int, kernel.read(pid, pid, "statm").split()[1:2])) * _PAGE_BYTES


def slurm_kills_by_polling() -> bool:
    """Whether Slurm adds up the RSS of a step's processes, and ends it once that is more than was asked for."""
    return bool(_KILLS_BY_POLLING.search(read(Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")))))


def descendants() -> list[int]:
    return _beneath(os.getpid(), _parents())


def of_slurm_step() -> list[int]:
    """This process, and all others that its slurmstepd has started."""
    parents, top = _parents(), os.getpid()
    while top in parents and not _is_slurmstepd(top):
        top = parents[top]
    return _beneath(top, parents) if _is_slurmstepd(top) else [os.getpid(), *_beneath(os.getpid(), parents)]


def _is_slurmstepd(pid: int) -> bool:
    return kernel.read(pid, pid, "comm").strip() == "slurmstepd"


def _parents() -> dict[int, int]:
    """Each of this user's processes, with its parent."""
    parents = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid() and (fields := kernel.stat(pid, pid)):
                parents[pid] = int(fields[1])
    return parents


def _beneath(top: int, parents: dict[int, int]) -> list[int]:
    found: list[int] = []
    generation = {top}
    while generation := {pid for pid, parent in parents.items() if parent in generation and pid not in found}:
        found += generation
    return found
