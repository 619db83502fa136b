"""The job's process. It gets the descriptors and signals that it would have got without raydbg.

It sees a terminal wherever it would have, and streams that are redirected stay so. This folder is the client's one
POSIX-only part.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess

from ....common.errors import RaydbgError
from .pseudo_terminal import PseudoTerminal, in_foreground

_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_END_SECONDS = 5.0


class CannotRun(RaydbgError):
    exit_status = 127


class Inherited:
    """The descriptors that this process was started with. Make it before opening any other."""

    def __init__(self, *, job_stdin: bool) -> None:
        self.stdin: int | None = None  # The job's, where that is not ours too.
        self._others = [number for number in map(int, os.listdir("/dev/fd")) if number > 2 and _is_inheritable(number)]
        # A closed stream gets a placeholder, which the job does not inherit. Otherwise a socket would get its number.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        if job_stdin and _is_inheritable(0) and not os.isatty(0):
            self.stdin = os.dup(0)
            self._others.append(self.stdin)
            os.dup2(spare, 0)
            with contextlib.suppress(OSError), open("/dev/tty", "r+b", buffering=0) as terminal:
                os.dup2(terminal.fileno(), 0)
        os.close(spare)

    def close(self) -> None:
        """Close our copies once the job has them, so that the far end of a pipe notices when the job closes it."""
        while self._others:
            os.close(self._others.pop())


class Job:
    def __init__(self, command: list[str], environment: dict[str, str], inherited: Inherited) -> None:
        self.terminal: PseudoTerminal | None = None
        self.process: PseudoTerminal | subprocess.Popen[bytes]
        try:
            if os.isatty(1) and _is_our_terminal(0):
                self.process = self.terminal = PseudoTerminal(command, environment, inherited.stdin)
            else:
                self.process = subprocess.Popen(command, env=environment, stdin=inherited.stdin, close_fds=False)
        except OSError as error:
            problem = CannotRun(f"cannot run {command[0]} ({error.strerror}); check the command")
            problem.exit_status = 127 if error.errno == errno.ENOENT else 126
            raise problem from None
        inherited.close()
        for number in _FORWARDED:
            signal.signal(number, lambda number, _: self._forward(number))
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda number, _: self._forward_key(number))

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def end(self) -> None:
        """End the job after `q`. The paused thread has had its BdbQuit; a job that outlives that is signalled."""
        for number, seconds in (
            (0, 1.5),
            (signal.SIGINT, _END_SECONDS),
            (signal.SIGTERM, _END_SECONDS),
            (signal.SIGKILL, 5),
        ):
            self._signal_all(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
                break
        self._signal_all(signal.SIGTERM)  # Children that it left paused.

    def _forward(self, number: int) -> None:
        if number == signal.SIGHUP:  # A shell sends it to the whole job.
            self._signal_all(number)
            return
        with contextlib.suppress(OSError):
            self.process.send_signal(number)

    def _forward_key(self, number: int) -> None:
        """Pass on a key's signal. A terminal's Ctrl-C reaches our own process group directly; `kill`'s does not."""
        if self.terminal is not None or not in_foreground():
            self._signal_all(number)

    def _signal_all(self, number: int) -> None:
        with contextlib.suppress(OSError):
            if self.terminal is not None:
                os.killpg(self.process.pid, number)
            else:
                self.process.send_signal(number)


def is_in_background() -> bool:
    """Whether reading stdin would stop this process, and the job with it."""
    return _is_our_terminal(0) and not in_foreground()


def _is_inheritable(number: int) -> bool:
    try:
        return os.get_inheritable(number)
    except OSError:
        return False


def _is_our_terminal(number: int) -> bool:
    try:
        return os.tcgetpgrp(number) > 0
    except OSError:
        return False
