"""Fits the hook into pytest: its captured stderr, its failures, the errors that it expects, and its time-outs."""

from __future__ import annotations

from .. import done
from ..core.process import current
from ..integrations import pytest_adapter
from ..integrations.ray import under_pytest
from ..runtime import settings, stderr
from ..runtime.patching import Patch
from . import entry_points


def rows() -> list[Patch]:
    patches = [pytest_adapter.on_start(_on_start), pytest_adapter.on_failure(_on_failure)]
    if settings.post_mortem():
        patches += pytest_adapter.around_raises(under_pytest.enter_raises, under_pytest.leave_raises)
    return patches


def _on_start() -> None:
    """Adapt to a run of pytest that is starting."""
    # pytest shows what it has captured only once the test has ended, which a paused one has not.
    stderr.write_to(lambda: pytest_adapter.real_descriptor(2))
    under_pytest.begin()
    # Patched this late, since pytest imports its plugins past our import hook. A program may run pytest again.
    if "pytest's time-outs" not in done:
        done["pytest's time-outs"] = None
        for patch in pytest_adapter.exempt_from_time_outs(_was_held_within):
            patch.register()


def _on_failure(error: BaseException) -> None:
    if settings.post_mortem():
        entry_points.report_failed_test(error)


def _was_held_within(seconds: float) -> bool:
    debugger = current.existing_debugger()
    return (debugger is not None and debugger.has_paused_within(seconds)) or under_pytest.worker_paused_within(seconds)
