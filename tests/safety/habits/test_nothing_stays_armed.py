"""Whatever could stop a job later is listed, can be taken back, and goes with the client that set it."""

import json

import psutil
import pytest

from tests.support.world import TIMEOUT, eventually

BLOCKED = "print('up')\nopen('gate').read()\nprint('through')"


@pytest.fixture
def blocked(world, broker):
    def start(**variables):
        world.run("mkfifo", "gate")
        job = world.job(BLOCKED, RAYDBG_WATCH="1", **variables)
        job.says("up")
        world.ls("--running", wait=1)
        assert "it will pause when that returns" in world.client().pause("all", deadline=1)[0].error
        return job

    return start


def test_a_request_that_has_not_landed_is_listed_and_continue_takes_it_back(world, blocked):
    job = blocked()
    assert [(entry["state"], entry["line"], bool(entry["resumes_at"])) for entry in world.ls()] == [
        ("pausing", 2, True)
    ]
    assert "job.py:2  pausing" in world.cli("ls")
    assert "only 0 of 1 matched" in world.error("ls", "--wait", "1", "--timeout", "0.2")
    assert "now will not" in world.cli("continue", "all")
    assert (world.ls(), [entry["state"] for entry in world.ls("--running")]) == ([], ["running"])
    (world.folder / "gate").write_text("")
    assert job.finish() == "up\nthrough\n"


def test_a_request_expires(world, blocked):
    job = blocked(RAYDBG_TIMEOUT="2")
    job.says("it will not pause")
    eventually(lambda: world.ls() == [])
    (world.folder / "gate").write_text("")
    assert job.finish().endswith("it will not pause\nthrough\n")


LOOP = """
    import os, time
    breakpoint()
    while not os.path.exists("go"):
        time.sleep(0.01)
    for turn in range(3):
        last = turn
    print("ok")
"""


@pytest.mark.parametrize(
    "leaving", [["q"], ["detach"], ["commands", "p turn", "n", "q"], ["c"], ["until 7"]], ids=" ".join
)
def test_what_a_prompt_has_set_stops_nothing_once_it_has_left(world, broker, leaving):
    job, session = world.session(LOOP)
    session.run("b 6")
    for command in leaving[:-1]:
        session.run(command)
    session.send(leaving[-1])
    eventually(lambda: session.event(0.1) is None and (session.running or session.ended))
    session.close()
    if not session.running:
        world.cli("continue", "all")
    eventually(lambda: psutil.Process(job.pid).num_threads() == 1)
    (world.folder / "go").touch()
    assert job.finish().endswith("ok\n")


def test_a_prompt_that_comes_back_finds_its_breakpoints(world, broker):
    world.job(LOOP)
    (world.folder / "go").touch()
    world.ls(wait=1)
    world.attach("all", "b 6", "q")
    assert "job.py(6)" in world.attach("all", "c")


@pytest.mark.parametrize("last", ["c", "detach"])
def test_a_new_client_can_clear_commands_that_would_run_on(world, broker, last):
    job, session = world.session(LOOP)
    commands = ["b 6", "commands", last]
    if last != "c":
        commands.append("end")
    for command in commands:
        session.run(command)
    session.send("c")
    eventually(lambda: session.event(0.1) is None and session.running)
    session.close(keep=True)  # As a client that is killed leaves.
    eventually(lambda: world.ls("--running")[0]["holder"] is None)
    (world.folder / "go").touch()
    world.ls(wait=1)
    assert "Deleted breakpoint 1" in world.attach("all", "cl 1", "c")
    assert job.finish().endswith("ok\n")


def test_ctrl_c_gets_a_prompt_past_commands_that_run_on(world, broker):
    _, session = world.session("breakpoint()\nwhile True: spinning = 1")
    for command in ("b 2", "commands", "silent", "c"):
        session.run(command)
    session.send("c")
    eventually(lambda: session.event(0.1) and session.running)
    session.interrupt()
    eventually(lambda: [*iter(lambda: session.event(0), None)] and session.prompt)
    assert "Deleted" in session.run("cl 1")


def test_the_skip_counts_of_a_job_leave_with_it(world, broker):
    source = "import signal\nfor _ in range(3): breakpoint()\nprint('through')\nsignal.pause()"
    jobs = [world.job(source, f"{name}.py") for name in ("plain", "whole")]
    world.client().ls(wait=2, timeout=TIMEOUT)
    world.cli("continue", "plain.py", "--mute")
    world.cli("continue", "whole.py", "--mute", "--job")
    eventually(lambda: world.cli("ls").count("Skipped 2 hits") == 2)
    for job in jobs:
        job.kill()
    eventually(lambda: "Skipped" not in world.cli("ls"))
    assert [mute["file"][-8:] for mute in json.loads(world.cli("mutes", "--json"))] == ["whole.py"]
