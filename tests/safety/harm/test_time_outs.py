"""torch.distributed's time-outs change only for a job that means to pause, and no pause outlasts a peer's."""

import json
import re

import pytest

from tests.support import inside
from tests.support.snapshots import ask, listed
from tests.support.world import eventually, free_port, line_of, variant

pytestmark = pytest.mark.torch
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}

# Each case is a child of its own, so that torch is imported once. It prints the time-outs that it reads back.
READ_BACK = """
    import os, torch, torch.distributed as dist
    from datetime import timedelta
    def of(group):
        return group._get_backend(torch.device("cpu")).options._timeout.total_seconds()
    for name, (variables, before, after) in CASES.items():
        if os.fork() == 0:
            os.environ.update(variables)
            before and __import__(before)
            dist.init_process_group("gloo", f"file://{os.getcwd()}/{name}.store", timedelta(seconds=120), 1, 0)
            groups = [dist.new_group(timeout=timedelta(seconds=seconds)) for seconds in (10, 3610)] + [dist.new_group()]
            after and __import__(after)
            store = dist.distributed_c10d._get_default_store()
            print("read", name, *(int(of(group)) for group in (dist.group.WORLD, *groups)), store.timeout.seconds)
            os._exit(0)
        os.wait()
"""
OWN, LONGER = "120 10 3610 1800 120", "3720 3610 7210 5400 3720"


def test_which_jobs_get_a_grace(world):
    world.write("def step():\n    breakpoint()", "calls.py")
    world.write("import pdb\ndef step():\n    pdb.set_trace()", "calls_pdb.py")
    world.write("# breakpoint()\nhelp = 'put a breakpoint() here'\nbreakpoint_at = 3", "mentions.py")
    world.write("def step():\n    breakpoint()", "site-packages/library.py")
    cases = {
        "plain": (({}, "", ""), OWN),
        "mention": (({}, "mentions", ""), OWN),
        "library": (({}, "library", ""), OWN),
        "watch": (({"RAYDBG_HANG": "5m", "RAYDBG_TIMEOUT": "2h"}, "", ""), OWN),
        "never_waits": (({"RAYDBG_TIMEOUT": "0", "RAYDBG_PEER_GRACE": "1h"}, "calls", ""), OWN),
        "no_grace": (({"RAYDBG_PEER_GRACE": "0"}, "calls", ""), OWN),
        "call": (({}, "calls", ""), LONGER),
        "pdb": (({}, "calls_pdb", ""), LONGER),
        "late_import": (({}, "", "calls"), "3720 3610 7210 5400 120"),
        "grace": (({"RAYDBG_PEER_GRACE": "1m"}, "", ""), "180 70 3670 1860 180"),
        "post_mortem": (({"RAYDBG_POST_MORTEM": "1"}, "", ""), LONGER),
    }
    source = READ_BACK.replace("CASES", repr({name: case for name, (case, _) in cases.items()}))
    log = world.job(source, PYTHONPATH=str(world.folder / "site-packages"), **LOOPBACK).finish()
    assert dict(re.findall(r"read (\w+) (.*)", log)) == {name: wanted for name, (_, wanted) in cases.items()}
    assert re.findall(r"raydbg: torch.distributed waits (\w+) longer.* since (.*)", log) == [
        ("1h", "calls.py:2 calls breakpoint()"),
        ("1h", "calls_pdb.py:3 calls set_trace()"),
        ("1h", "calls.py:2 calls breakpoint()"),
        ("1m", "RAYDBG_PEER_GRACE is set"),
        ("1h", "RAYDBG_POST_MORTEM is set"),
    ]


RANKS = """
    import os, time, torch, torch.distributed as dist
    from datetime import timedelta
    PRELOAD
    hidden = getattr(__import__("builtins"), "break" + "point")  # As in a library, where raydbg does not look for it.
    def run(rank):
        BODY
    for rank in range(2):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="PORT")
            dist.init_process_group("gloo", timeout=timedelta(seconds=SECONDS))
            run(rank)
            dist.barrier()
            print("through")
            os._exit(0)
    assert [os.wait()[1], os.wait()[1]] == [0, 0]
"""


def two_ranks(world, seconds, *lines, **variables):
    source = RANKS.replace("BODY", "\n        ".join(lines)).replace('PORT"', f'{free_port()}"')
    source = source.replace("SECONDS", str(seconds))
    source = source.replace("PRELOAD", "" if "PYTHONBREAKPOINT" in variables else inside.PRELOAD)
    return world.job(source, **LOOPBACK, **variables)


