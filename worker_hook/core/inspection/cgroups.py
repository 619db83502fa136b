"""Finds the cgroups that a process is in."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...runtime import kernel_files


class Cgroup(NamedTuple):
    folder: Path
    name: str
    version: str  # cgroup or cgroup2


def above(pid: int, controller: str, proc: Path = Path("/proc")) -> Iterator[Cgroup]:
    """From the process's own cgroup up. A Slurm task, say, has no limit of its own, but lies below its step and job."""
    paths = {}
    for line in read(proc / str(pid) / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    version = "cgroup" if "cgroup" in paths else "cgroup2"
    for line in read(proc / "self/mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split()
        if kind != version or version not in paths or (kind == "cgroup" and controller not in options.split(",")):
            continue
        root, folder = mount.split()[3:5]  # A container has only its own part of the tree.
        if paths[version].is_relative_to(root):
            inside = paths[version].relative_to(root)
            for level in (inside, *inside.parents):
                yield Cgroup(Path(folder, level), str("/" / level), version)
            return


def counts_in(file: Path) -> dict[str, int]:
    """The figures of a file such as memory.stat or cpu.stat."""
    pairs = (line.partition(" ")[::2] for line in read(file).splitlines())
    return {name: int(value) for name, value in pairs if value.isdecimal()}


def read(file: os.PathLike[str], most: int = -1) -> str:
    """Empty if the file cannot be read."""
    if str(file).startswith(("/sys/", "/proc/meminfo", "/proc/self/", f"/proc/{os.getpid()}/")):
        return kernel_files.read(str(file)).decode(errors="replace")
    try:
        with open(file, encoding="utf-8", errors="replace") as opened:
            return opened.read(most)
    except OSError:
        return ""
