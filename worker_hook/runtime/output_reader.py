"""Finds out whether the job itself reads this process's stderr, as a grader or a build tool reads its child's."""

from __future__ import annotations

import os
import stat

from .. import TERMINAL_OWNER

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")  # One of these reads a pipe only for `$(...)`.
# These only pass their children's output on.
_LAUNCHERS = (b"torchrun", b"torch.distributed.run", b"torch.distributed.launch", b"raydbg", b"deepspeed")
_MOST_ANCESTORS = 8
_known: dict[tuple[int, int, int], bool] = {}  # By this process's id, and its stderr's device and inode.


def is_the_job() -> bool:
    """Whether the job reads our stderr. Only Linux tells; elsewhere stderr is taken to be a log."""
    try:
        ours = os.fstat(2)
    except OSError:
        return False
    if (key := (os.getpid(), ours.st_dev, ours.st_ino)) not in _known:
        _known[key] = not stat.S_ISCHR(ours.st_mode) and _has_reading_ancestor(ours)
    return _known[key]


def _has_reading_ancestor(ours: os.stat_result) -> bool:
    pid = os.getppid()
    try:
        for _ in range(_MOST_ANCESTORS):
            if _is_of_the_job(pid) and not _is_same(pid, "2", ours) and _reads(pid, ours):
                return True
            pid = int(_read(pid, "stat").rpartition(b") ")[2].split()[1])
    except (OSError, ValueError, IndexError):  # The process is another user's, or has ended.
        pass
    return False


def _is_of_the_job(pid: int) -> bool:
    program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    if program in _SHELLS:
        return True
    words = [word.rpartition(b"/")[2] for word in _read(pid, "cmdline").split(b"\0")[:4]]
    is_first = os.environ.get(TERMINAL_OWNER, "").endswith(f":{pid}")
    has_hook = is_first or b"\0PYTHONBREAKPOINT=raydbg." in b"\0" + _read(pid, "environ")
    return program.startswith("python") and has_hook and not any(word in _LAUNCHERS for word in words)


def _reads(pid: int, ours: os.stat_result) -> bool:
    for number in os.listdir(f"/proc/{pid}/fd"):
        if _is_same(pid, number, ours):
            flags = int(_read(pid, f"fdinfo/{number}").partition(b"flags:")[2].split()[0], 8)
            if flags & os.O_ACCMODE != os.O_WRONLY:
                return True
    return False


def _is_same(pid: int, number: str, ours: os.stat_result) -> bool:
    """Whether that descriptor is our stderr. Names are compared first, since a `stat` could hang on a file system."""
    try:
        name = f"/proc/{pid}/fd/{number}"
        return os.readlink(name) == os.readlink("/proc/self/fd/2") and os.path.samestat(os.stat(name), ours)
    except OSError:
        return False


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