@pytest.mark.slow
def test_a_pause_that_the_peers_were_not_ready_for_ends_in_time_even_with_a_client(world, broker):
    job = two_ranks(world, 24, "step = 41", "rank or hidden()", "dist.all_reduce(torch.ones(1))")
    (pause,) = world.ls(wait=1)
    assert "RAYDBG_PEER_GRACE" in pause["warning"]
    assert re.search(r"in (1?\d)s\n.*before the other ranks time out", world.cli("ls"))
    said = world.error("attach", pause["id"], "-c", "import time", "-c", "while True: time.sleep(0.1)")
    assert "the other ranks would soon time out" in said
    assert job.finish().count("through") == 2
    assert [row["cause"] for row in listed(world)].count("pause") == 1
    assert ask(world, "p step", which="rank=0") == ["41"]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_pause_ends_in_time_also_in_groups_that_were_made_with_the_hook_off(world, broker):
    lines = ["rank or __import__('raydbg').set_trace()", "dist.all_reduce(torch.ones(1))"]
    log = two_ranks(world, 12, *lines, PYTHONBREAKPOINT="").finish()
    assert (log.count("through"), "the other ranks would soon time out" in log) == (2, True)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_peer_that_has_waited_already_shortens_the_pause(world, broker):
    job = two_ranks(world, 24, "rank or time.sleep(11)", "rank or hidden()", "dist.all_reduce(torch.ones(1))")
    assert "runs on from job.py" in job.finish()


STEPS = (
    "stop = torch.zeros(1)",
    "while not stop:",
    "    time.sleep(0.05)",
    "    seconds = dist.group.WORLD._get_backend(torch.device('cpu')).options._timeout.total_seconds()",
    "    open(f'new-{rank}', 'w').write(str(seconds)), os.replace(f'new-{rank}', f'seconds-{rank}')",
    "    stop += os.path.exists('stop')",
    "    dist.all_reduce(stop)",
)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["break", variant("pause")])
def test_arming_one_rank_raises_the_time_out_in_all_until_nothing_is_armed(world, broker, command):
    def time_outs():
        return [file.read_text() for file in sorted(world.folder.glob("seconds-*"))]

    job = two_ranks(world, 12, *STEPS)
    eventually(lambda: time_outs() == ["12.0"] * 2)
    if command == "break":
        world.cli("break", f"job.py:{line_of(world.folder / 'job.py', 'stop +=')}", "--on", "rank=1")
    else:
        world.cli("pause", "rank=1")
    (pause,) = world.ls(wait=1)
    eventually(lambda: world.ls()[0]["warning"] is None)
    assert world.attach(pause["id"], "time.sleep(14)", "p rank").endswith("\n1\n")
    if command == "break":
        world.cli("clear", "all")
    world.cli("continue", "all")
    assert json.loads(world.cli("breakpoints", "--json")) == []
    eventually(lambda: time_outs() == ["12.0"] * 2)
    (world.folder / "stop").touch()
    assert job.finish().count("through") == 2


@pytest.mark.slow
def test_a_peer_in_gloos_recv_is_not_ready_though_its_group_has_the_grace(world, broker):
    lines = ["print('up')", "while not (rank or os.path.exists('go')): time.sleep(0.05)"]
    lines += ["while rank and not os.path.exists('go'): time.sleep(0.05)", "x = torch.ones(1)"]
    lines += ["dist.send(x, 0) if rank else dist.irecv(x, 1).wait()"]
    job = two_ranks(world, 14, *lines)
    eventually(lambda: job.output.count("up") == 2)
    world.cli("break", f"job.py:{line_of(world.folder / 'job.py', 'x = torch')}", "--on", "rank=1")
    (world.folder / "go").touch()
    assert "the other ranks would soon time out" in job.finish()


def test_with_no_time_out_a_breakpoint_saves_and_looks_for_no_broker(world):
    log = world.job("step = 3\nbreakpoint()\nprint('through')", RAYDBG_TIMEOUT="0").finish()
    assert ("through" in log, "broker" in log, ask(world, "p step")) == (True, False, ["3"])


@pytest.mark.slow
def test_with_a_grace_each_group_and_each_rank_keeps_its_own_time_out(world):
    lines = ["quick = dist.new_group(timeout=timedelta(seconds=8))"]
    lines += ["patient = dist.new_group(timeout=timedelta(seconds=3608))"]
    lines += ["rank or time.sleep(13)", "dist.all_reduce(torch.ones(1), group=patient)"]
    lines += ["rank or time.sleep(13)", "dist.monitored_barrier(timeout=timedelta(seconds=3))"]
    assert two_ranks(world, 120, *lines, RAYDBG_PEER_GRACE="1h").finish().count("through") == 2
