"""The sizes of this process's relatives: its own children, and the rest of its Slurm step."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from ...core.inspection import kernel, memory_meter
from ...core.inspection.cgroups import read

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_RESIDENT, _SHARED = 1, 2  # Among the fields of statm.
_HOW_SLURM_COUNTS = re.compile(r"^\s*jobacctgatherparams\s*=([^#\n]*)", re.MULTILINE)


def resident_bytes(pid: int) -> int:
    return _size(pid, _RESIDENT)


def _size(pid: int, field: int) -> int:
    return sum(map(int, read(Path(f"/proc/{pid}/statm")).split()[field : field + 1])) * _PAGE_BYTES


def slurm_kills_by_polling() -> bool:
    """Whether Slurm adds up the sizes of a step's processes, and ends it once that is more than was asked for."""
    return "overmemorykill" in _how_slurm_counts()


def not_counted_by_slurm(step: list[int]) -> int:
    """The bytes of these processes' RSS that Slurm leaves out. Those are slow to read."""
    words = _how_slurm_counts()
    if "usepss" in words:
        return sum(pages.get("Rss", 0) - pages.get("Pss", 0) for pages in map(memory_meter.pages_of, step))
    return sum(_size(pid, _SHARED) for pid in step) if "noshared" in words else 0


def _how_slurm_counts() -> str:
    settings = read(Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")))
    return ",".join(_HOW_SLURM_COUNTS.findall(settings.lower()))


def descendants() -> list[int]:
    return _beneath(os.getpid(), _parents())


def of_slurm_step() -> list[int]:
    """This process, and all others that its slurmstepd has started."""
    parents, top = _parents(), os.getpid()
    while top in parents and not _is_slurmstepd(top):
        top = parents[top]
    found = _beneath(top, parents) if _is_slurmstepd(top) else [os.getpid(), *_beneath(os.getpid(), parents)]
    found = list(filter(resident_bytes, found))
    return [pid for pid in found if pid == os.getpid() or not _has_the_memory_of(parents[pid], pid)]


def _has_the_memory_of(parent: int, pid: int) -> bool:
    """As a child has for a moment, between a vfork and its exec."""
    return kernel.read(pid, pid, "statm") == kernel.read(parent, parent, "statm")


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
