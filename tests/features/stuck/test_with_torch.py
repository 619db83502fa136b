"""What only a job with torch can show, on one host."""

import sys

import pytest

from tests.support import hangs
from tests.support.world import HOOK, free_port, variant

pytestmark = pytest.mark.torch

JOB = """
import torch, torch.distributed as dist
def is_free():
    return not os.path.exists(f"hold-{case}")
def run(rank):
    global case
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", rank=rank, world_size=3)
    case, x = "overlap", torch.ones(300, 300)
    work = rank < 2 and dist.all_reduce(torch.ones(1), async_op=True)
    modules = set(sys.modules)
    say("up overlap")
    while not is_free():
        x @ x
    assert not [name for name in sys.modules.keys() - modules if name.startswith("torch")], "`why` has imported them"
    (work or dist.all_reduce(torch.ones(1), async_op=True)).wait()
    case = "recv"
    say("up recv")
    if rank < 2:
        dist.recv(x, 2)
    else:
        wait_for_go()
        dist.send(x, 0), dist.send(x, 1)
    dist.barrier()
    dist.destroy_process_group()
torch.multiprocessing.start_processes(run, nprocs=3, start_method="fork")
case, x = "exit", torch.ones(300, 300)
say("up exit")
while not is_free():
    time.sleep(0.01)
sys.exit(7)
"""


def test_ranks_that_only_torch_knows_of_and_an_exit_during_an_expression(world):
    hangs.hold(world, "overlap", "recv", "exit")
    job = world.start(sys.executable, hangs.write(world, JOB), free_port(), env={**HOOK, "GLOO_SOCKET_IFNAME": "lo"})
    hangs.is_up(job, "up overlap", 3)
    assert hangs.why(world, "--sample", "1")[0] == "healthy"
    hangs.release(world, "overlap")
    hangs.is_up(job, "up recv", 3)
    verdict, suspects, text = hangs.why(world, "--sample", "1")
    assert (verdict, suspects, "to receive from rank 2" in text) == ("collective", [2], True)
    hangs.release(world, "recv")
    hangs.is_up(job, "up exit")
    endless = "os.remove('hold-exit') or any((x @ x).sum() < 0 for _ in iter(int, 1))"
    world.start("raydbg", "eval", "all", endless, "--running", "--deadline", "1m")
    job.finish(7)


def test_spawned_ranks_with_no_hook_and_no_variable_for_their_rank(world):
    source = """
        import torch, torch.distributed as dist
        def run(rank):
            dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", rank=rank, world_size=3)
            say("up")
            if rank == 2:
                wait_for_go()
            dist.barrier()
        torch.multiprocessing.start_processes(run, nprocs=3, start_method="fork")
    """
    job = world.start(sys.executable, hangs.write(world, source), free_port(), env={"GLOO_SOCKET_IFNAME": "lo"})
    hangs.is_up(job, times=3)
    verdict, suspects, text = hangs.why(world, "--sample", "1")
    assert (verdict, len(suspects)) == ("collective", 1)
    assert "waits in barrier" in text
    assert "in wait_for_go" in text
    hangs.release(world)
    job.finish()


# gloo ranks that show records in NCCL's shapes, and wait as a rank does for its GPU: busy, in one call of C code.
AS_ON_NCCL = """
    import json, torch, torch.distributed as dist
    class Loss:
        item = ctypes.CDLL(None).pthread_spin_lock
    def dump(includeCollectives=True, onlyActive=False):
        names = ["send 0->1", "coalesced", "all_reduce"] if dist.get_rank() < 2 else []
        common = {"process_group": ["0", "default_pg"], "collective_seq_id": 1, "p2p_seq_id": 1, "input_sizes": [[4]]}
        common.update(input_dtypes=["Float"], timeout_ms=600000, time_created_ns=time.time_ns() - 30 * 10**9)
        entries = [
            {**common, "profiling_name": f"nccl:{name}", "is_p2p": "->" in name, "retired": name == "coalesced"}
            for name in names
        ]
        return json.dumps({"entries": entries} if includeCollectives and entries else {})
    def run(rank):
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", rank=rank, world_size=3)
        if sys.argv[2] == "on":
            torch._C._distributed_c10d._dump_nccl_trace_json = dump
        else:
            dist.barrier()
        loss, lock = Loss(), ctypes.byref(ctypes.c_int())
        ctypes.CDLL(None).pthread_spin_init(lock, 0), loss.item(lock), say("up")
        if rank == 2:
            read_the_gate()
        loss.item(lock)
    torch.multiprocessing.start_processes(run, nprocs=3, start_method="fork")
"""


@pytest.mark.parametrize(
    ("recorder", "said"),
    [("on", "Ranks 0-1 have waited 30s in all_reduce"), variant("off", "torch's flight recorder is off")],
)
def test_ranks_that_wait_for_their_gpus_in_item(world, recorder, said):
    variables = {**HOOK, "GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "0"}
    hangs.is_up(
        world.start(sys.executable, hangs.write(world, AS_ON_NCCL), free_port(), recorder, env=variables), times=3
    )
    verdict, suspects, text = hangs.why(world, "--sample", "1")
    assert (verdict, suspects) == ("collective", [2])
    assert said in text
