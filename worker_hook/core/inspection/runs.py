"""Tells one run of a program from the next, where both have the same job key, as when one shell has started them."""

from __future__ import annotations

import contextlib
import math
import os

from . import kernel

_PARENT, _START = 1, 19  # Among the fields of `kernel.stat`.


def first_process() -> tuple[int, float]:
    """The pid and start time, since boot, of the oldest ancestor that is Python with the hook on, as a launcher is."""
    pid = os.getpid()
    first = pid, math.inf
    while fields := kernel.stat(pid, pid):
        if pid == os.getpid() or _has_the_hook(pid):
            first = pid, int(fields[_START]) / os.sysconf("SC_CLK_TCK")
        pid = int(fields[_PARENT])
    return first


def _has_the_hook(pid: int) -> bool:
    with contextlib.suppress(OSError):
        if os.readlink(f"/proc/{pid}/exe") == os.readlink("/proc/self/exe"):
            variables = kernel.read(pid, pid, "environ")
            return "PYTHONBREAKPOINT=raydbg" in variables or "RAYDBG_WATCH=" in variables
    return False
