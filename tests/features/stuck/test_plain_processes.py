"""Node agents on the host that the command runs on: what they find, what `why` says, and what they leave alone."""

import json
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from raydbg.node_agent import environment, symbols
from raydbg.node_agent.processes import Process
from tests.support import hangs
from tests.support.world import HOOK, command_of, eventually, has_ended


def alone(world, case, *, env=HOOK, name="job.py", **more):
    file = hangs.write(world, hangs.ALONE, f"alone({case!r})", name=name)
    job = world.start(sys.executable, file, env={**env, **more})
    hangs.is_up(job)
    return job


@pytest.mark.parametrize(
    ("case", "verdict", "said"),
    [
        ("locks", "deadlock", "ann waits for `theirs`, which bob holds, at job.py:19"),
        ("conditions", "deadlock", "bob waits for `theirs`, which ann holds, at job.py:19"),
        ("heartbeat", "blocked", "polls at job.py:8 in wait_for_go"),
        ("signalled", "blocked", "/gate at job.py:10 in read_the_gate"),
        ("io", "blocked", "/gate at job.py:10 in read_the_gate"),
        ("gil", "blocked", "holds the GIL at job.py:12 in hold_the_gil"),
        ("busy", "healthy", "computes"),
    ],
)
def test_why_with_only_the_hook_on(world, case, verdict, said):
    job = alone(world, case)
    found, suspects, text = hangs.why(world, "--sample", "1")
    assert found == verdict
    assert suspects == ([] if case == "busy" else ["job.py"])
    assert said in text
    assert job.poll() is None
    hangs.release(world)
    assert job.finish() == f"up\n{case} is through\n"


def test_a_process_with_no_hook_is_named_but_read_only_by_its_pid(world):
    job = alone(world, "io", env={})
    assert f"job.py (pid={job.pid}); name one by its pid" in world.error("stacks", status=3)
    assert "read_the_gate  job.py:10" in world.cli("stacks", f"pid={job.pid}")
    assert "case = 'io'" in world.cli("stacks", f"pid={job.pid}", "--locals")
    job.send_signal(signal.SIGSTOP)
    assert "is stopped by a signal" in hangs.why(world, f"pid={job.pid}", "--sample", "0.5")[2]
    job.send_signal(signal.SIGCONT)
    hangs.release(world)
    job.finish()


def test_a_watched_process_that_holds_the_gil_is_read_from_outside(world, broker):
    job = alone(world, "gil", RAYDBG_WATCH="1")
    (entry,) = world.ls("--running", wait=1)
    (group,) = json.loads(world.cli("stacks", "--json", "--deadline", "1"))["processes"]
    assert (group["ids"], group["error"]) == ([entry["id"]], None)
    assert [thread["holds_gil"] for thread in group["threads"]] == [True]
    hangs.release(world)
    assert job.finish()


def test_a_sample_shows_who_moves(world):
    for rank, case in enumerate(("io", "busy")):
        alone(world, case, name=f"{case}.py", RANK=str(rank), MASTER_ADDR="here", MASTER_PORT="1")
    tree = world.cli("stacks", "--sample", "1")
    stuck, moving = sorted(tree.split("- <module>")[1:], key=lambda branch: "rank 1" in branch)
    assert ("rank 0 (100%)" in stuck, "(never woke)" in stuck, "(never woke)" in moving) == (True, True, False)
    assert "give only one" in world.error("stacks", "--sample", "1", "--locals", status=2)
    assert "from 0.1s to 5m" in world.error("why", "--sample", "never", status=2)


def test_several_jobs_are_listed_and_left_alone_until_one_is_named(world):
    jobs = [alone(world, "busy", SLURM_JOB_ID=number, RANK="0") for number in ("7", "8")]
    other_home = alone(world, "busy", HOME="/", RAYDBG_HOME="/nowhere", SLURM_JOB_ID="9")
    assert [(row["id"], row["hook"]) for row in json.loads(world.cli("jobs", "--json"))] == [
        ("7", True),
        ("8", True),
    ]
    for command in (("pause", "rank=0"), ("eval", "rank=0", "os._exit(1)", "--running"), ("why", "rank=0")):
        said = world.error(*command)
        assert "2 jobs match" in said
        assert "  job=8,rank=0  job.py" in said
    assert world.cli("eval", "job=8,rank=0", "os.getpid()", "--running").split()[0] == str(jobs[1].pid)
    assert "set a variable" in world.error("eval", "job=8", "total = 1", "--running", status=2)
    hangs.release(world)
    assert {job.finish() for job in (*jobs, other_home)} == {"up\nbusy is through\n"}


def test_a_pause_with_no_broker_is_found_and_its_next_command_leads_to_it(world):
    job = world.job("breakpoint()\nprint('through')")
    job.says("keeps looking")
    verdict, _, text = hangs.why(world, "--sample", "0.5")
    assert (verdict, "has been paused at job.py:1" in text) == ("paused", True)
    world.run("sh", "-c", text.rpartition("Next: ")[2], input="continue\n")
    assert "through" in job.finish()


def test_a_broker_that_nothing_needs_stops_if_it_was_told_to(world):
    broker = world.broker("--idle", "10")
    job = world.job("breakpoint()", RAYDBG_TIMEOUT="12")
    job.says("Attach with")
    job.finish()
    assert broker.poll() is None
    broker.finish()


def test_routes_that_can_send_no_node_agent_say_so(world, broker):
    alone(world, "busy", RAYDBG_WATCH="1")
    world.ls("--running", wait=1)
    tree = world.cli("stacks", "--address", world.address())
    assert ("busy  job.py" in tree, "Left out: processes with no link: an address leads only" in tree) == (True, True)
    assert hangs.why(world, "--sample", "0.5", "--address", world.address())[0] == "healthy"
    assert world.cli("eval", "all", "case", "--running", "--address", world.address()).startswith("'busy'")


def test_node_agents_end_with_a_command_that_is_killed(world):
    alone(world, "busy")
    command = world.start("raydbg", "why", "--sample", "60")
    (agent,) = eventually(
        lambda: [child for child in psutil.Process(command.pid).children() if "raydbg.node_agent" in command_of(child)]
    )
    command.kill()
    eventually(lambda: has_ended(agent), "the node agent to end")


def test_a_process_that_ends_while_its_variables_are_read_has_none(world, monkeypatch):
    job = world.job("import time; print('up', flush=True); time.sleep(600)", MARK="here")
    job.says("up")
    maps, find = Path(f"/proc/{job.pid}/maps").read_text(), symbols.find
    assert environment.current(job.pid, maps)["MARK"] == "here"

    def find_and_end(*arguments):
        address = find(*arguments)
        job.kill()
        job.wait()
        return address

    monkeypatch.setattr(symbols, "find", find_and_end)
    assert environment.current(job.pid, maps) == {}


def test_a_python_whose_first_mapping_is_not_its_program_is_found(world):
    """conda's Pythons have no libpython, and the free-threaded one maps memory beneath its program."""
    program = shutil.copy(shutil.which("sleep"), world.folder / "python3.14t")
    process = Process(psutil.Process(world.start("sleeper", "600", executable=program).pid))
    process.maps = f"00010000-00011000 rw-p 00000000 00:00 0 /dev/zero\n{process.maps}"
    assert process.is_python
