"""No traceback, failure or thread goes unreported."""

import json
import sys

import pytest

from tests.support.world import TIMEOUT, eventually

FAILS = """
    import multiprocessing, raydbg, threading
    def work():
        raise ValueError("the " + "cause")
    def by_hand():
        try:
            work()
        except ValueError:
            raydbg.post_mortem()
            raise
    if __name__ == "__main__":
        {start}
"""
STARTS = {
    "program": "{}()",
    "thread": "thread = threading.Thread(target={}); thread.start(); thread.join()",
    "child": "child = multiprocessing.Process(target={}); child.start(); child.join(); print(child.exitcode)",
}


@pytest.mark.parametrize("place", STARTS)
def test_the_traceback_is_in_the_log_before_the_wait_and_as_python_prints_it(world, broker, place):
    job = world.job(FAILS.format(start=STARTS[place].format("work")), RAYDBG_POST_MORTEM="1")
    assert "\nValueError: the cause\n" in job.says("Attach with")
    world.cli("continue", "all")
    bare = world.start(sys.executable, world.folder / "job.py")
    lines = job.finish(bare.wait(TIMEOUT)).splitlines(True)
    assert "".join(line for line in lines if not line.startswith("raydbg: ")) == bare.output


@pytest.mark.parametrize("place", ["program", "thread"])
def test_an_error_that_is_raised_again_after_post_mortem_is_printed_once(world, mode, place):
    job = world.job(FAILS.format(start=STARTS[place].format("by_hand")), **mode)
    assert "in by_hand\n" in job.says("Attach with")
    world.cli("continue", "all")
    assert job.finish(int(place == "program")).count("\nValueError: the cause\n") == 1


@pytest.mark.ray
def test_a_ray_tasks_traceback_is_in_the_log_before_the_wait(on_ray):
    source = "import ray\n@ray.remote\ndef work(): raise ValueError('the ' + 'cause')\nray.wait([work.remote()])"
    job = on_ray.job(source, RAYDBG_POST_MORTEM="1")
    on_ray.ls(wait=1)
    assert "in work\n" in job.says("Attach with")
    on_ray.cli("continue", "all")
    job.finish()


@pytest.mark.parametrize("kind", ["ValueError", "Own"])
def test_threads_that_fail_one_after_another_each_pause(world, broker, kind):
    job = world.job(
        f"""
        import threading
        class Own(Exception): pass
        def work(): raise {kind}
        for _ in range(12):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        """,
        RAYDBG_POST_MORTEM="1",
    )
    client = world.client()
    for _ in range(12):
        client.resume(client.ls(wait=1, timeout=TIMEOUT)[0].id)
    job.finish()


def test_stacks_counts_what_it_leaves_out_and_keeps_the_odd_thread(world, broker):
    job = world.job(
        """
        import threading
        never = threading.Event()
        def usual(): never.wait()
        def odd(depth): odd(depth - 1) if depth else print("up") or never.wait()
        for _ in range(250):
            threading.Thread(target=usual).start()
        threading.Thread(target=odd, args=(150,)).start()
        never.wait()
        """,
        RAYDBG_WATCH="1",
    )
    job.says("up")
    world.ls("--running", wait=1)
    eventually(lambda: "(52 more threads, at the same places as others)" in world.cli("stacks"))
    assert all(text in world.cli("stacks") for text in ("odd  job.py:4", " more frames)"))
    threads = json.loads(world.cli("stacks", "--json"))["processes"][0]["threads"]
    assert (len(threads), threads[-1]["left_out"]) == (201, 52)


def test_the_children_of_a_fork_server_are_seen_and_the_server_is_not(world, broker):
    source = """
        import multiprocessing, os, time
        def work():
            print(f"pid {os.getpid()}")
            while not os.path.exists("go"):
                time.sleep(0.01)
            raise ValueError
        if __name__ == "__main__":
            multiprocessing.get_context("forkserver").Process(target=work).start()
    """
    job = world.job(source, RAYDBG_WATCH="1", RAYDBG_POST_MORTEM="1")
    child = int(job.says("pid").split()[1])
    assert {entry["pid"] for entry in world.ls("--running", wait=2)} == {job.pid, child}
    assert world.cli("stacks").startswith("2 processes\n")
    (world.folder / "go").touch()
    assert [(entry["pid"], entry["reason"]) for entry in world.ls(wait=1)] == [(child, "exception")]
