"""The limits that a process's memory is under, and how much of each is in use."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Callable, Optional

from ....common.memory import report
from ....common.memory.report import Limit
from ...core.inspection.cgroups import above, counts_in, read
from ...core.inspection.memory_meter import sizes_in

# For each version of cgroups: the files of the limit and of the usage, and how memory.stat starts its totals.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}
_SLURMS_CGROUP = re.compile(r"/(slurm[^/]*|[^/]*slurmstepd\.scope)/")
_RAYS_THRESHOLD = re.compile(r"usage threshold at (\d+) bytes")
_RAYS_DEFAULT_SHARE = 0.95
_LOG_CHARS = 50_000  # The raylet names its threshold as it starts.
Gauge = Callable[[], Optional[Limit]]  # Reads one limit's use anew.


def of_process(pid: int, proc: Path = Path("/proc")) -> list[Limit]:
    return [limit for gauge in gauges_of(pid, proc) if (limit := gauge()) is not None]


def gauges_of(pid: int, proc: Path = Path("/proc")) -> list[Gauge]:
    own = proc / str(pid)
    variables = dict(item.partition("=")[::2] for item in read(own / "environ").split("\0"))
    of_node = partial(_node, proc / "meminfo")
    node_bytes = of_node().bytes
    all_levels = (partial(_limit_in, *cgroup) for cgroup in above(pid, "memory", proc))
    cgroups = {gauge: limit for gauge in all_levels if (limit := gauge()) and limit.bytes < node_bytes}
    # Of equal limits the outermost counts, since more processes share it.
    lowest = min(reversed(cgroups), key=lambda gauge: cgroups[gauge].bytes, default=None)
    of_container: Gauge = next((gauge for gauge, limit in cgroups.items() if limit.name == "/"), of_node)
    request = None if any(limit.kind == report.SLURM for limit in cgroups.values()) else _slurms_request(variables)
    threshold = _rays_threshold(variables, proc, (of_container() or of_node()).bytes)

    def of_ray() -> Limit | None:
        return Limit(report.RAY, threshold, shared.used) if threshold and (shared := of_container()) else None

    return [*filter(None, [lowest]), lambda: request, of_ray, partial(_address_space, own), of_node]


def has_room(pid: int, size: int, processes: int) -> bool:
    """Whether the process can take `size` more bytes, while as many `processes` beside it do the same."""
    return all(
        limit.bytes - limit.used > size * (1 if limit.kind == report.ULIMIT else processes)
        for limit in of_process(pid)
        if limit.used is not None
    )


def _node(meminfo: Path) -> Limit:
    memory = sizes_in(read(meminfo))
    return Limit(report.NODE, memory["MemTotal"], memory["MemTotal"] - memory.get("MemAvailable", memory["MemFree"]))


def _limit_in(folder: Path, name: str, version: str) -> Limit | None:
    limit_file, usage_file, prefix = _CGROUP_FILES[version]
    limit, usage = read(folder / limit_file).strip(), read(folder / usage_file).strip()
    if not (limit.isdecimal() and usage.isdecimal()):
        return None
    counts = counts_in(folder / "memory.stat")
    cache = sum(counts.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
    kind = report.SLURM if _SLURMS_CGROUP.search(name) else report.CGROUP
    return Limit(kind, int(limit), max(0, int(usage) - cache), name)  # The kernel drops its cache before it kills.


def _slurms_request(variables: dict[str, str]) -> Limit | None:
    numbers = {name: int(value) for name, value in variables.items() if name.startswith("SLURM_") and value.isdecimal()}
    megabytes = (
        numbers.get("SLURM_MEM_PER_NODE")
        or numbers.get("SLURM_MEM_PER_CPU", 0) * numbers.get("SLURM_CPUS_ON_NODE", 0)
        or numbers.get("SLURM_MEM_PER_GPU", 0) * numbers.get("SLURM_GPUS_ON_NODE", 0)
    )
    return Limit(report.SLURM_REQUEST, megabytes << 20, None, variables.get("SLURM_JOB_ID", "")) if megabytes else None


def _rays_threshold(variables: dict[str, str], proc: Path, node_bytes: int) -> int | None:
    """Where Ray's monitor starts to kill the node's workers. Only the raylet's log shows every way to set that."""
    raylet = variables.get("RAY_RAYLET_PID", "")
    if not raylet.isdecimal() or variables.get("RAY_memory_monitor_refresh_ms") == "0":
        return None
    options = dict(word.partition("=")[::2] for word in read(proc / raylet / "cmdline").split("\0"))
    log = read(Path(options["--log_dir"], "raylet.out"), _LOG_CHARS) if "--log_dir" in options else ""
    if logged := _RAYS_THRESHOLD.search(log):
        return int(logged[1])
    if "MemoryMonitor disabled" in log:
        return None
    try:
        share = float(variables.get("RAY_memory_usage_threshold", _RAYS_DEFAULT_SHARE))
    except ValueError:
        share = _RAYS_DEFAULT_SHARE
    return int(share * node_bytes)


def _address_space(own: Path) -> Limit | None:
    """`ulimit -v`, at which Python raises MemoryError."""
    found = re.search(r"^Max address space +(\d+)", read(own / "limits"), re.MULTILINE)
    used = sizes_in(read(own / "status")).get("VmSize", 0)
    return Limit(report.ULIMIT, int(found[1]), used, own.name) if found else None
