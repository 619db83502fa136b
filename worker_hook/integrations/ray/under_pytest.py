"""Whether pytest expects an error, and what it and its Ray workers tell each other through Ray's key-value store."""

from __future__ import annotations

import os
import time

from ... import EXPECTS_ERROR
from ...runtime import environment
from . import adapter

# A task can fail before the test has got from its `.remote()` to its `pytest.raises`.
_GRACE_SECONDS = 2.0
_EXPECTING, _TESTING = "expecting", "testing"
_begun: list[None] = []
_open_raises: list[None] = []


def begin() -> None:
    _begun.append(None)


def enter_raises() -> None:
    """Enter `pytest.raises`. Meanwhile no error pauses: in a thread, in a new child process, or in a Ray task."""
    _open_raises.append(None)
    environment.replace(EXPECTS_ERROR, "1")
    tell_workers()


def leave_raises() -> None:
    _open_raises.pop()
    if not _open_raises:
        environment.replace(EXPECTS_ERROR, "")
    tell_workers()


def _is_inside_raises() -> bool:
    """Whether this process is inside `pytest.raises`, or its parent was as it started."""
    return bool(_open_raises or os.environ.get(EXPECTS_ERROR))


def tell_workers() -> None:
    if _begun and adapter.is_connected() and not adapter.is_worker():
        adapter.kv_put(_key(), _EXPECTING if _is_inside_raises() else _TESTING)


def expects_error() -> bool:
    """Whether the test expects an error. A worker asks Ray, since its own variable dates from the cluster's start."""
    if not adapter.is_worker():
        return _is_inside_raises()
    deadline = time.monotonic() + _GRACE_SECONDS
    while (state := adapter.kv_get(_key())) == _TESTING and time.monotonic() < deadline:
        time.sleep(0.05)
    return state == _EXPECTING


def note_pause(*, has_ended: bool) -> None:
    if adapter.is_worker() and adapter.kv_get(_key()):
        adapter.kv_put(f"{_key()}:paused:{os.uname().nodename}:{os.getpid()}", str(time.time()) if has_ended else "inf")


def worker_paused_within(seconds: float) -> bool:
    keys = adapter.kv_keys(f"{_key()}:paused:") if adapter.is_connected() else []
    return any(float(adapter.kv_get(key) or 0) > time.time() - seconds for key in keys)


def _key() -> str:
    return f"pytest:{adapter.job_id()}"
