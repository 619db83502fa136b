"""Starts a broker for jobs that have none: inside their Slurm job, where its nodes can dial it, or on this host."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator
from typing import Callable

from ....common.errors import RaydbgError
from ....common.setting_names import HOOK_OFF
from ....protocol.node_agent import SlurmJob
from ....storage import home, records
from ....transport import slurm as squeue
from . import slurm

_ARGUMENTS = ["-m", "raydbg", "broker", "start", "--idle", "2m"]  # It outlives the command, as pauses do.
_START_SECONDS = 25.0
_POLL_SECONDS = 0.02


class BrokerStarter:
    """`dial_all` dials the brokers that have records, and gives the ids of those that answer."""

    def __init__(self, dial_all: Callable[[], Collection[str]]) -> None:
        self._dial_all = dial_all

    def start(self, job: SlurmJob | None, jobs_python: str = "") -> None:
        """Start a broker in the job, or with None on this host, unless one answers there. Raises RaydbgError."""
        log = home.path("broker.log")
        try:
            with _one_at_a_time(job.number if job else socket.gethostname()):
                if self._has_broker(job) or _launch(job, jobs_python, log):
                    return
        except OSError as error:
            fix = "set RAYDBG_HOME to a folder that can be written, for the job and for this command"
            raise RaydbgError(
                f"no broker can start without writing to {home.path()} ({error.strerror}); {fix}"
            ) from None
        if job is None:
            raise RaydbgError(f"no broker would start on {socket.gethostname()}; {log} says why")
        self.start(None)  # The site may allow no such step, or raydbg may be only in the job's image.

    def _has_broker(self, job: SlurmJob | None) -> bool:
        answering = self._dial_all()
        usable = [record for record in records.load()[0] if record.id in answering and record.kind != "run"]
        return any(record.slurm_job == job.number if job else record.local for record in usable)


@contextlib.contextmanager
def _one_at_a_time(place: str) -> Iterator[None]:
    """Hold a lock file, so that two commands start one broker. A command that was killed holds it only for a while."""
    file = home.path("brokers", f"{place}.starting")
    known = records.ids()
    for _ in range(int(_START_SECONDS / _POLL_SECONDS)):
        with contextlib.suppress(FileExistsError):
            os.close(home.open_private(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            break
        with contextlib.suppress(FileNotFoundError):
            if records.ids() - known or os.stat(file).st_mtime < time.time() - _START_SECONDS:
                break
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        home.remove(file)


def _launch(job: SlurmJob | None, jobs_python: str, log: str) -> bool:
    """Run the broker, and say whether its record has appeared."""
    if job is None:
        command, environment = [sys.executable, *_ARGUMENTS], dict(os.environ)
    else:
        command = slurm.python_in_job(job, job.nodes[:1], _ARGUMENTS, jobs_python=jobs_python)
        environment = squeue.environment()
    known = records.ids()
    with open(log, "ab", opener=home.open_private) as out:
        try:
            broker = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                env={**environment, **HOOK_OFF, "RAYDBG_HOME": home.path()},
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            out.write(f"cannot run {command[0]}: {error.strerror}\n".encode())
            return False
    deadline = time.monotonic() + _START_SECONDS
    while not records.ids() - known and broker.poll() is None and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    has_started = bool(records.ids() - known)
    if not has_started:
        broker.terminate()  # srun may be waiting for a step that it will never get.
    threading.Thread(target=broker.wait, daemon=True).start()
    return has_started
