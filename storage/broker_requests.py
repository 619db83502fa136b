"""Requests for a broker. A paused process that has reached none leaves one, and the user's next command starts one.

So a job never starts a process or listens on a port, and a command that finds no request asks nothing of Slurm.
"""

import contextlib
import dataclasses
import os
import time
from typing import Optional

from ..common.errors import ProtocolError
from ..protocol.codec import build
from . import home

NONE_FOUND = "no broker is running"  # The problem of a process that has found none to dial.
RENEW_SECONDS = 10.0
_STALE_SECONDS = 120.0  # Then its process was killed. This allows for nodes whose clocks differ a little.
_FOLDER = "broker-requests"
_SUFFIX = ".json"


@dataclasses.dataclass(frozen=True)
class BrokerRequest:
    process: str  # The process's id.
    host: str
    pid: int
    pid_namespace: int  # The pid means nothing in any other.
    python: str
    poll_seconds: float  # How often the process looks for a new broker.
    problem: str = NONE_FOUND  # Why it has no link.
    slurm_job: str = ""  # Empty unless the process runs on one of that job's nodes.
    slurm_cluster: str = ""

    @property
    def file(self) -> str:
        return home.path(_FOLDER, self.process + _SUFFIX)

    def save(self) -> None:
        try:
            home.write(self.file, vars(self))
        except FileNotFoundError:  # Another process has removed the folder just now.
            home.write(self.file, vars(self))

    def remove(self) -> None:
        _remove(self.file)


def _remove(file: str) -> None:
    home.remove(file)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(file))


def own_pid_namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def processes() -> set[str]:
    """The ids of the processes that have a request."""
    return {name.removesuffix(_SUFFIX) for name in home.names_in(_FOLDER) if name.endswith(_SUFFIX)}


def load(process: str) -> Optional[BrokerRequest]:
    """The process's request. None if it has gone, cannot be read, or is stale; a stale one is removed."""
    file = home.path(_FOLDER, process + _SUFFIX)
    with contextlib.suppress(OSError, home.Damaged, ProtocolError):
        if os.stat(file).st_mtime < time.time() - _STALE_SECONDS:
            _remove(file)
            return None
        return dataclasses.replace(build(BrokerRequest, home.read(file)), process=process)
    return None
