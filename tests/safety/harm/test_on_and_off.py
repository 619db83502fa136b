"""Real workloads give the same results, exit status and output with the hook on as with it off."""

import re

import pytest

from tests.support import workloads
from tests.support.world import HOOK

MARKS = {
    "ddp": [pytest.mark.torch],
    "loader": [pytest.mark.torch, pytest.mark.exhaustive],
    "ray_retries": [pytest.mark.ray],
}


def lines_of(log):
    """Without what differs between any two runs: times, process ids, and the order in which processes write."""
    return sorted(re.sub(r"pid=\d+|\[W\d+ [\d:.]+", "", log).splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, [])) for name in workloads.STATUS_OF])
def test_the_hook_makes_no_difference(world, name):
    off, on = (workloads.start(world, name, variables).finish(workloads.STATUS_OF[name]) for variables in ({}, HOOK))
    assert "result " in off
    assert lines_of(on) == lines_of(off)
    assert not (world.home / "snapshots").exists()
