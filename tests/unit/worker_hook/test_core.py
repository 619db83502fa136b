"""The decision to stop, and how the core refuses what it cannot serve."""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from raydbg.common import locations
from raydbg.common.errors import RaydbgError
from raydbg.protocol.armed import ArmedItem
from raydbg.protocol.messages import Attach, SkipReason
from raydbg.worker_hook.core.pausing import timed_out
from raydbg.worker_hook.core.pausing.skips import Skips, skips
from raydbg.worker_hook.core.process import attach, handlers, stopping
from raydbg.worker_hook.features.breakpoints.job_breakpoint import JobBreakpoint
from raydbg.worker_hook.features.breakpoints.resolved_location import ResolvedLocation
from raydbg.worker_hook.runtime import registry
from raydbg.worker_hook.startup import features as features  # It fills the registry.

SITE = "job", "train.py", 3


@pytest.fixture(autouse=True)
def rank_one(monkeypatch, tmp_path):
    monkeypatch.setenv("RAYDBG_HOME", str(tmp_path))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setattr(skips, "value", Skips())


@pytest.mark.parametrize(
    ("ranks", "obeys_ranks", "noted", "timeout_key", "reason"),
    [
        ("", True, None, SITE, None),
        ("0-1", True, None, SITE, None),
        ("0", True, None, SITE, SkipReason.RANK),
        ("0", False, None, "k3x9", None),
        ("", True, SITE, SITE, SkipReason.TIMED_OUT),
        ("", False, "k3x9", "k3x9", SkipReason.TIMED_OUT),
        ("", False, "another", "k3x9", None),
        ("", False, SITE, None, None),
    ],
)
def test_why_a_stop_is_skipped(monkeypatch, ranks, obeys_ranks, noted, timeout_key, reason):
    monkeypatch.setenv("RAYDBG_RANKS", ranks)
    if noted:
        timed_out.note("job", noted)
    assert stopping.why_skipped(SITE, obeys_ranks=obeys_ranks, timeout_key=timeout_key) is reason


@pytest.mark.parametrize("timeout_key", [SITE, "k3x9", None])
def test_a_mute_applies_to_every_kind_of_stop(timeout_key):
    skips.value.mute(SITE, SkipReason.MUTED)
    assert stopping.why_skipped(SITE, obeys_ranks=False, timeout_key=timeout_key) is SkipReason.MUTED


def test_a_line_that_has_timed_out_does_not_turn_an_armed_breakpoint_off():
    location = ResolvedLocation(locations.parse("train.py:3"))
    armed = JobBreakpoint(ArmedItem("k3x9", "train.py:3", []), location, SimpleNamespace(job="job"))
    skips.value.mute(SITE, SkipReason.TIMED_OUT)
    with mock.patch.object(stopping, "site_of", return_value=SITE):
        assert (armed.may_stop(sys._getframe()), armed.breakpoint.enabled) == (False, True)


def test_a_feature_that_cannot_be_loaded_gives_an_error(monkeypatch):
    monkeypatch.setattr(registry, "load", mock.Mock(side_effect=OSError(24, "Too many open files")))
    with pytest.raises(RaydbgError, match="failed inside the job"):
        handlers.find("stuck.sample")


def test_an_operation_of_a_feature_that_is_not_there_is_named():
    with pytest.raises(RaydbgError, match=r"no operation 'hologram\.list'"):
        handlers.find("hologram.list")


def test_an_attach_in_an_unknown_mode_steals_nothing():
    debugger = mock.Mock()
    pause = debugger.find.return_value
    session = pause.session
    session.give_up.side_effect = lambda *_: setattr(pause, "session", None)
    attach.serve(debugger, mock.Mock(), Attach(id="k3x9", mode="other", steal=True))
    assert pause.session is session
