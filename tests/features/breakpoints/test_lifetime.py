"""A breakpoint touches only the job that it was set for, and nothing is left armed afterwards."""

import asyncio
import sys

import pytest

from raydbg.broker.router import Router
from raydbg.common.errors import ProtocolError
from raydbg.protocol import armed
from raydbg.protocol import messages as m
from tests.support import hangs, loops
from tests.support.dialler import Dialler
from tests.support.loops import COUNTING, ONE_LOOP, at
from tests.support.world import HOOK, eventually

WHEN_ASKED = "os.path.exists('now')"


def test_of_two_jobs_one_must_be_named_and_the_other_never_stops(world, broker):
    file = hangs.write(world, ONE_LOOP)
    meant, other = (world.start(sys.executable, file, env={**HOOK, "RAYDBG_WATCH": "1"}) for _ in range(2))
    client, line = world.client(), at(world, "total += step")
    world.ls("--running", wait=2)
    assert "with --on" in world.error("break", line)
    assert client.breakpoints() == []
    client.set_breakpoint(line, on=f"pid={meant.pid}")
    assert [pause.pid for pause in loops.pauses(client)] == [meant.pid]
    hangs.release(world)
    assert other.finish() == "up\nmain is right\n"
    client.resume("all")
    meant.finish()


def test_the_next_run_from_the_same_shell_is_another_job(world):
    hangs.write(world, "def is_free():\n    return os.path.exists(sys.argv[1])\n", ONE_LOOP)
    shell = world.start("sh", "-c", f"{sys.executable} job.py 1; {sys.executable} job.py 2", env=HOOK)
    hangs.is_up(shell)
    world.client().set_breakpoint(at(world, 'say(f"{name} is'), condition="sys.argv[1] == '2'")
    for run in "12":
        (world.folder / run).touch()
    assert shell.finish() == "up\nmain is right\n" * 2


def test_a_breakpoint_outlives_its_broker_with_its_count_and_the_broker_logs_it(world, broker):
    job, line = loops.start(world, ONE_LOOP), at(world, "total += step")
    client = world.client()
    spent = client.set_breakpoint(line)
    loops.pauses(client)
    client.resume("all")
    waiting = client.set_breakpoint(line, condition=WHEN_ASKED)
    assert f"sets breakpoint {waiting.id} at {line} in job " in broker.says(f"on all if {WHEN_ASKED}\n")
    broker.kill()
    broker.wait()
    second, client = world.broker(), world.client()
    expected = [(spent.id, "done"), (waiting.id, "set")]
    eventually(lambda: [(item.id, item.state) for item in client.breakpoints()] == expected)
    (world.folder / "now").touch()
    assert loops.pauses(client)[0].labels["raydbg.breakpoint"] == waiting.id
    client.clear("all")
    second.says(f"clears breakpoint {waiting.id}")
    assert (len(client.ls()), list(world.home.glob("breakpoints/*"))) == (1, [])
    client.resume("all")
    loops.finish(world, job)


@pytest.mark.parametrize("has_broker", [True, False])
def test_a_breakpoint_expires(world, broker, has_broker):
    job = loops.start(world, ONE_LOOP)
    world.client().set_breakpoint(at(world, "total += step"), condition=WHEN_ASKED, duration=4)
    if not has_broker:
        broker.kill()
    eventually(lambda: loops.is_at_rest(job))
    (world.folder / "now").touch()
    if not has_broker:
        world.broker()
    assert (world.cli("breakpoints"), list(world.home.glob("breakpoints/*"))) == ("Nothing is armed.\n", [])
    assert loops.finish(world, job) == "up\nmain is right\n"


def test_a_stop_that_nobody_comes_to_times_out_once(world):
    job, client = loops.start(world, ONE_LOOP, RAYDBG_TIMEOUT="1"), world.client()
    client.set_breakpoint(at(world, "total += step"), hits=0)
    eventually(lambda: client.breakpoints()[0].state == "off")
    assert "turned off: nobody attached before RAYDBG_TIMEOUT" in world.cli("breakpoints")
    assert loops.finish(world, job).count(" paused at ") == 1


def test_the_cap_on_pauses_holds(world):
    source = "for name in 'abcd':\n    threading.Thread(target=count, args=[name]).start()\nsay('up')\nwait_for_go()"
    job, client = loops.start(world, COUNTING, source, RAYDBG_MAX_PAUSES="2"), world.client()
    client.set_breakpoint(at(world, "total += step"), hits=0)
    loops.pauses(client, 2)
    hangs.release(world)
    hangs.is_up(job, "is right", 2)
    client.clear("all")
    assert sum(group.count for group in client.resume("all")) == 2
    assert job.finish().count("is right") == 4


def test_a_condition_that_raises_stops_nothing_and_is_told_in_the_log_and_the_list(world):
    job = loops.start(world, ONE_LOOP)
    why = "its condition raised ZeroDivisionError"
    world.client().set_breakpoint(at(world, "total += step"), condition=f"{WHEN_ASKED} and 1 / 0")
    (world.folder / "now").touch()
    job.says(f"is off in this process: {why}")
    assert f"turned off: {why}" in world.cli("breakpoints")
    assert "paused" not in loops.finish(world, job)


def test_a_request_to_pause_that_still_waits_is_listed_and_cleared(world, broker):
    job = loops.start(world, "say('up')\nread_the_gate()\nsay('through')", RAYDBG_WATCH="1")
    world.ls("--running", wait=1)
    assert "it will pause when that returns" in world.client().pause("all")[0].error
    (request,) = world.client().breakpoints()
    assert (request.kind, f"Request to pause {request.id}" in world.cli("clear", request.id)) == ("pause", True)
    assert "raydbg breakpoints" in world.error("clear", request.id)
    assert loops.finish(world, job) == "up\nthrough\n"


@pytest.mark.parametrize("role", ["worker", "uplink"])
@pytest.mark.parametrize("way", ["request", "list"])
def test_only_a_client_token_sets_a_breakpoint(world, role, way):
    async def attempt():
        router = Router(m.Welcome("broker", "host", "0", ["broker"]))
        peer, item = Dialler(router, role), armed.ArmedItem("one", "train.py:1", ["job"], seconds_left=60)
        if way == "list":
            peer.mux.send(armed.ArmedList([item]))
        else:
            peer.mux.open(armed.SetItem(item=item))
        with pytest.raises(ProtocolError, match=f"{role} token (may not|can only)"):
            peer.pump()
        return router.armed_requests.store.all()

    assert asyncio.run(attempt()) == []
