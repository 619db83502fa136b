"""A peer that speaks another version of the protocol gets one refusal, which names both, and the job runs on."""

import io
import shutil
import time
from pathlib import Path

import pytest

import raydbg
from raydbg.client.core.routes import stdio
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


def test_a_far_end_has_named_its_own_version_by_the_time_that_it_refuses():
    written, refused_after = [], []

    class SlowSink(io.BytesIO):
        def write(self, data):
            time.sleep(0.2)
            written.append(data)

    source = io.BytesIO(b"raydbg3 \n")
    with stdio.bridge(source, SlowSink(), on_other_version=lambda _: refused_after.append(list(written))) as sock:
        assert sock.recv(1) == b""
    assert refused_after == [[b"\n" + stdio.MARKER + b"\n"]]


def test_a_version_that_is_read_only_after_the_command_has_ended_is_not_lost():
    command = stdio.Command(["sh", "-c", "(sleep 0.3; echo 'raydbg3 ') 2>/dev/null & exit 0"])
    assert (command.answers(10), command.other_version) == (False, 3)
    command.stop()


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
