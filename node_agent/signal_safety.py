"""Decides whether SIGURG may be sent to a process's main thread.

The signal must run no handler of the job's, and end no wait that would not restart. Python's own waits do restart.
"""

from __future__ import annotations

import contextlib
import os
import re
import struct

from ..common.errors import RaydbgError
from ..worker_hook import WAKE_SIGNAL
from ..worker_hook.core.inspection import kernel
from . import outside
from .processes import Process

_NEAREST_BYTES = 384  # Of the stack. The C library's own frames for a wait take less.
_LOOKS = 3
_UNWINDINGS = 5
_AT_REST_SECONDS = 0.002
_HARMLESS = re.compile(r"(?:^|/)(?:(?:lib)?python[^/]*$|lib(?:c|pthread|rt)[.-]|\[vdso)|/lib-dynload/(?!_ctypes)")
_IN_THE_STANDARD_LIBRARY = re.compile(r"/lib(?:64)?/python3\.\d+t?/(?!ctypes/|(?:site|dist)-packages/)")
_FIX = "next time add RAYDBG_WATCH=1"


def why_not(process: Process) -> str | None:
    """Why the process must not be signalled, or None. These checks are cheap enough to run before each signal."""
    pid = process.pid
    if not process.has_our_handler():
        if "raydbg." not in process.variables.get("PYTHONBREAKPOINT", ""):
            return "its hook is off; next time start the job with PYTHONBREAKPOINT=raydbg.set_trace"
        causes = "has a use of its own for SIGURG or for signal.set_wakeup_fd, or no raydbg"
        return f"it is just starting or ending, or {causes}; {_FIX}"
    if int(kernel.status(pid, pid).get("SigBlk", "0"), 16) >> (WAKE_SIGNAL - 1) & 1:
        return f"it blocks SIGURG, which would wake it; {_FIX}"
    if re.search("pause|sigsuspend", kernel.read(pid, pid, "wchan")):
        return f"it waits for any signal, so waking it would end that wait; {_FIX}"
    return None


def why_not_now(process: Process) -> str | None:
    """Why the wait that the process is in forbids a signal, or None."""
    pid = process.pid
    for _ in range(_UNWINDINGS):
        before = _seconds_on_a_core(pid)
        library = _waiting_library(pid)
        # A thread that has left its wait meanwhile may have been found computing in that library.
        if library is None or _seconds_on_a_core(pid) - before < _AT_REST_SECONDS:
            break
    return library and f"it waits in C code ({library}), which a signal could cut short; {_FIX}"


def _seconds_on_a_core(pid: int) -> float:
    """Of the main thread, to the nanosecond. Always 0 where the kernel does not count that."""
    running, _ = kernel.run_and_queue_seconds(pid, pid) or (0.0, 0.0)
    return running


def _waiting_library(pid: int) -> str | None:
    """The C library in which the main thread waits, if any.

    A stack also holds addresses of calls that have long returned, so a library found there is only a suspect.
    """
    files = _code_files(pid)
    if (suspect := _suspect_on_stack(pid, files)) is None:
        return None
    with contextlib.suppress(RaydbgError, IndexError, OSError):
        if _IN_THE_STANDARD_LIBRARY.search(outside.stacks(pid)[0].frames[-1].file):
            return None
        # Unwinding stops the process for a moment. Of the usual waits, only epoll's does not restart after that.
        waits = (kernel.read(pid, int(task), "wchan") for task in os.listdir(f"/proc/{pid}/task"))
        if not any("epoll" in wait or "ep_poll" in wait for wait in waits):
            paths = {os.path.basename(file): file for _, file in files}
            names = outside.innermost_libraries(pid)
            return next((name for name in names if not _HARMLESS.search(paths.get(name, name))), None)
    return suspect


def _code_files(pid: int) -> list[tuple[range, str]]:
    rows = [row.split(maxsplit=5) for row in kernel.read(pid, pid, "maps").splitlines()]
    return [(range(*(int(end, 16) for end in row[0].split("-"))), row[5]) for row in rows if "x" in row[1] and row[5:]]


def _suspect_on_stack(pid: int, files: list[tuple[range, str]]) -> str | None:
    """A thread that wakes while its stack is read fills that with other calls, so such a look is taken again."""
    suspect = None
    for _ in range(_LOOKS):
        before = kernel.status(pid, pid)
        if not before.get("State", "").startswith("S"):  # A signal ends no other wait.
            return None
        suspect = _library_on_stack(pid, files)
        after = kernel.status(pid, pid)
        if all(before.get(name) == after.get(name) for name in ("State", "voluntary_ctxt_switches")):
            break
    return suspect


def _library_on_stack(pid: int, files: list[tuple[range, str]]) -> str | None:
    call = kernel.read(pid, pid, "syscall").split()  # It ends with the stack pointer and the program counter.
    with contextlib.suppress(OSError, IndexError, struct.error), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        stack = os.pread(memory.fileno(), _NEAREST_BYTES, int(call[7], 16))
        for address in (int(call[8], 16), *(word for (word,) in struct.iter_unpack("P", stack))):
            for span, file in files:
                if address in span and not _HARMLESS.search(file):
                    return os.path.basename(file)
    return None
