"""Records a process's stacks with py-spy, which does not stop it."""

from __future__ import annotations

import json
import linecache
import math
import re
import signal
import subprocess
import tempfile
import time

from ...common.errors import RaydbgError
from ...common.text import clip
from ...protocol.features.profile import Location
from .. import outside
from . import tracks
from .tracks import Frame, Track

_STOPPING_SECONDS = 10.0
_FAILED_LOOKS = re.compile(r"Errors: (\d+)")


class Recorder:
    """Records from when it is made until `stop`. Use it in a `with` block. Raises RaydbgError."""

    def __init__(self, pid: int, seconds: float, rate: int, *, with_times: bool) -> None:
        self._pid, self._rate, self._with_times = pid, rate, with_times
        options = ["--idle", "--nonblocking", "--full-filenames", f"--rate={rate}"]
        options += ["--format=chrometrace", "--threads"] if with_times else ["--format=speedscope"]
        # It is stopped before that duration is over. But so it ends even if the node agent has gone.
        command = [outside.py_spy(), "record", f"--pid={pid}", f"--duration={math.ceil(1.5 * seconds) + 2}", *options]
        # The file has no name, so nothing is left behind.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, f"--output=/proc/self/fd/{self._file.fileno()}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[self._file.fileno()],
            bufsize=0,
        )
        self.began = time.time()

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process, self._file:
            self._process.kill()

    def await_start(self) -> None:
        assert self._process.stdout is not None
        said: list[bytes] = []
        while b"Sampling process" not in (line := self._process.stdout.readline()):
            if not line:
                raise outside.error_from(self._pid, b"".join(said))
            said.append(line)

    def stop(self, seconds: float) -> tuple[list[Track], float]:
        """The threads, and how many independent looks they are worth. `seconds` is for how long it has recorded."""
        self._process.send_signal(signal.SIGINT)
        try:
            said = self._process.communicate(timeout=_STOPPING_SECONDS)[0]
            written = json.load(self._file)
        except subprocess.TimeoutExpired:
            raise RaydbgError("py-spy did not end in time") from None
        except ValueError:
            raise outside.error_from(self._pid, said) from None
        if not self._with_times:
            return tracks.from_samples(written, seconds)
        # A stack that changes while it is read is given up. And the uneven gaps between looks double the variance.
        failed = sum(map(int, _FAILED_LOOKS.findall(said.decode(errors="replace"))))
        return tracks.from_trace(written, 1 / self._rate), max(1.0, self._rate * seconds - failed) / 2


def locations_of(pid: int, stack: tuple[Frame, ...]) -> list[Location]:
    """Without raydbg's frames, and those that only start the job's code. Empty for a thread of raydbg's."""
    if not stack or stack[0][1].endswith(outside.OUR_THREADS):
        return []
    ours = next((index for index, (_, file, _) in enumerate(stack) if file.endswith(outside.PAUSE)), len(stack))
    kept = [frame for frame in stack[:ours] if "/worker_hook/" not in frame[1]]
    first = next((index for index, (_, file, _) in enumerate(kept) if not outside.is_plumbing(file)), 0)
    found = [
        Location(clip(name.rpartition(".")[2], 200), file, line, outside.is_library(file), clip(name, 200))
        for name, file, line in kept[first:]
    ]
    if found and not (last := found[-1]).library:
        path = f"/proc/{pid}/root{last.file}" if last.file.startswith("/") else f"/proc/{pid}/cwd/{last.file}"
        last.source = clip(linecache.getline(path, last.line).strip(), 200)
    return found
