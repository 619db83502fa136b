"""A real Jupyter kernel, with and without Ray."""

import json
import sys

import pytest

from tests.support.world import HOOK, variant

# Runs each cell in a new kernel, and prints what the notebook would show.
NOTEBOOK = """
    import json, os, sys
    from jupyter_client import KernelManager
    variables, cells = json.loads(sys.argv[1])
    manager = KernelManager(transport="ipc", ip=f"/tmp/raydbg-kernel-{os.urandom(4).hex()}")
    manager.start_kernel(env={**os.environ, **variables})
    client = manager.client()
    client.start_channels()
    client.wait_for_ready()
    for cell in cells:
        assert client.execute_interactive(cell, allow_stdin=False)["content"]["status"] == "ok"
    manager.shutdown_kernel()
"""
TURN_ON = "%env PYTHONBREAKPOINT=raydbg.set_trace"
TASK = "@ray.remote\ndef work(value):\n    breakpoint()  # In a cell.\n    return value"
RESULT = "print('result', ray.get(work.remote(1)))"


def notebook(world, *cells, **variables):
    return world.start(sys.executable, world.write(NOTEBOOK), json.dumps([variables, cells]))


@pytest.mark.ray
@pytest.mark.parametrize(
    ("first", "variables"), [variant("pass", HOOK), (TURN_ON, {})], ids=["at the start", "by %env"]
)
def test_as_the_ray_driver(on_ray, first, variables):
    job = notebook(on_ray, "import ray", first, "ray.init()", TASK, RESULT, **variables)
    on_ray.ls(wait=1)
    assert "In a cell" in on_ray.attach("work", "ll", "value = 42", "c")
    assert "result 42" in job.finish()


@pytest.mark.ray
def test_set_after_ray_has_started_it_says_what_to_do(on_ray):
    job = notebook(on_ray, "import ray; ray.init()", TURN_ON, "import time; time.sleep(1)")
    assert "ray.shutdown(), and init again" in job.finish()


@pytest.mark.parametrize("call", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_a_breakpoint_in_the_kernel_itself(world, broker, call):
    job = notebook(world, TURN_ON, f"def work(value):\n    {call}\n    return value", "print('result', work(1))")
    world.ls(wait=1)
    assert "def work" in world.attach("work", "ll", "value = 42", "c")
    assert "result 42" in job.finish()
