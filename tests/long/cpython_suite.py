"""CPython's own tests, from the interpreter's library, give the same results with the hook off, on and watching."""

import importlib.util
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support.world import HOOK, need

FILES = (
    "test_threading",
    "test_signal",
    "test_subprocess",
    "test_os",
    "test_multiprocessing_fork",
    "test_atexit",
    "test_importlib",
    "test_asyncio",
    "test.test_unittest.testmock" if sys.version_info >= (3, 12) else "unittest.test.testmock",
)
MODES = {"off": {}, "on": HOOK, "watching": {**HOOK, "RAYDBG_WATCH": "1"}}
LONGEST_SECONDS = 1500


def start(world, file, mode):
    folder = world.folder / mode
    folder.mkdir()
    if file.endswith("testmock"):  # It is no top-level test, so give it a name that the runner can find.
        world.write(f"from {file} import load_tests", f"{mode}/test_mock.py")
    which = ("--testdir", folder, "test_mock") if file.endswith("testmock") else (file,)
    command = (sys.executable, "-m", "test", "-v", "--junit-xml", folder / "results.xml", *which)
    return world.start(*command, env={**MODES[mode], "PYTHONUNBUFFERED": ""}, cwd=folder)


def outcomes(world, mode):
    cases = ElementTree.parse(world.folder / mode / "results.xml").iter("testcase")
    bad = ("error", "failure", "skipped")
    return {case.get("name"): next((each.tag for each in case if each.tag in bad), "passed") for case in cases}


@pytest.mark.timeout(LONGEST_SECONDS)
@pytest.mark.parametrize("file", FILES)
def test_the_results_are_the_same(world, broker, file):
    need(importlib.util.find_spec("test.test_os"), "a Python that comes with its tests")
    runs = {mode: start(world, file, mode) for mode in MODES}
    statuses = {mode: run.wait() for mode, run in runs.items()}
    results = {mode: outcomes(world, mode) for mode in MODES}
    print(f"\n{file}: {dict(Counter(results['off'].values()))}")
    assert Counter(results["off"].values())["passed"] > 0
    for mode in ("on", "watching"):
        assert (mode, results[mode].items() ^ results["off"].items()) == (mode, set())
        assert statuses[mode] == statuses["off"]
        assert "raydbg: " not in runs[mode].output
    world.processes[:] = [broker]  # Their logs are long, and are of use only after a difference.
