"""The key in Ray's store which says until when breakpoints are armed for a job. A new worker reads it once."""

from __future__ import annotations

import time

from ...runtime import guard
from . import adapter


def is_set() -> bool:
    return until() > time.time()


def until() -> float:
    """Until when the job's breakpoints are armed. 0 if there is no key, or this process is not connected."""
    with guard.Contained("cannot ask Ray for the job's breakpoints"):
        return float(adapter.kv_get(_key()) or 0) if adapter.job_key() else 0.0
    return 0.0


def put(moment: float) -> None:
    with guard.Contained("cannot tell Ray's later workers of the job's breakpoints"):
        if adapter.job_key():
            adapter.kv_put(_key(), repr(moment))


def _key() -> str:
    return f"armed:{adapter.job_id()}"
