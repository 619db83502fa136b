"""Hydra, which catches a program's error itself."""

import sys

import pytest

from tests.support.world import HOOK

PROGRAM = """
    import hydra
    @hydra.main(version_base=None)
    def train(config):
        rate = config.rate
        if rate == 1:
            breakpoint()
        print("result", 1 / rate)
    train()
"""


def start(world, *arguments):
    return world.start(sys.executable, world.write(PROGRAM), *arguments, env={**HOOK, "RAYDBG_POST_MORTEM": "1"})


@pytest.mark.parametrize("full_error", ["0", "1"])
def test_post_mortem_stops_once_where_it_was_raised(world, broker, full_error):
    world.env["HYDRA_FULL_ERROR"] = full_error
    job = start(world, "+rate=0")
    (entry,) = world.ls(wait=1)
    assert (entry["function"], entry["line"]) == ("train", 7)
    assert "{'rate': 0}" in world.attach("all", "p config", "c")
    assert "Error executing job with overrides" in job.finish(1)


def test_a_sweep_stops_at_a_failed_run_and_then_at_a_breakpoint(world, broker):
    job = start(world, "--multirun", "+rate=0,1")
    assert world.ls(wait=1)[0]["reason"] == "exception"
    world.cli("continue", "all")
    assert world.ls(wait=1)[0]["reason"] == "breakpoint"
    world.attach("all", "rate = 4", "c")
    assert "result 0.25" in job.finish(1)
