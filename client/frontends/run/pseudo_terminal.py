"""A job on a pseudo-terminal, which stands between it and the user's so that a prompt can have the keyboard."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
import tty
from collections.abc import Iterator
from typing import IO, Any

from . import session_leader

_SHOWN_AT_ONCE = 1 << 18
_LAST_READS = 64  # After the job's end. A child that it left may print for ever.


class PseudoTerminal:
    """Runs a job, with `pid`, `poll`, `wait` and `send_signal` as in Popen. Raises OSError if it cannot be run."""

    def __init__(self, command: list[str], environment: dict[str, str], stdin: int | None) -> None:
        self._lock = threading.Lock()
        self._held: IO[bytes] | None = None  # Output that waits while a prompt is open.
        self._shown = 0
        self._is_mid_line = False
        self._modes: list[Any] | None = None  # The user's own, while their terminal is raw.
        self._status: int | None = None
        self._was_suspended = False
        self._master, slave = os.openpty()
        if in_foreground():  # Otherwise the terminal's modes are those of the shell's line editor.
            termios.tcsetattr(slave, termios.TCSANOW, termios.tcgetattr(0))
        self._copy_size()
        signal.signal(signal.SIGWINCH, lambda *_: self._copy_size())
        self._channel, far_end = socket.socketpair()
        passed = (far_end.detach(), os.dup(self._master), slave, os.dup(1))
        try:
            for number in passed:
                os.set_inheritable(number, True)
            self._leader = subprocess.Popen(
                [sys.executable, "-I", "-S", session_leader.__file__, *map(str, passed), *command],
                env=environment,
                stdin=slave if stdin is None else stdin,
                stdout=slave,
                stderr=slave if os.isatty(2) else None,
                close_fds=False,
                start_new_session=True,
            )
        finally:
            for number in passed:
                os.close(number)
        word, self.pid = self._next_report()
        if word != "started":
            raise OSError(self.pid, os.strerror(self.pid))
        self._relay = threading.Thread(target=self._relay_output, name="raydbg-output", daemon=True)
        self._relay.start()

    def poll(self) -> int | None:
        return self._status

    def wait(self, timeout: float | None = None) -> int:
        self._relay.join(timeout)
        if self._status is None:
            raise subprocess.TimeoutExpired("the job", timeout or 0)
        return self._status

    def send_signal(self, number: int) -> None:
        if self._status is None:
            os.kill(self.pid, number)

    def pass_keys(self, timeout: float) -> None:
        """Hand the job what is typed within `timeout`. In the background, the keyboard is the shell's."""
        if self._was_suspended:
            self._suspend()
        if not in_foreground():
            self._modes = None
            time.sleep(timeout)
            return
        with contextlib.suppress(OSError, termios.error):
            if self._modes is None:
                self._modes = termios.tcgetattr(0)
                tty.setraw(0, termios.TCSANOW)
                self._copy_size()
            if select.select([0], [], [], timeout)[0]:
                os.write(self._master, os.read(0, 4096))

    def release_keyboard(self) -> None:
        modes, self._modes = self._modes, None
        if modes is not None and in_foreground():
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, modes)

    @contextlib.contextmanager
    def holding_output(self) -> Iterator[None]:
        with self._lock:
            self._held, self._shown = tempfile.SpooledTemporaryFile(1 << 22), 0  # noqa: SIM115
            if self._is_mid_line:
                self._show(b"\r\n")
        try:
            yield
        finally:
            with self._lock, self._held as held:
                held.seek(self._shown)
                while data := held.read(1 << 16):
                    self._show(data)
                self._held = None

    def held_lines(self) -> bytes:
        """The held output that is not shown yet. Whole lines only: the prompt would overwrite the start of one."""
        with self._lock:
            assert self._held is not None
            self._held.seek(self._shown)
            data = self._held.read(_SHOWN_AT_ONCE)
            data = data[: data.rfind(b"\n") + 1]
            self._shown += len(data)
            if not self._held.read(1) and self._held.tell() == self._shown:
                self._held.truncate(0)
                self._shown = 0
            return data

    def _next_report(self) -> tuple[str, int]:
        with self._channel.makefile("rb", buffering=0) as reports:
            word, _, number = reports.readline().decode().partition(" ")
        return (word, int(number)) if number else ("ended", -signal.SIGHUP)  # The leader was killed.

    def _relay_output(self) -> None:
        sources = [self._channel.fileno(), self._master]
        while True:
            if self._master in select.select(sources, [], [])[0] and not self._pass_output():
                sources.remove(self._master)
            if select.select([self._channel], [], [], 0)[0]:
                word, number = self._next_report()
                for _ in range(_LAST_READS):
                    if not (select.select([self._master], [], [], 0)[0] and self._pass_output()):
                        break
                if word == "ended":
                    self._status = number
                    return
                self._was_suspended = number == signal.SIGTSTP

    def _pass_output(self) -> bool:
        try:
            data = os.read(self._master, 1 << 16)
        except OSError:
            return False
        with self._lock:
            if self._held is None:
                self._show(data)
            else:
                self._held.seek(0, os.SEEK_END)
                self._held.write(data)
        return bool(data)

    def _show(self, data: bytes) -> None:
        if data:
            self._is_mid_line = not data.endswith(b"\n")
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(1, data) :]

    def _copy_size(self) -> None:
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    def _suspend(self) -> None:
        """Ctrl-Z has stopped the job. Stop too, so that the user's shell takes over, until `fg` or `bg`."""
        self._was_suspended = False
        self.release_keyboard()
        signal.pthread_kill(threading.get_ident(), signal.SIGTSTP)  # At this thread, so it stops before the next line.
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGCONT)


def in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
