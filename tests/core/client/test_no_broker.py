"""A job has only the variable set, and the first command that looks for its pause starts a broker."""

import json
import os
import signal

import psutil
import pytest

from raydbg.client.core.sessions import reconnect
from raydbg.common.errors import RaydbgError
from tests.support.world import eventually

JOB = "answer = 6 * 7\nbreakpoint()\nprint('got', answer)\n"
LOOKING = "keeps looking for a broker"


def brokers(world):
    return json.loads(world.cli("broker", "list", "--json"))


def requests(world):
    return list(world.home.glob("broker-requests/*.json"))


def test_each_command_finds_the_pause_and_the_job_starts_and_opens_nothing(world):
    job = world.job(JOB)
    job.says("Attach with: raydbg attach")
    process = psutil.Process(job.pid)
    assert (process.children(), process.net_connections(), brokers(world)) == ([], [], [])
    commands = {
        ("ls",): "job.py:2",
        ("eval", "all", "answer"): "42",
        ("jobs", "--json"): '"pauses": 1',
        ("doctor", "--via", "env"): "1 pause in 1 running job",
        ("attach", "-c", "answer += 1", "-c", "p answer"): "43",
        ("continue", "all"): "continued",
    }
    for command, wanted in commands.items():
        eventually(lambda: requests(world))
        assert wanted in world.cli(*command)
        world.cli("broker", "stop")
    assert "got 43" in job.finish()
    assert sorted(file.name for file in world.home.rglob("*")) == ["broker.log", "brokers", "identity.json"]


def test_many_ranks_and_several_commands_at_once_get_one_broker_and_a_whole_list(world):
    ranks = """
        import os
        for rank in range(24):
            if os.fork() == 0:
                os.environ.update(RANK=str(rank), WORLD_SIZE="24")
                breakpoint()
                os._exit(0)
        os.wait()
    """
    world.job(ranks)
    eventually(lambda: len(requests(world)) == 24)
    commands = [world.start("raydbg", "ls", "--json") for _ in range(3)]
    assert [len(json.loads(command.finish())) for command in commands] == [24] * 3
    assert (len(brokers(world)), requests(world)) == (1, [])


def test_a_job_that_does_not_pause_or_whose_pause_has_timed_out_leaves_no_request(world):
    watched = world.job("import time\nprint('up')\ntime.sleep(600)\n", "watched.py", RAYDBG_WATCH="1")
    watched.says("up")
    said = world.job(JOB, RAYDBG_TIMEOUT="1", RAYDBG_SNAPSHOTS="0").finish()
    assert (LOOKING in said, "got 42" in said) == (True, True)
    assert not (world.home / "broker-requests").exists()
    assert "no pause was found" in world.error("ls", status=3)
    assert brokers(world) == []


def test_the_request_of_a_killed_process_starts_nothing_and_is_removed(world):
    job = world.job(JOB)
    (file,) = eventually(lambda: requests(world))
    elsewhere = file.with_name("elsewhere.json")
    elsewhere.write_text(json.dumps({**json.loads(file.read_text()), "host": "another"}))
    os.utime(elsewhere, (0, 0))
    job.kill()
    job.wait()
    assert "no pause was found" in world.error("ls", status=3)
    assert (requests(world), brokers(world)) == ([], [])


def test_a_pause_that_does_not_dial_is_counted_and_not_passed_over(world):
    stopped = world.job(JOB)
    eventually(lambda: requests(world))
    stopped.send_signal(signal.SIGSTOP)
    listed = world.run("raydbg", "ls")
    assert ("No paused tasks" in listed.stdout, "no broker lists 1 paused process" in listed.stderr) == (True, True)
    stopped.send_signal(signal.SIGCONT)
    assert len(world.ls(wait=1)) == 1


def test_a_home_that_cannot_be_written_is_named(world):
    world.job("import time\nprint('up')\nwhile True:\n    time.sleep(0.05)\n").says("up")
    said = world.run("raydbg", "pause", "all", env={"RAYDBG_HOME": "/proc/nowhere"}, status=1)
    assert "set RAYDBG_HOME to a folder that can be written" in said.stderr


def test_a_second_pause_says_how_to_attach_though_the_first_ones_broker_has_gone(world):
    job = world.job("""
        import os, time
        breakpoint()
        while not os.path.exists("go"):
            time.sleep(0.01)
        breakpoint()
    """)
    job.says("Attach with")
    world.cli("continue", "all")
    world.cli("broker", "stop")
    (world.folder / "go").touch()
    eventually(lambda: job.output.count("Attach with") == 2, lambda: job.output)
    assert "refused" not in job.output


def test_a_session_ends_when_its_process_and_broker_end_together(world, monkeypatch):
    monkeypatch.setattr(reconnect, "_REQUEST_SECONDS", 0.2)
    job, session = world.session(JOB)
    job.send_signal(signal.SIGSTOP)  # So that the broker cannot report its end, as when Slurm cancels both.
    world.cli("broker", "stop")
    job.kill()
    with pytest.raises(RaydbgError, match="its job has probably ended"):
        session.run("answer")
