"""Tests that are run by pytest, with and without xdist and pytest-timeout."""

import pytest

from tests.support.world import HOOK, eventually

WITH_AND_WITHOUT_XDIST = pytest.mark.parametrize("options", [(), ("-n", "1")], ids=["plain", "xdist"])


def start(world, source, *options, **variables):
    file = world.write(source, "test_it.py")
    return world.start("pytest", "-p", "no:cacheprovider", *options, file, env={**HOOK, **variables})


def next_pause(world, job):
    client = world.client()
    found = eventually(lambda: (client.scan() and client.ls()) or job.poll() is not None, lambda: job.output)
    assert found is not True, job.output
    return found[0]


@WITH_AND_WITHOUT_XDIST
def test_each_entry_point_says_so_past_the_capture_and_changes_the_result(world, broker, options):
    calls = ("breakpoint()", "pdb.set_trace()", "pytest.set_trace()")
    tests = [f"def test_{n}():\n    value = 1\n    {call}\n    assert value == 2\n" for n, call in enumerate(calls)]
    job = start(world, "import pdb, pytest\n" + "".join(tests), *options)
    for number in range(len(calls)):
        job.says(f"raydbg: test_{number} paused at")
        assert "4\n" in world.attach(f"test_{number}", "value = 2", "print(value * 2)")
        world.cli("continue", f"test_{number}")
    assert "3 passed" in job.finish()


@WITH_AND_WITHOUT_XDIST
def test_post_mortem_stops_on_failed_tests_and_on_nothing_that_is_expected(world, broker, options):
    source = """
        import concurrent.futures, subprocess, sys, unittest, pytest
        def test_expected():
            with pytest.raises(ZeroDivisionError):
                concurrent.futures.ThreadPoolExecutor().submit(lambda: 1 / 0).result()
            with pytest.raises(subprocess.CalledProcessError):
                subprocess.run([sys.executable, "-c", "1 / 0"], check=True)
        @pytest.mark.xfail
        def test_known():
            assert False
        def test_skipped():
            pytest.skip()
        @pytest.fixture
        def resource():
            held = ["open"]
            yield held
            held.clear()
        def test_assertion(resource):
            assert not resource
        def test_did_not_raise(resource):
            with pytest.raises(ValueError):
                pass
        class Old(unittest.TestCase):
            def test_unittest(self, resource=["open"]):
                self.assertFalse(resource)
    """
    job = start(world, source, *options, RAYDBG_POST_MORTEM="1")
    for name in ("test_assertion", "test_did_not_raise", "test_unittest"):
        assert next_pause(world, job).function == name
        assert "['open']\n" in world.attach("all", "p resource")
        world.cli("continue", "all")
    assert "3 failed, 1 passed, 1 skipped, 1 xfailed" in job.finish(1)


def test_the_option_for_pdb_stops_once(world, broker):
    job = start(world, "def test_it():\n    assert 0", "--pdb", RAYDBG_POST_MORTEM="1")
    assert next_pause(world, job).function == "test_it"
    world.cli("continue", "all")
    assert "1 failed" in job.finish(1)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["signal", "thread"])
def test_a_time_out_spares_a_held_test_and_still_ends_one_that_hangs(world, broker, method):
    source = """
        import time
        def test_held():
            breakpoint()
        def test_hangs():
            print("hanging")
            time.sleep(600)
    """
    job = start(world, source, "-v", "--timeout=3", f"--timeout-method={method}")
    world.ls(wait=1)
    world.attach("all", "time.sleep(4)", "c")
    said = job.finish(1)
    assert ("PASSED" in said, "Timeout" in said, "hanging" in said) == (True, True, True)


@pytest.mark.ray
def test_a_ray_tasks_expected_error_passes_and_its_pause_holds_the_test(on_ray):
    source = """
        import pytest, ray
        @pytest.fixture(scope="module")
        def divide():
            ray.init()
            return ray.remote(lambda by: 1 / by)
        def test_expected(divide):
            result = divide.remote(0)
            with pytest.raises(ZeroDivisionError):
                ray.get(result)
        @pytest.mark.timeout(12, func_only=True)
        def test_unexpected(divide):
            ray.get(divide.remote("a"))
    """
    job = start(on_ray, source, RAYDBG_POST_MORTEM="1")
    assert next_pause(on_ray, job).exception.startswith("TypeError")
    on_ray.attach("all", "__import__('time').sleep(12)", "c")
    assert ("1 failed, 1 passed" in job.finish(1), "Timeout" in job.output) == (True, False)


CAPTURES = """
    def test_it(capfd):
        print("before")
        {call}
        print("after")
        assert capfd.readouterr() == ("before\\nafter\\n", "")
"""


@pytest.mark.parametrize(("call", "option"), [("pass", "--trace"), ("breakpoint()", "-s"), ("breakpoint()", "-q")])
def test_what_a_test_captures_is_its_own(world, broker, call, option):
    job = start(world, CAPTURES.format(call=call), option)
    job.says("raydbg: test_it paused")
    world.cli("continue", "all")
    assert "1 passed" in job.finish()


def test_with_no_broker_a_terminal_gets_pytests_own_pdb(world):
    file = world.write(CAPTURES.format(call="breakpoint()"), "test_it.py")
    terminal = world.terminal("pytest", "-p", "no:cacheprovider", file, env=HOOK)
    terminal.enter("p 6 * 7")
    terminal.shows("42")
    terminal.enter("c")
    assert "1 passed" in terminal.finish()
