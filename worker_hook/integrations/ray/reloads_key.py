"""The key in Ray's store that has a job's reloads. A new worker reads it once."""

from __future__ import annotations

from ...runtime import guard
from . import adapter


def get() -> str:
    with guard.Contained("cannot ask Ray for the job's reloaded code"):
        return (adapter.job_key() and adapter.kv_get(_key())) or ""
    return ""


def put(text: str) -> None:
    if adapter.job_key():
        adapter.kv_put(_key(), text)


def _key() -> str:
    return f"reloads:{adapter.job_id()}"
