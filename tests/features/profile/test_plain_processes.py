"""`raydbg profile` on jobs with no framework, read from outside and from inside. These run on each Python."""

import json
import re
import sys

import psutil
import pytest

from tests.support import hangs
from tests.support.seccomp import SECCOMP
from tests.support.world import HOOK, eventually

from .support import profile, share_of

BOTH_WAYS = pytest.mark.parametrize("may_read", [True, False], ids=["outside", "inside"])
# Each part lasts for a set time, so that the shares hold on a busy machine too.
THREE_PARTS = """
    def crunch(end):
        while time.monotonic() < end:
            sum(range(300))
    def rest():
        time.sleep(0.06)
    def fetch(source):
        source.read(1)
    def feed(sink):
        while os.read(sink[0], 1):
            time.sleep(0.06)
            os.write(sink[1], b"x")
    (asked, ask), (answers, answer) = os.pipe(), os.pipe()
    threading.Thread(target=feed, args=((asked, answer),), daemon=True).start()
    source = open(answers, "rb", 0)
    say("up")
    while not is_free():
        crunch(time.monotonic() + 0.12)
        rest()
        os.write(ask, b"x")
        fetch(source)
    say("done")
"""


def start(world, source, **variables):
    job = world.start(sys.executable, hangs.write(world, source), env={**HOOK, **variables})
    hangs.is_up(job)
    return job


@BOTH_WAYS
def test_the_shares_of_computing_reading_and_sleeping(world, may_read):
    job = start(world, THREE_PARTS)
    found = profile(world, seconds=4, may_read=may_read)
    (process,) = found["processes"]
    assert (process["pid"], process["from_inside"], found["suspects"]) == (job.pid, not may_read, [])
    wanted = {"data": 0, "compute": 0.5, "collective": 0, "io": 0.25, "other": 0.25}
    assert process["phases"] == pytest.approx(wanted, abs=0.12)
    assert sum(process["phases"].values()) == pytest.approx(1, abs=0.01)
    assert [share_of(name, process) for name in ("crunch", "rest", "fetch")] == pytest.approx(
        [0.5, 0.25, 0.25], abs=0.12
    )
    assert process["functions"][0]["file"] == str(world.folder / "job.py")
    hangs.release(world)
    assert job.finish() == "up\ndone\n"


@BOTH_WAYS
def test_garbage_collection_that_no_stack_shows(world, may_read):
    source = """
        import gc
        kept = [[] for _ in range(300_000)]
        say("up")
        while not is_free():
            batch = [[] for _ in range(200_000)]
        say(f"callbacks: {gc.callbacks}")
    """
    job = start(world, source)
    found = profile(world, seconds=3, may_read=may_read)
    assert "is slowed by garbage collection" in found["text"]
    assert 0.2 < found["processes"][0]["gc"] < 1
    hangs.release(world)
    assert "callbacks: []" in job.finish()


def test_garbage_collection_that_every_look_finds(world):
    source = """
        import gc
        kept = [[] for _ in range(300_000)]
        say("up")
        while True:
            gc.collect()
    """
    start(world, source)
    assert profile(world, seconds=1)["processes"][0]["gc"] > 0.9


def test_the_collections_of_a_python_that_exits_are_not_counted(world):
    source = """
        import psutil
        kept = [[] for _ in range(3_000_000)]
        kept.append(kept)
        say("up")
        while f"--pid={os.getpid()}" not in str([found.info for found in psutil.process_iter(["cmdline"])]):
            time.sleep(0.1)
        time.sleep(0.6)
    """
    start(world, source)
    assert "garbage" not in profile(world, seconds=5)["text"]


def test_a_job_that_makes_no_garbage_is_said_to_collect_none(world):
    start(world, THREE_PARTS)
    assert profile(world, seconds=1)["processes"][0]["gc"] < 0.02


def test_threads_that_take_the_gil_from_each_other(world):
    source = """
        def tokenize():
            while True:
                sum(range(300))
        def train():
            while True:
                sum(range(300))
        threading.Thread(target=tokenize, name="ahead", daemon=True).start()
        threading.Thread(target=train, name="trainer", daemon=True).start()
        say("up")
        threading.Event().wait()
    """
    start(world, source)
    found = profile(world, seconds=3)
    assert re.search(
        r"contended GIL.*thread (ahead|trainer) waits for the GIL.*runs meanwhile", found["text"], re.DOTALL
    )
    assert found["processes"][0]["thread"] in ("ahead", "trainer")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="py-spy cannot tell threads apart that have the same ident")
