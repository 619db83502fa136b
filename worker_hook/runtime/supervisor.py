"""The program that `unseen_child.py` starts. It runs one command under a time limit, and reports how that went.

It runs as a script, with no site-packages and so with no hook. Its argument is the number of a socket.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys

_MOST_CHARS = 4000  # So that the report fits the socket's buffer, even if the job is not reading yet.


def main(channel: int) -> None:
    os.setsid()  # A signal to the job's group is not meant for the command.
    os.closerange(3, channel)
    os.closerange(channel + 1, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.set_blocking(channel, True)
    with open(channel, "rb", closefd=False) as requests:
        request = json.loads(requests.readline())
    try:
        report = _run(**request)
    except OSError as error:
        report = {"problem": str(error.strerror)}
    with open(channel, "wb") as reports:
        reports.write(json.dumps(report).encode() + b"\n")


def _run(command: list[str], input: str, seconds: float) -> dict[str, object]:
    pipe = subprocess.PIPE
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    try:
        outputs = child.communicate(input.encode(), seconds)
    except subprocess.TimeoutExpired as timeout:
        if child.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            return {"problem": f"it did not end in {seconds:g}s"}
        outputs = timeout.stdout or b"", timeout.stderr or b""  # It has left a daemon behind, as `mail` may.
    stdout, stderr = (output.decode(errors="replace")[-_MOST_CHARS:] for output in outputs)
    return {"status": child.returncode, "stdout": stdout, "stderr": stderr}


if __name__ == "__main__":
    main(int(sys.argv[1]))
