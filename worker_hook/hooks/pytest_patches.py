"""Fits the hook into pytest: its captured stderr, its failures, the errors that it expects, and its time-outs."""

from __future__ import annotations

import os

from .. import EXPECTS_ERROR
from ..frameworks import pytest_adapter
from ..frameworks.ray import under_pytest
from ..process import current
from ..support import guard, settings, stderr
from . import ways_in

_open_raises: list[None] = []


def apply() -> None:
    pytest_adapter.on_start(_on_start)
    pytest_adapter.on_failure(_on_failure)
    if settings.post_mortem():
        pytest_adapter.around_raises(_count_raises)


def _on_start() -> None:
    """pytest shows what it has captured only once the test has ended, which a paused one has not."""
    with guard.Contained("cannot write past pytest's capture"):
        stderr.write_to(lambda: pytest_adapter.real_descriptor(2))
        under_pytest.begin()
        # Only now that it is loaded, since pytest imports its plugins past our import hook.
        pytest_adapter.excuse_time_outs(_was_held_within)


def _on_failure(error: BaseException) -> None:
    if settings.post_mortem():
        ways_in.report_failed_test(error)


def _count_raises(change: int) -> None:
    """Meanwhile no error pauses: in a thread, in a child process that starts, or in one of the job's Ray tasks."""
    with guard.Contained("cannot tell that pytest expects an error"):
        _open_raises.append(None) if change > 0 else _open_raises.pop()
        os.environ.update({EXPECTS_ERROR: "1"}) if _open_raises else os.environ.pop(EXPECTS_ERROR, None)
        under_pytest.tell_workers()


def _was_held_within(seconds: float) -> bool:
    with guard.Contained("cannot tell whether this test was paused"):
        agent = current.existing_agent()
        return (agent is not None and agent.has_paused_within(seconds)) or under_pytest.worker_paused_within(seconds)
    return False
