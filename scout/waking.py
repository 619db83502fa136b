"""Wakes a process that has the hook on, and asks it one thing. `worker_hook/process/woken.py` is the other end."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import socket
import struct
import time

from ..protocol import codec
from ..protocol.errors import RaydbgError
from ..protocol.messages import Call, Group
from ..worker_hook import OUR_SIGNAL, WAKE_SIGNAL
from ..worker_hook.inspection import kernel
from ..worker_hook.process import scout_socket
from .processes import Process

_RESEND_SECONDS = 1.0
_TGKILL = {"x86_64": 234, "aarch64": 131, "ppc64le": 250}
_STACK_BYTES = 1024
# A wait in these starts again after a signal. `_ctypes` is left out, since it calls other libraries.
_PYTHONS_OWN = re.compile(r"/(?:lib)?python[^/]*$|/lib-dynload/(?!_ctypes)")
_C_LIBRARY = re.compile(r"/(?:libc|libpthread|librt)[.-]|^\[vdso")


class Silent(RaydbgError):
    """It could be woken, but no Python code of ours got to run."""

    def __init__(self) -> None:
        super().__init__("no answer: the process may hold the GIL, or be stopped")


def ask(process: Process, call: Call, patience: float) -> Group:
    """`patience` is how long it may take to wake. Raises RaydbgError."""
    gives_up = time.monotonic() + patience
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            _listen(listener, process.pid, gives_up)
            with _await_process(listener, process, gives_up) as connection:
                connection.settimeout(call.deadline + patience)
                connection.sendall(codec.to_json(call).encode() + b"\n")
                line = scout_socket.read_line(connection)
    except socket.timeout:
        raise Silent from None
    except OSError as error:
        raise RaydbgError(
            f"it cannot be woken ({error.strerror})" if process.handle.is_running() else "it has ended"
        ) from None
    if not line:
        raise RaydbgError("it has ended")
    return codec.build(Group, codec.load_object(line))


def _listen(listener: socket.socket, pid: int, gives_up: float) -> None:
    own_pid = int(kernel.status(pid, pid).get("NSpid", str(pid)).split()[-1])
    while True:
        try:
            listener.bind(scout_socket.name(f"/proc/{pid}", own_pid))
            return listener.listen()
        except OSError as error:  # Another scout may be at it.
            if error.errno != errno.EADDRINUSE or time.monotonic() > gives_up:
                raise
            time.sleep(0.05)


def _await_process(listener: socket.socket, process: Process, gives_up: float) -> socket.socket:
    while (left := gives_up - time.monotonic()) > 0:
        _signal(process)
        listener.settimeout(min(left, _RESEND_SECONDS))
        with contextlib.suppress(socket.timeout):
            connection, _ = listener.accept()
            if scout_socket.peer_of(connection) == (process.pid, os.geteuid()):
                listener.close()  # So that another scout need not wait for the answer.
                return connection
            connection.close()
    raise Silent


def _signal(process: Process) -> None:
    pid = process.pid
    if not process.handle.is_running():  # That also tells it from a new process with the same pid.
        raise RaydbgError("it has ended")
    if threads := process.waiting_threads():
        for thread in threads:
            _signal_thread(pid, thread, OUR_SIGNAL)
        return
    if why := _why_not_signal(process):
        raise RaydbgError(why)
    _signal_thread(pid, pid, WAKE_SIGNAL)


def _signal_thread(pid: int, thread: int, number: int) -> None:
    if os.uname().machine not in _TGKILL:
        raise RaydbgError(f"processes on {os.uname().machine} cannot be woken; start the job with RAYDBG_WATCH=1")
    ctypes.CDLL(None).syscall(_TGKILL[os.uname().machine], pid, thread, number)


def _why_not_signal(process: Process) -> str | None:
    """The signal must run no handler of the job's, and must end no wait that would not start again."""
    pid = process.pid
    if not process.has_our_handler():
        if "raydbg." not in process.variables.get("PYTHONBREAKPOINT", ""):
            return "its hook is off; next time start the job with PYTHONBREAKPOINT=raydbg.set_trace"
        return "it has a use of its own for SIGURG, or an older raydbg or none; next time add RAYDBG_WATCH=1"
    if int(kernel.status(pid, pid).get("SigBlk", "0"), 16) >> (WAKE_SIGNAL - 1) & 1:
        return "it blocks SIGURG, which would wake it; next time add RAYDBG_WATCH=1"
    if re.search("pause|sigsuspend", kernel.read(pid, pid, "wchan")):
        return "it waits for any signal, so waking it would end that wait; next time add RAYDBG_WATCH=1"
    if (library := _waiting_library(process)) and not _PYTHONS_OWN.search(library):
        name = os.path.basename(library)
        return f"it waits in C code ({name}), which a signal could cut short; next time add RAYDBG_WATCH=1"
    return None


def _waiting_library(process: Process) -> str | None:
    """The file whose code has had the C library make the main thread's system call: the nearest one on its stack."""
    call = kernel.read(process.pid, process.pid, "syscall").split()
    if len(call) < 9:
        return None
    rows = [row.split(maxsplit=5) for row in kernel.read(process.pid, process.pid, "maps").splitlines()]
    code = [(range(*(int(end, 16) for end in row[0].split("-"))), row[5]) for row in rows if "x" in row[1] and row[5:]]
    with contextlib.suppress(OSError), open(f"/proc/{process.pid}/mem", "rb", 0) as memory:
        stack = os.pread(memory.fileno(), _STACK_BYTES, int(call[7], 16))
        for address in (int(call[8], 16), *(word for (word,) in struct.iter_unpack("P", stack))):
            for span, file in code:
                if address in span and not _C_LIBRARY.search(file):
                    return file
    return None
