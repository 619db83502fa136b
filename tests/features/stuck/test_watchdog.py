"""In a job with extra time for paused peers, a hang in gloo is reported once, and fails at the job's own time-out."""

import re
import sys

import pytest

from tests.support import hangs, inside, snapshots
from tests.support.world import HOOK, eventually, free_port

pytestmark = pytest.mark.torch

# Each case has three ranks of its own, forked from one process, with one log for the case.
CASES = """
import torch, torch.distributed as dist
from datetime import timedelta
LIMIT = timedelta(seconds=15)

def until_logged(text):
    while text not in open(f"{case}.log").read():
        time.sleep(0.1)

def absent(rank):
    wait_for_go() if rank == 2 else dist.all_reduce(torch.ones(1))

def mismatch(rank):
    dist.barrier() if rank == 2 else dist.all_reduce(torch.ones(1))

def ddp(rank):
    del os.environ["RAYDBG_HANG"]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    wait_for_go() if rank == 2 else model(torch.ones(2)).sum().backward()

def recv(rank):
    wait_for_go() if rank else dist.recv(torch.ones(1), 1)

def late(rank):
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=90))
    if rank == 2:
        until_logged("seems to hang")
    dist.all_reduce(torch.ones(1))

def paused_rank(rank):
    os.environ["RAYDBG_HOME"] = "no-broker-here"
    if rank == 2:
        breakpoint()
    until_logged("paused at")
    dist.all_reduce(torch.ones(1))

def paused_child(rank):
    if rank == 2:
        os.waitpid(os.fork() or breakpoint() or os._exit(0), 0)
    until_logged("paused at")
    dist.all_reduce(torch.ones(1))

def set_up(rank):
    if rank == 2:
        wait_for_go()
    dist.new_group(timeout=LIMIT)
    dist.barrier()

def no_store(rank):
    group = dist.new_group([1, 2], timeout=LIMIT)
    dist.barrier()
    if rank == 0:
        os._exit(0)
    if rank == 2:
        wait_for_go()
    dist.all_reduce(torch.ones(1), group=group)

def lagging_counter(rank):
    # torch's counters have been seen to stay one behind. A call that is caught in passing is then no hang.
    module = torch._C._distributed_c10d
    dump = module._dump_fr_trace_json
    behind = b'{"pg_status": {"0": {"last_enqueued_collective": "2", "last_completed_collective": "1"}}}'
    module._dump_fr_trace_json = lambda **options: behind if options else dump()
    for _ in range(4):
        time.sleep(1.2 * (rank == 2))
        dist.all_reduce(torch.ones(1))
    time.sleep(18)
    dist.all_reduce(torch.ones(1))

def healthy(rank):
    keys = dist.distributed_c10d._get_default_store().num_keys
    dist.barrier()
    before = keys()
    for _ in range(50):
        time.sleep(0.2)
        dist.all_reduce(torch.ones(1))
    assert keys() == before
    dist.barrier()

import torch._dynamo  # DDP does. What is loaded here, every child shares.
PRELOAD
for case, port in PORTS.items():
    for rank in range(3):
        if os.fork() == 0:
            for number in (1, 2):
                os.dup2(os.open(f"{case}.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), number)
            os.environ.update(RANK=str(rank), WORLD_SIZE="3", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
            # gloo's recv keeps the time-out with which its group was made.
            dist.init_process_group("gloo", timeout=LIMIT if case == "recv" else timedelta(seconds=90))
            dist.barrier()
            dist.distributed_c10d._set_pg_timeout(LIMIT)
            began = time.monotonic()
            try:
                globals()[case](rank)
                say(f"rank {rank} is through")
            except RuntimeError:
                say(f"rank {rank} raised, {'too early' if time.monotonic() - began < 10 else 'in time'}")
            wait_for_go()
            os._exit(0)
while True:
    try:
        os.wait()
    except ChildProcessError:
        break
"""
NAMES = (
    "absent",
    "mismatch",
    "ddp",
    "recv",
    "late",
    "paused_rank",
    "paused_child",
    "set_up",
    "no_store",
    "lagging_counter",
    "healthy",
)


class Log(hangs.Log):
    def reports_after(self, ending, times):
        """Wait until the log has `ending` that many times, then return raydbg's lines, without the routine notices."""
        hangs.is_up(self, ending, times)
        eventually(lambda: "raised" not in self.output or "To see what" in self.output, lambda: self.output)
        return "".join(
            re.findall(
                r"(?m)^raydbg: (?!.* paused at |.*waits 1h longer|.*timed out|.*runs on|.*raydbg open)(.*\n)",
                self.output,
            )
        )


def test_hangs_are_reported_once_and_fail_in_time_and_pauses_are_waited_for(world, broker):
    source = CASES.replace("PORTS", repr({name: free_port() for name in NAMES}))
    source = source.replace(
        "PRELOAD", f"{inside.PRELOAD}; {inside.module('raydbg.worker_hook.features.stuck.hang_report')}"
    )
    file = hangs.write(world, source)
    variables = {**HOOK, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "RAYDBG_TIMEOUT": "22", "RAYDBG_HANG": "6"}
    job = world.start(sys.executable, file, env=variables)
    log = {name: Log(world.folder / f"{name}.log") for name in NAMES}

    said = log["absent"].reports_after("raised, in time", 2)
    assert re.search(
        r"this job seems to hang, and nothing in it is paused.\n"
        r"Ranks 0-1 have waited \d+s in all_reduce of Float\[1\] at job.py:\d+ \(collective 2\).\n"
        r"Rank 2 has not arrived.\n"
        r"The time-out is 15s. To see what each rank is doing, run: raydbg why job=\S+\n",
        said,
    ), said
    assert (said.count("\n"), "all_reduce has waited its time-out of 15s, and nothing is paused" in said) == (5, True)
    eventually(lambda: len(snapshots.named_in(log["absent"].output)) == 3, lambda: log["absent"].output)
    saved = [snapshots.listed(world, name)[0] for name in snapshots.named_in(log["absent"].output)]
    assert {(row["rank"], row["reason"], row["function"] == "wait_for_go") for row in saved} == {
        (rank, "hang", rank == 2) for rank in range(3)
    }
    said = log["mismatch"].reports_after("raised, in time", 3)
    assert said.count("seems to hang") == 1
    assert "Rank 2 has waited" in said
    assert "different collectives" in said
    assert int(re.search(r"waited (\d+)s in all_reduce", log["ddp"].reports_after("raised, in time", 2))[1]) >= 12
    assert "to receive from rank 1" in log["recv"].reports_after("raised, in time", 1)
    said = log["late"].reports_after("is through", 3)
    assert (said.count("seems to hang"), "closed now" in said) == (1, False)
    for name in ("paused_rank", "paused_child", "lagging_counter", "healthy"):
        assert "hang" not in log[name].reports_after("is through", 3), name
    hangs.is_up(log["set_up"], "RAYDBG_PEER_GRACE=0")
    assert (
        "new_group has waited its time-out of 15s, but raydbg can end only gloo's collectives" in log["set_up"].output
    )
    hangs.is_up(log["no_store"], "RAYDBG_PEER_GRACE=0")
    hangs.release(world)
    assert "store does not say whether one is paused" in log["no_store"].reports_after("is through", 2)
    assert "Exception raised" not in log["no_store"].output
    assert log["set_up"].reports_after("is through", 3).count("seems to hang") == 1
    job.finish()
    assert not any("the job goes on" in case_log.output for case_log in log.values())
