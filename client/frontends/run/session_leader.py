"""The program that leads the session of a job's pseudo-terminal, as a shell would. It imports nothing of raydbg's.

If the job led it, the kernel would ignore Ctrl-Z, and would send SIGHUP to the job's background children as the job
ends. It tells `raydbg run` of the job over a socket, in lines of a word and a number: `started PID` or `failed ERRNO`,
`stopped SIGNAL`, `ended STATUS`. Once `raydbg run` has gone, it shows what those children still print.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import termios
import threading


def main(channel: int, master: int, slave: int, screen: int, command: list[str]) -> None:
    def report(word: str, number: int) -> None:
        with contextlib.suppress(OSError):
            os.write(channel, f"{word} {number}\n".encode())

    def come_to_the_front() -> None:
        os.setpgid(0, 0)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
        os.tcsetpgrp(slave, os.getpid())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def show_late_output() -> None:
        with contextlib.suppress(OSError):
            os.read(channel, 1)
        with contextlib.suppress(OSError):
            while data := os.read(master, 1 << 16):
                while data:
                    data = data[os.write(screen, data) :]

    ours = (channel, master, slave, screen)
    for number in ours:
        os.set_inheritable(number, False)
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    try:
        job = subprocess.Popen(command, close_fds=False, preexec_fn=come_to_the_front)
    except OSError as error:
        report("failed", error.errno or 0)
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
    for number in set(map(int, os.listdir("/dev/fd"))).difference(ours):
        with contextlib.suppress(OSError):
            os.close(number)
    report("started", job.pid)
    showing = threading.Thread(target=show_late_output)
    showing.start()
    while os.WIFSTOPPED(status := os.waitpid(job.pid, os.WUNTRACED)[1]):
        report("stopped", os.WSTOPSIG(status))
    with contextlib.suppress(OSError):
        os.tcsetpgrp(slave, os.getpid())
    os.close(slave)
    report("ended", os.waitstatus_to_exitcode(status))
    showing.join()


if __name__ == "__main__":
    channel, master, slave, screen = map(int, sys.argv[1:5])
    main(channel, master, slave, screen, sys.argv[5:])
