"""CPython's own tests, from the interpreter's library, give the same results with the hook off, on and watching.

Those of the language also pass once `raydbg.retry` has rewritten them.
"""

import importlib.util
import json
import shutil
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support.world import HOOK, need

FILES = (
    *("test_threading", "test_signal", "test_subprocess", "test_os", "test_multiprocessing"),
    *("test_atexit", "test_importlib", "test_asyncio", "test_mock"),
)
# Some installs have no top-level file for these tests, so each gets one here that loads the library's.
LOADERS = {
    "test_multiprocessing": "from test._test_multiprocessing import install_tests_in_module_dict as install\n"
    "install(globals(), 'fork')",
    "test_mock": f"from {'test.test_unittest' if sys.version_info >= (3, 12) else 'unittest.test'}.testmock "
    "import load_tests",
}
# This test's child lists every open descriptor, and a watched process has its link. docs/reliability.md says so.
SEES_THE_LINK = "test.test_subprocess.POSIXProcessTestCase.test_pass_fds_redirected"
MODES = {"off": {}, "on": HOOK, "watching": {**HOOK, "RAYDBG_WATCH": "1"}}
LONGEST_SECONDS = 1500


def start(world, file, mode):
    folder = world.folder / mode
    folder.mkdir()
    if file in LOADERS:
        world.write(LOADERS[file], f"{mode}/{file}.py")
    which = ("--testdir", folder, file) if file in LOADERS else (file,)
    command = (sys.executable, "-m", "test", "-v", "--junit-xml", folder / "results.xml", *which)
    return world.start(*command, env={**MODES[mode], "PYTHONUNBUFFERED": ""}, cwd=folder)


def outcomes(world, mode):
    cases = ElementTree.parse(world.folder / mode / "results.xml").iter("testcase")
    bad = ("error", "failure", "skipped")
    return {case.get("name"): next((child.tag for child in case if child.tag in bad), "passed") for case in cases}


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
        differing = {name for name, _ in results[mode].items() ^ results["off"].items()}
        assert (mode, differing - ({SEES_THE_LINK} if mode == "watching" else set())) == (mode, set())
        assert differing or statuses[mode] == statuses["off"]
        assert "raydbg: " not in runs[mode].output
    world.processes[:] = [broker]  # Their logs are long, and are of use only after a difference.


LANGUAGE = (
    *("test_grammar", "test_scope", "test_class", "test_descr", "test_with", "test_contextlib", "test_raise"),
    *("test_exceptions", "test_exception_variations", "test_generators", "test_yield_from", "test_coroutines"),
    *("test_asyncgen", "test_global", "test_property", "test_iter", "test_finalization", "test_weakref"),
)
RUNNER = """
    import json, sys, unittest
    class Result(unittest.TestResult):
        passed = []
        def addSuccess(self, test):
            self.passed.append(test.id())
    unittest.defaultTestLoader.loadTestsFromName("copied").run(Result())
    json.dump(Result.passed, open(sys.argv[1], "w"))
"""
# These read the `f_lineno` of a frame that an error has left, which is then that of its `def`. Tracebacks do not.
SEES_THE_REWRITING = "copied.PEP626Tests."


@pytest.mark.parametrize("file", LANGUAGE)
def test_rewritten_tests_pass_and_none_pauses(world, broker, file):
    """A copy of each file counts as the user's own, so `raydbg.retry` rewrites it."""
    need(importlib.util.find_spec("test.test_os"), "a Python that comes with its tests")
    shutil.copy(importlib.util.find_spec(f"test.{file}").origin, world.folder / "copied.py")
    runner = world.write(RUNNER, "runner.py")
    world.start(sys.executable, runner, "plain.json").finish()
    output = world.start(
        sys.executable, "-m", "raydbg.retry", runner, "retry.json", env={"RAYDBG_TIMEOUT": "1"}
    ).finish()
    plain, rewritten = (set(json.loads((world.folder / f"{name}.json").read_text())) for name in ("plain", "retry"))
    print(f"\n{file}: {len(rewritten)} of {len(plain)} pass")
    assert plain and not [name for name in plain - rewritten if not name.startswith(SEES_THE_REWRITING)]
    assert "raydbg: " not in output
