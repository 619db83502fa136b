"""Lets a job's later processes know that nobody came to a breakpoint, so that the job waits there only once.

The note is an empty file in RAYDBG_HOME. On Ray, whose nodes may share no home, it is a key too.
"""

from __future__ import annotations

import contextlib
import os
from _blake2 import blake2b

from ....storage import home
from ...integrations.ray import adapter
from ...runtime import guard
from ..inspection import runs

_FOLDER = "timed-out"
_KEPT_SECONDS = 30 * 86400.0


def note(job: str, what: object) -> None:
    """Note that a breakpoint has timed out. `what` tells it from the job's other breakpoints."""
    name = _name(job, what)
    with contextlib.suppress(OSError):
        os.close(home.open_private(home.path(_FOLDER, name), os.O_WRONLY | os.O_CREAT))
    home.remove_older(home.path(_FOLDER), _KEPT_SECONDS)
    _tell_ray(name, "1")


def is_noted(job: str, what: object) -> bool:
    name = _name(job, what)
    if os.path.exists(home.path(_FOLDER, name)):
        return True
    with guard.Contained("cannot ask Ray which breakpoints have timed out"):
        return bool(adapter.job_key() and adapter.kv_get(f"{_FOLDER}:{name}") == "1")
    return False


def forget(job: str, what: object) -> None:
    name = _name(job, what)
    home.remove(home.path(_FOLDER, name))
    _tell_ray(name, "0")


def _tell_ray(name: str, value: str) -> None:
    with guard.Contained("cannot tell Ray's workers which breakpoints have timed out"):
        if adapter.job_key():
            adapter.kv_put(f"{_FOLDER}:{name}", value)


def _name(job: str, what: object) -> str:
    """The name of the note, which differs from one run to the next.

    Only the key of a Ray job or a batch job means one run. From a shell, in an allocation or not, the next run has the
    same key.
    """
    if "@" in job or runs.is_batch():
        run: object = os.environ.get("SLURM_CLUSTER_NAME"), os.environ.get("SLURM_JOB_START_TIME")
    else:
        run = os.uname().nodename, runs.first_process()
    return blake2b(ascii((job, run, what)).encode(), digest_size=12).hexdigest()
