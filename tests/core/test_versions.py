"""A peer that speaks another version of the protocol gets one refusal, which names both, and the job runs on."""

import shutil
from pathlib import Path

import pytest

import raydbg
from tests.support.world import eventually

BOTH = "version 3 of raydbg's protocol, and this side version 2"


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """The variables under which a process runs a copy of raydbg that speaks version 3."""
    folder = tmp_path_factory.mktemp("other")
    version = shutil.copytree(Path(raydbg.__file__).parent, folder / "raydbg") / "protocol" / "version.py"
    version.write_text(version.read_text().replace("PROTOCOL_VERSION = 2", "PROTOCOL_VERSION = 3"))
    return {"PYTHONPATH": str(folder)}


def test_a_broker_of_another_version_is_refused_and_stop_says_how_to_end_it(world, other):
    broker = world.broker(env=other)
    assert BOTH in world.error("ls", status=3)
    assert f"kill {broker.pid}" in world.error("broker", "stop", status=3)
    said = world.job("breakpoint()\nprint('ran on')", RAYDBG_TIMEOUT="2s").finish()
    assert (said.count(BOTH), "ran on" in said) == (1, True)


def test_a_pipe_whose_far_end_has_another_version_is_refused(world, other):
    assert BOTH in world.error("ls", "--via", f"env PYTHONPATH={other['PYTHONPATH']}", status=3)


def test_a_woken_job_of_another_version_is_refused_and_runs_on(world, other):
    job = world.job("import time\nprint('up')\nwhile True: time.sleep(0.01)", **other)
    job.says("up")
    assert BOTH in world.cli("eval", f"pid={job.pid}", "1", "--running", status=1)
    assert job.poll() is None


@pytest.mark.ray
@pytest.mark.exhaustive
def test_the_command_that_stop_prints_ends_rays_broker_of_another_version(on_ray, other):
    job = on_ray.job("import ray\nray.init()\nbreakpoint()")
    on_ray.ls(wait=1)
    on_ray.cli("continue", "all")
    job.finish()
    on_ray.run("sh", "-c", on_ray.error("broker", "stop", status=3, env=other).rpartition(" with: ")[2])
    eventually(lambda: not on_ray.client().scan(), "the broker to end")
