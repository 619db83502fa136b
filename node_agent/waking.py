"""Wakes a process that has the hook on, and asks it one thing. `worker_hook/core/process/woken.py` is the other end."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import socket
import time

from ..common.errors import ErrorCode, RaydbgError
from ..protocol import wake_messages
from ..protocol.fold import Outcome
from ..protocol.messages import Call, Group
from ..protocol.operations import Argument, Op, Result
from ..worker_hook import OUR_SIGNAL, WAKE_SIGNAL
from ..worker_hook.core.inspection import kernel
from ..worker_hook.core.process import wake_socket
from . import outside, signal_safety
from .processes import Process

_RESEND_SECONDS = 1.0
_SOON_SECONDS = 2.5  # Past this, a process that can be read from outside is.
_OTHER_NETWORK = (
    "its container has a network of its own, so it cannot be woken from outside; "
    "give a --via command that ends inside that container"
)
_TGKILL = {"x86_64": 234, "aarch64": 131, "ppc64le": 250}


class Silent(RaydbgError):
    """The process was signalled, but none of raydbg's Python code got to run in it."""

    def __init__(self) -> None:
        super().__init__("no answer: the process may hold the GIL, or be stopped", ErrorCode.NO_ANSWER)


def ask(process: Process, call: Call, timeout: float) -> Outcome:
    """Wake the process and get its answer. `timeout` is how long it may take to wake. Raises RaydbgError."""
    if process.has_own_namespace("net"):
        raise RaydbgError(_OTHER_NETWORK)
    if not process.waiting_threads():
        why = signal_safety.why_not(process) or signal_safety.why_not_now(process)
        if why:
            raise RaydbgError("it has ended", ErrorCode.ENDED) if process.has_ended() else RaydbgError(why)
    give_up_at = time.monotonic() + timeout
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            _listen(listener, process, give_up_at)
            with _await_process(listener, process, give_up_at) as connection:
                connection.settimeout(call.deadline + timeout)
                connection.sendall(wake_messages.write_call(call))
                line = wake_socket.read_line(connection)
    except socket.timeout:
        raise Silent from None
    except OSError as error:
        if not process.handle.is_running():
            raise RaydbgError("it has ended", ErrorCode.ENDED) from None
        raise RaydbgError(f"it cannot be woken ({error.strerror})") from None
    if not line:
        raise RaydbgError("it has ended", ErrorCode.ENDED)
    return wake_messages.read_outcome(line)


def ask_soon(process: Process, call: Call) -> Outcome:
    """Wake and ask a process. On a crowded node that is slow, so try again unless it is stopped or holds the GIL."""
    try:
        return ask(process, call, min(call.deadline, _SOON_SECONDS))
    except Silent:
        if kernel.wait_of(process.pid, process.pid)[0] == "stopped":
            raise
        if any(thread.holds_gil for thread in outside.stacks(process.pid)):
            raise
    return ask(process, call, call.deadline)


def ask_for(process: Process, op: Op[Argument, Result], argument: Argument, seconds: float, timeout: float) -> Result:
    """Like `ask`, for a result that the node agent reads itself. The answer may take `seconds`."""
    outcome = ask(process, op.call(argument, deadline=seconds), timeout)
    if (result := op.result_of(Group(outcome.value, outcome.error))) is None:
        raise RaydbgError(outcome.error or "its answer cannot be read", outcome.code or ErrorCode.FAILED)
    return result


def _listen(listener: socket.socket, process: Process, give_up_at: float) -> None:
    while True:
        try:
            listener.bind(wake_socket.name(f"/proc/{process.pid}", process.own_pid))
            return listener.listen()
        except OSError as error:  # Another node agent may be waking the same process.
            if error.errno != errno.EADDRINUSE or time.monotonic() > give_up_at:
                raise
            time.sleep(0.05)


def _await_process(listener: socket.socket, process: Process, give_up_at: float) -> socket.socket:
    while (left := give_up_at - time.monotonic()) > 0:
        _signal(process)
        listener.settimeout(min(left, _RESEND_SECONDS))
        with contextlib.suppress(socket.timeout):
            connection, _ = listener.accept()
            if wake_socket.peer_of(connection) == (process.pid, os.geteuid()):
                listener.close()  # So that another node agent need not wait for the answer.
                return connection
            connection.close()
    raise Silent


def _signal(process: Process) -> None:
    pid = process.pid
    if not process.handle.is_running() or process.has_ended():  # The first tells it from a new process with its pid.
        raise RaydbgError("it has ended", ErrorCode.ENDED)
    if threads := process.waiting_threads():
        for thread in threads:
            if _blocks_signals(pid, thread):
                _signal_thread(pid, thread, OUR_SIGNAL)
        return
    if why := signal_safety.why_not(process):
        raise RaydbgError(why)
    _signal_thread(pid, pid, WAKE_SIGNAL)


def _blocks_signals(pid: int, thread: int) -> bool:
    """True if the thread blocks signals, as raydbg's threads do.

    A library's thread may only have inherited the name, and the signal would then end the process. A signal that a
    thread waits for shows as not blocked, so this looks at the signal after OUR_SIGNAL.
    """
    blocked = int(kernel.status(pid, thread).get("SigBlk", "0"), 16)
    return bool(blocked >> OUR_SIGNAL & 1)


def _signal_thread(pid: int, thread: int, number: int) -> None:
    if os.uname().machine not in _TGKILL:
        raise RaydbgError(f"processes on {os.uname().machine} cannot be woken; start the job with RAYDBG_WATCH=1")
    ctypes.CDLL(None).syscall(_TGKILL[os.uname().machine], pid, thread, number)
