"""Runs a command so that the job gets no SIGCHLD of it, and the job's `os.wait()` never returns it.

Linux gives both of those only for a child whose exit signal is SIGCHLD, as it is after any fork or exec. So a child
is cloned with no exit signal, and calls no exec. It only starts `supervisor.py`, and ends. As after a vfork, it borrows
our memory for that moment, and this thread stands still. It shares our descriptors, so it keeps none of them open.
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
from typing import Any, NamedTuple

from . import descriptors

_CLONE_VM, _CLONE_FILES, _CLONE_VFORK, _WAIT_FOR_CLONES = 0x100, 0x400, 0x4000, 0x40000000
_PR_GET_CHILD_SUBREAPER = 37
_STACK_BYTES = 1 << 17
START_SECONDS = 5.0  # For the supervisor, on a crowded node.


class Ended(NamedTuple):
    status: int
    stdout: str  # Only the end of each.
    stderr: str


def run(command: list[str], variables: Mapping[str, str], seconds: float, input: str = "") -> Ended:
    """Run the command with these variables. Raises OSError if it cannot start, or takes more than `seconds`."""
    if not os.path.basename(sys.executable or "").startswith("python") or getattr(sys, "frozen", False):
        raise OSError("this process was not started by a Python program")  # That might start the job again.
    ours, theirs = descriptors.new_pair()
    with ours:
        with theirs:
            ours.settimeout(seconds + START_SECONDS)
            ours.sendall(json.dumps({"command": command, "input": input, "seconds": seconds}).encode() + b"\n")
            theirs.set_inheritable(True)
            _start_supervisor(theirs.fileno(), variables)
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


def _start_supervisor(channel: int, variables: Mapping[str, str]) -> None:
    script = os.path.join(os.path.dirname(__file__), "supervisor.py")
    line = f"exec {shlex.join([sys.executable, '-I', '-S', script, str(channel)])} </dev/null >/dev/null 2>&1"
    words = ["/bin/sh", "-c", line]
    libc = ctypes.CDLL(None, use_errno=True)
    with contextlib.suppress(ChildProcessError):
        if sys.platform == "linux" and hasattr(libc, "makecontext"):
            os.waitpid(_spawn_from_clone(libc, words, variables), _WAIT_FOR_CLONES)
        else:
            os.waitpid(os.posix_spawn(words[0], words, variables), 0)


def _spawn_from_clone(libc: ctypes.CDLL, words: list[str], variables: Mapping[str, str]) -> int:
    """Gives the clone's pid. The C library's `system` would be simpler, but shares its state with the job's calls."""
    arguments, environment = _texts(words), _texts([f"{name}={value}" for name, value in variables.items()])
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())  # No handler may run in the clone.
    try:
        rest = _Call(libc, None, libc["_exit"], 0)
        if _adopts_orphans(libc):
            rest = _Call(libc, rest, libc.wait, None)
        path = ctypes.c_char_p(arguments[0])
        spawn = _Call(libc, rest, libc.posix_spawn, None, path, None, None, arguments, environment)
        stack = ctypes.create_string_buffer(_STACK_BYTES)
        top = ctypes.c_void_p((ctypes.addressof(stack) + _STACK_BYTES) & ~15)
        pid: int = libc.clone(libc.setcontext, top, _CLONE_VM | _CLONE_FILES | _CLONE_VFORK, spawn.context)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    if pid < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    return pid


class _Context(ctypes.Structure):
    """The start of glibc's `ucontext_t`, and room for the rest."""

    _fields_ = (
        ("flags", ctypes.c_ulong),
        ("next", ctypes.c_void_p),
        ("stack", ctypes.c_void_p),
        ("stack_flags", ctypes.c_int),
        ("stack_bytes", ctypes.c_size_t),
        ("registers", ctypes.c_char * 16384),
    )


class _Call:
    """A call of a C function, and then of the next, which `setcontext` makes with no Python."""

    def __init__(self, libc: ctypes.CDLL, then: _Call | None, function: Any, *arguments: Any) -> None:
        context, stack = _Context(), ctypes.create_string_buffer(_STACK_BYTES)
        self.context, self._kept_alive = ctypes.pointer(context), (then, stack, arguments)
        if libc.getcontext(self.context):
            raise OSError(os.strerror(ctypes.get_errno()))
        context.next = ctypes.addressof(then.context.contents) if then else None
        context.stack, context.stack_bytes = ctypes.addressof(stack), _STACK_BYTES
        libc.makecontext(self.context, function, len(arguments), *arguments)


def _texts(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))


def _adopts_orphans(libc: ctypes.CDLL) -> bool:
    """Whether an orphan would become this process's child. The clone must then stay as the supervisor's parent."""
    is_subreaper = ctypes.c_int(0)
    libc.prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(is_subreaper), 0, 0, 0)
    return os.getpid() == 1 or bool(is_subreaper.value)
