"""Once the job runs, raydbg adds no variable and removes none: that can crash a thread that is inside `getenv`."""

import sys

import pytest

from tests.support.editor import Gateway
from tests.support.world import HOOK, eventually

# Notes each change to the set of names. Where a library changes some itself, PREFIX leaves those out.
NOTES_CHANGES = """
import os, sys
PREFIX, changed = b"", []
def note(event, arguments):
    if event == "os.unsetenv" or (event == "os.putenv" and arguments[0] not in os.environb):
        if arguments[0].startswith(PREFIX):
            changed.append(arguments[0])
sys.addaudithook(note)
"""


@pytest.mark.ray
def test_in_a_ray_driver_which_still_tells_its_children_the_job(on_ray):
    source = """
PREFIX = b"RAYDBG_"
import ray, subprocess
ray.init()
told = subprocess.check_output(["printenv", "RAYDBG_RAYJOB"], text=True)
print("result", changed, told.startswith(ray.get_runtime_context().get_job_id()))
"""
    assert "result [] True" in on_ray.job(NOTES_CHANGES + source).finish()


@pytest.mark.ray
def test_in_a_ray_driver_that_has_removed_our_variables(on_ray):
    source = """
PREFIX = b"RAYDBG_"
for name in ("RAYDBG_RAYJOB", "RAYDBG_RAYCLUSTER"):
    os.environ.pop(name, None)
changed.clear()
import ray
print("result", ray.get(ray.remote(lambda: 7).remote()), changed)
"""
    assert "result 7 []" in on_ray.job(NOTES_CHANGES + source).finish()


def test_around_pytest_raises(world):
    source = """
PREFIX = b"RAYDBG_"
import pytest
def test_it():
    with pytest.raises(ZeroDivisionError):
        1 / 0
    assert changed == []
"""
    file = world.write(NOTES_CHANGES + source, "test_it.py")
    variables = {**HOOK, "RAYDBG_POST_MORTEM": "1", "RAYDBG_TIMEOUT": "0"}
    assert "1 passed" in world.start(sys.executable, "-m", "pytest", file, env=variables).finish()


def test_at_a_snapshot_and_in_an_editor(world, broker):
    job = world.job(NOTES_CHANGES + "import raydbg\nraydbg.snapshot()\nbreakpoint()\nprint('result', changed)")
    eventually(world.ls)
    editor = Gateway(world).editor().attach()
    editor.stop()
    assert editor.value("PREFIX") == "b''"
    editor.ask("disconnect")
    assert "result []" in job.finish()
