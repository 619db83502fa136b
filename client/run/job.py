"""The job's process, and the pseudo-terminal that stands between it and the user's.

The job sees a terminal wherever it would have without raydbg, and gets Ctrl-C from that terminal in the
usual way. Streams that are redirected stay so. This module is the client's one POSIX-only part.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import signal
import subprocess
import tempfile
import termios
import threading
import tty
from collections.abc import Iterator
from typing import IO

from ...protocol.errors import RaydbgError

_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_END_SECONDS = 5.0
_SHOWN_AT_ONCE = 1 << 18


class CannotRun(RaydbgError):
    exit_status = 127


class Job:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.interactive = os.isatty(0) and os.isatty(1) and _in_foreground()
        self._lock = threading.Lock()
        self._held: IO[bytes] | None = None  # Output that waits while a prompt is open.
        self._shown = 0
        self._master = -1
        self._relay: threading.Thread | None = None
        try:
            if self.interactive:
                self._start_on_terminal(command, environment)
            else:
                self.process = subprocess.Popen(command, env=environment)
        except OSError as error:
            problem = CannotRun(f"cannot run {command[0]} ({error.strerror}); check the command")
            problem.exit_status = 127 if error.errno == errno.ENOENT else 126
            raise problem from None
        for number in _FORWARDED:
            signal.signal(number, lambda number, _: self.process.send_signal(number))
        # A terminal's Ctrl-C reaches a job in our own process group directly; one from `kill` does not.
        direct = not self.interactive and _in_foreground()
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda number, _: None if direct else self._signal(number))

    def pass_keys(self, timeout: float) -> None:
        """Hand the job what is typed within `timeout`. The terminal must be raw."""
        if select.select([0], [], [], timeout)[0] and (keys := os.read(0, 4096)):
            _, _, _, local_modes, _, _, special = termios.tcgetattr(self._master)
            if local_modes & termios.ISIG and special[termios.VSUSP] in keys:
                self._suspend()
            else:
                with contextlib.suppress(OSError):
                    os.write(self._master, keys)

    @contextlib.contextmanager
    def raw_keyboard(self) -> Iterator[None]:
        tty.setraw(0, termios.TCSANOW)
        try:
            yield
        finally:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._modes)

    @contextlib.contextmanager
    def holding_output(self) -> Iterator[None]:
        with self._lock:
            self._held, self._shown = tempfile.SpooledTemporaryFile(1 << 22), 0  # noqa: SIM115
        try:
            yield
        finally:
            with self._lock, self._held as held:
                held.seek(self._shown)
                while data := held.read(1 << 16):
                    _write_all(data)
                self._held = None

    def held_lines(self) -> bytes:
        """Whole lines only: the prompt would overwrite the start of one."""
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

    def end(self) -> None:
        """After `q`. The paused thread has had its BdbQuit; a job that outlives that is asked, then told."""
        for number, seconds in (
            (0, 1.5),
            (signal.SIGINT, _END_SECONDS),
            (signal.SIGTERM, _END_SECONDS),
            (signal.SIGKILL, 5),
        ):
            self._signal(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
                break
        self._signal(signal.SIGTERM)  # Children that it left paused.

    def finish(self) -> int:
        status = self.process.wait()
        if self._relay is not None:
            self._relay.join()
            os.close(self._master)
        return status

    def _start_on_terminal(self, command: list[str], environment: dict[str, str]) -> None:
        self._modes = termios.tcgetattr(0)
        self._master, slave = os.openpty()
        termios.tcsetattr(slave, termios.TCSANOW, self._modes)
        self._copy_size()
        signal.signal(signal.SIGWINCH, lambda *_: self._copy_size())
        try:
            self.process = subprocess.Popen(
                command,
                env=environment,
                stdin=slave,
                stdout=slave,
                stderr=slave if os.isatty(2) else None,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        finally:
            os.close(slave)
        self._relay = threading.Thread(target=self._pass_output, name="raydbg-output", daemon=True)
        self._relay.start()

    def _pass_output(self) -> None:
        """Until the terminal closes, or the job has ended and a daemon that it left holds it open."""
        with contextlib.suppress(OSError):
            while True:
                ended = self.process.poll() is not None
                if not select.select([self._master], [], [], 0.1)[0]:
                    if ended:
                        return
                    continue
                if not (data := os.read(self._master, 1 << 16)):
                    return
                with self._lock:
                    if self._held is None:
                        _write_all(data)
                    else:
                        self._held.seek(0, os.SEEK_END)
                        self._held.write(data)

    def _copy_size(self) -> None:
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    def _signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            if self.interactive:
                os.killpg(self.process.pid, number)
            else:
                self.process.send_signal(number)

    def _suspend(self) -> None:
        """Ctrl-Z. The job leads a session of its own, where the kernel would ignore that key."""
        self._signal(signal.SIGSTOP)
        termios.tcsetattr(0, termios.TCSANOW, self._modes)
        os.kill(os.getpid(), signal.SIGTSTP)
        tty.setraw(0, termios.TCSANOW)
        self._signal(signal.SIGCONT)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _write_all(data: bytes) -> None:
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(1, data) :]