def test_a_thread_that_has_ended_is_not_counted_until_the_end(world):
    source = """
        def brief():
            time.sleep(0.1)
        say("up")
        while True:
            threading.Thread(target=brief).start()
            time.sleep(1)
    """
    start(world, source)
    profile(world, "--output", "trace.json", seconds=3)
    events = json.loads((world.folder / "trace.json").read_text())["traceEvents"]
    assert 0 < max(event["dur"] for event in events if event["name"] == "brief") < 500_000


def test_a_pools_workers_are_followed_though_they_start_meanwhile(world):
    source = """
        import multiprocessing
        def resize_image(number):
            time.sleep(0.5)
        say("up")
        while True:
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.map(resize_image, range(4))
    """
    start(world, source)
    found = profile(world, seconds=4)
    assert re.search(r"In its workers, \d+% of the time goes to resize_image", found["text"])
    assert len(found["processes"]) > 3


@BOTH_WAYS
def test_a_librarys_thread_is_not_the_users_for_the_methods_that_python_generates(world, may_read):
    source = """
        import collections, dataclasses, itertools
        Point = collections.namedtuple("Point", "x")
        Box = dataclasses.make_dataclass("Box", ["x"])
        made = map(Box, map(Point, itertools.count()))
        threading.Thread(target=collections.Counter, args=(map(type, made),), daemon=True).start()
        def await_the_end():
            threading.Event().wait()
        say("up")
        await_the_end()
    """
    start(world, source)
    (process,) = profile(world, may_read=may_read)["processes"]
    assert (process["thread"], share_of("await_the_end", process)) == ("MainThread", 1)


@BOTH_WAYS
def test_an_event_loop_that_mostly_waits_does_not_stand_for_the_process(world, may_read):
    source = """
        import asyncio
        def crunch(seconds):
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                sum(range(300))
        async def report():
            while True:
                crunch(0.05)
                await asyncio.sleep(0.5)
        def train():
            while True:
                crunch(0.2)
                threading.Event().wait(0.2)
        threading.Thread(target=asyncio.run, args=(report(),), name="reporter", daemon=True).start()
        threading.Thread(target=train, name="trainer", daemon=True).start()
        say("up")
        threading.Event().wait()
    """
    start(world, source)
    (process,) = profile(world, may_read=may_read)["processes"]
    assert process["thread"] == "trainer"


def test_a_selector_narrows_what_is_shown_but_not_what_is_compared(world):
    for rank in range(2):
        start(
            world, "say('up'); wait_for_go()", RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="1"
        )
    found = profile(world, "rank=1", seconds=1)
    assert [process["rank"] for process in found["processes"]] == [1]
    assert "In ranks 0-1," in found["text"]


def test_a_paused_job_is_said_to_be_paused(world, broker):
    world.job("breakpoint()")
    world.ls(wait=1)
    assert "There was a pause in" in profile(world, seconds=1)["text"]


def test_through_a_broker_alone_a_process_records_itself(world, broker):
    start(world, THREE_PARTS, RAYDBG_WATCH="1")
    world.ls("--running", wait=1)
    found = profile(world, "--address", world.address(), "--torch")
    (process,) = found["processes"]
    assert (process["from_inside"], process["functions"][0]["function"]) == (True, "crunch")
    assert "--torch needs a route that reaches the job's nodes" in found["text"]


def test_a_job_that_ends_meanwhile_gives_what_was_seen(world):
    job = start(world, THREE_PARTS)
    asking = world.start("raydbg", "profile", "--for", "4m")
    eventually(lambda: "Sampling for 4m" in asking.output, lambda: asking.output)
    job.kill()
    assert re.search(r"crunch.*The job ended meanwhile", asking.finish(), re.DOTALL)


def test_no_py_spy_outlives_a_command_that_is_killed(world):
    job = start(world, THREE_PARTS)
    asking = world.start("raydbg", "profile", "--for", "4m")

    def recorders():
        commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
        return [command for command in commands if f"--pid={job.pid}" in command]

    eventually(recorders)
    asking.kill()
    eventually(lambda: not recorders())
    assert job.poll() is None


def test_with_no_hook_and_no_reading_it_says_what_to_do(world):
    world.start(sys.executable, hangs.write(world, THREE_PARTS), env={"RANK": "0"}).says("up")
    command = [sys.executable, world.write(SECCOMP, "seccomp.py"), "no-reading", "raydbg", "profile", "--for", "1"]
    assert re.search(
        r"could be sampled.*forbids reading it.*PYTHONBREAKPOINT", world.run(*command, status=1).stderr, re.DOTALL
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--for", "2h"], "--for takes from 0.1s to 5m"),
        (["--output", "x.svg"], "--output takes a file that ends in .json for a trace, or .html"),
        (["--output", "nowhere/x.json"], "there is no folder nowhere"),
    ],
)
def test_bad_input_is_refused_before_any_job_is_looked_for(world, arguments, message):
    assert message in world.error("profile", *arguments, status=2)
