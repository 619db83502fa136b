"""Runs a command so that the job gets no SIGCHLD of it, and the job's `os.wait()` never returns it.

Linux gives both of those only for a child whose exit signal is SIGCHLD, as it is after any fork or exec. So a child
is cloned with no exit signal, and calls no exec. It runs only the C library's `system`, which starts `supervisor.py` in
the background. As after a vfork, it borrows our memory for that moment, and this thread stands still.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import contextlib
import ctypes
import json
import os
import shlex
import socket
import sys
from collections.abc import Mapping
from typing import NamedTuple

from . import descriptors

_CLONE_VM, _CLONE_VFORK, _WAIT_FOR_CLONES = 0x100, 0x4000, 0x40000000
_PR_GET_CHILD_SUBREAPER = 37
_STACK_BYTES = 1 << 18
START_SECONDS = 5.0  # For the supervisor, on a crowded node.


class Ended(NamedTuple):
    status: int
    stdout: str  # Only the end of each.
    stderr: str


def run(command: list[str], variables: Mapping[str, str], seconds: float, input: str = "") -> Ended:
    """Run the command with these variables. Raises OSError if it cannot start, or takes more than `seconds`."""
    if not os.path.basename(sys.executable or "").startswith("python") or getattr(sys, "frozen", False):
        raise OSError("this process was not started by a Python program")  # That might start the job again.
    current = dict(os.environ)
    changes = {name: variables.get(name) for name in {*current, *variables} if variables.get(name) != current.get(name)}
    request = {"command": command, "input": input, "changes": changes, "seconds": seconds}
    ours, theirs = descriptors.new_pair()
    with ours:
        with theirs:
            ours.settimeout(seconds + START_SECONDS)
            ours.sendall(json.dumps(request).encode() + b"\n")
            theirs.set_inheritable(True)
            _start_supervisor(theirs.fileno())
        report = json.loads(_line_from(ours))
    if "problem" in report:
        raise OSError(report["problem"])
    return Ended(**report)


def _line_from(supervisor: socket.socket) -> bytes:
    line = b""
    while not line.endswith(b"\n"):
        if not (piece := supervisor.recv(1 << 16)):
            raise OSError("no process could be started for it")
        line += piece
    return line


def _start_supervisor(channel: int) -> None:
    script = os.path.join(os.path.dirname(__file__), "supervisor.py")
    line = f"{shlex.join([sys.executable, '-I', '-S', script, str(channel)])} </dev/null >/dev/null 2>&1"
    libc = ctypes.CDLL(None, use_errno=True)
    if sys.platform != "linux":
        libc.system(os.fsencode(f"{line} &"))
        return
    text = ctypes.create_string_buffer(os.fsencode(line if _adopts_orphans(libc) else f"{line} &"))
    stack = ctypes.create_string_buffer(_STACK_BYTES)
    top = ctypes.c_void_p((ctypes.addressof(stack) + _STACK_BYTES) & ~15)
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())  # No handler may run in the clone.
    try:
        pid = libc.clone(libc.system, top, _CLONE_VM | _CLONE_VFORK, text)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    if pid < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, _WAIT_FOR_CLONES)


def _adopts_orphans(libc: ctypes.CDLL) -> bool:
    """Whether a process in the background would become this one's child. The clone must then stay as its parent."""
    is_subreaper = ctypes.c_int(0)
    libc.prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(is_subreaper), 0, 0, 0)
    return os.getpid() == 1 or bool(is_subreaper.value)
