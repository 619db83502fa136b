"""What Linux says of the processes around a sampled one: its descendants, and who has a pipe, a lock or a port."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import stat
import sys
import time
from collections.abc import Iterable, Iterator

from ....protocol.features.stuck.samples import Death, Program
from ...core.inspection import kernel

_MOST_PROGRAMS = 128
_MOST_PEERS = 8
_BUSY_SHARE = 0.05
BYTES_PER_SECOND = 32 * 1024  # More than a heartbeat, a log or a loop that polls would move.
_LISTENING = "0A"
_PATIENCE_SECONDS = 0.25
_RAYS_PROGRAMS = re.compile(r"^ray::|/ray/(core/src|_private|dashboard|autoscaler)/")
_IS_IN_A_JOB = "__raydbg__" in sys._getframe().f_builtins  # Only the hook's own importer sets that.


class Family:
    """Made as a sample begins, so that it can say at the end what each descendant has done meanwhile."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._began = time.monotonic()
        self._work_before = {other: _work_of(other) for other in _descendants(pid, _parents())}

    def describe(self, peers: Iterable[int]) -> tuple[list[Program], list[Death]]:
        """The descendants and these peers, and the children that have failed and that nobody has collected."""
        parents = _parents()
        programs, deaths = [], []
        for pid in list(dict.fromkeys([*peers, *_descendants(self._pid, parents)]))[:_MOST_PROGRAMS]:
            fields = kernel.stat(pid, pid)
            if fields[:1] == ["Z"]:
                status = os.waitstatus_to_exitcode(int(fields[49])) if len(fields) > 49 else 0
                if status and parents.get(pid) == self._pid:
                    how = f"{describe_exit(status)}, and nobody has collected it"
                    deaths.append(Death(f"child {name_of(pid)} (pid {pid})", how))
            elif fields and pid != self._pid:
                parent = parents.get(pid, 1)
                program = Program(pid, name_of(pid), 0 if parent == self._pid else parent, self._has_worked(pid))
                if not program.is_working:
                    program.waits_on, program.wait = kernel.wait_of(pid, pid)
                    program.peers = [] if program.name.startswith("python") else peers_of(pid, pid)
                programs.append(program)
        return programs, deaths

    def _has_worked(self, pid: int) -> bool:
        seconds = time.monotonic() - self._began
        if pid not in self._work_before:  # A peer, or a child that has only just started.
            return kernel.stat(pid, pid)[:1] == ["R"] and self._pid != _parents_pid(pid)
        (cpu_before, bytes_before), (cpu, moved) = self._work_before[pid], _work_of(pid)
        return cpu - cpu_before > _BUSY_SHARE * seconds or moved - bytes_before > BYTES_PER_SECOND * seconds


def describe_exit(status: int) -> str:
    if status > 0:
        return f"has exited with status {status}"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"


def is_alive(pid: int) -> bool:
    return kernel.stat(pid, pid)[:1] not in (["Z"], [])


def name_of(pid: int) -> str:
    return kernel.read(pid, pid, "comm").strip()


def peers_of(pid: int, thread: int) -> list[int]:
    """Who has the other end of the pipe at which this thread waits, or holds the lock that it wants on a file."""
    with contextlib.suppress(OSError):
        verb, descriptor = kernel.descriptor_of(pid, thread) or ("", 0)
        file = f"/proc/{pid}/fd/{descriptor}"
        if verb == "waits for a lock on":
            return lockers_of(file)
        if verb in ("reads", "writes to") and stat.S_ISFIFO(os.stat(file).st_mode):
            return ends_of(file, are_writers=verb == "reads")
    return []


def ends_of(pipe: str, *, are_writers: bool) -> list[int]:
    """The writers or the readers of the pipe to which this link in /proc leads. Raises OSError."""
    way = stat.S_IWUSR if are_writers else stat.S_IRUSR  # A link's permissions say how its descriptor was opened.
    pids = [pid for pid, link in _descriptors_for(os.readlink(pipe)) if os.lstat(link).st_mode & way]
    return list(dict.fromkeys(pids))[:_MOST_PEERS]


def lockers_of(file: str) -> list[int]:
    """Who holds a lock on the file, on this host. Raises OSError."""
    status = os.stat(file)
    wanted = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
    with open("/proc/locks", encoding="ascii") as locks:
        rows = [row.split() for row in locks if "->" not in row]  # An arrow marks one that waits.
    return [int(row[4]) for row in rows if row[5] == wanted and int(row[4]) > 0][:_MOST_PEERS]


def openers_of(file: str) -> list[int]:
    return list(dict.fromkeys(pid for pid, _ in _descriptors_for(os.path.realpath(file))))[:_MOST_PEERS]


def listeners_on(port: int) -> list[int] | None:
    """The user's processes that listen on this port of this host. None if nothing does, whoever's it is."""
    own = os.getpid()
    rows = [row.split() for table in ("tcp", "tcp6") for row in kernel.read(own, own, f"net/{table}").splitlines()]
    inodes = [row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING]
    return [pid for pid, _ in _descriptors_for(f"socket:[{inodes[0]}]")][:_MOST_PEERS] if inodes else None


def _descriptors_for(target: str) -> Iterator[tuple[int, str]]:
    """The pid and the link of each descriptor that leads to this target. Other users' cannot be read."""
    for pid in _pids():
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{name}") == target:
                        yield pid, f"/proc/{pid}/fd/{name}"


def _pids() -> Iterator[int]:
    """Raises OSError, also once the job's threads have computed for long meanwhile.

    Each read gives up the GIL, and a thread that computes keeps it for 5 ms. A node may have thousands of processes.
    """
    began = _seconds_of_the_job()
    for name in filter(str.isdecimal, os.listdir("/proc")):
        if _seconds_of_the_job() - began > _PATIENCE_SECONDS:
            raise TimeoutError
        yield int(name)


def _seconds_of_the_job() -> float:
    """The time on a core of this process's other threads. In a node agent, none is the job's."""
    return time.process_time() - time.thread_time() if _IS_IN_A_JOB else 0.0


def _parents_pid(pid: int) -> int:
    return int([*kernel.stat(pid, pid), "0", "0"][1])


def _parents() -> dict[int, int]:
    try:
        return {pid: _parents_pid(pid) for pid in _pids()}
    except OSError:
        return {}


def _descendants(pid: int, parents: dict[int, int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for child, parent in parents.items():
        children.setdefault(parent, []).append(child)
    found = [pid]
    for ancestor in found:
        if len(found) <= _MOST_PROGRAMS:
            found += [child for child in children.pop(ancestor, [])[:_MOST_PROGRAMS] if not _is_rays_own(child)]
    return found[1 : _MOST_PROGRAMS + 1]


def _is_rays_own(pid: int) -> bool:
    """What `ray.init` starts never rests, and none of it is the job's progress. Its workers speak for themselves."""
    return any(map(_RAYS_PROGRAMS.search, kernel.read(pid, pid, "cmdline").split("\0")[:3]))


def _work_of(pid: int) -> tuple[float, int]:
    """The seconds on a core and the bytes moved of a process, with those of the children that it has collected."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status, open(f"/proc/{pid}/io", "rb") as counts:
            ticks = sum(map(int, status.read().rpartition(b") ")[2].split()[11:15]))
            return ticks / os.sysconf("SC_CLK_TCK"), sum(map(int, counts.read().split()[1:4:2]))
    except OSError:
        return 0.0, 0
