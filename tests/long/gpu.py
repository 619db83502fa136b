"""The checks that need a GPU. `make gpu` runs them. With TEST_DEVICE=cpu, those that can run there do, on gloo."""

import json
import re

import pytest

from tests.features.memory.support import memory, row_of
from tests.features.profile.support import profile
from tests.support import hangs, snapshots
from tests.support.models import ON_DEVICE
from tests.support.world import ROOT, free_port

pytestmark = pytest.mark.torch
needs_cuda = pytest.mark.skipif(ON_DEVICE["DEVICE"] != "cuda", reason="needs TEST_DEVICE=cuda")

PRELUDE = """
import json, os, time, torch, torch.distributed as dist
DEVICE = os.environ["DEVICE"]
weights = torch.arange(4.0, device=DEVICE)
"""


def test_a_crash_saves_the_devices_tensors_and_spares_one_that_was_freed(world):
    crash = "freed = torch.ones(1 << 20, device=DEVICE)\nfreed.untyped_storage().resize_(0)\n1 / 0\n"
    assert "saved a snapshot" in world.job(PRELUDE + crash, **ON_DEVICE).finish(1)
    values, freed = snapshots.ask(world, "p weights.tolist()", "info freed")
    assert (values, "1048576" in freed.replace(",", ""), "mean" in freed) == ("[0.0, 1.0, 2.0, 3.0]", True, False)


@needs_cuda
def test_a_crash_in_a_kernel_still_saves_the_stacks_and_variables(world):
    crash = "step = 7\nweights[torch.tensor([99], device=DEVICE)]\ntorch.cuda.synchronize()\n"
    said = world.job(PRELUDE + crash, **ON_DEVICE).finish(1)
    assert ("device-side assert" in said, "saved a snapshot" in said) == (True, True)
    assert snapshots.ask(world, "p step") == ["7"]


@needs_cuda
def test_a_tensor_behind_a_busy_stream_is_described_without_waiting(world):
    _, session = world.session(PRELUDE + "torch.cuda._sleep(1 << 37)\nweights += 1\nbreakpoint()\n", **ON_DEVICE)
    assert "busy" in session.run("info weights")


@needs_cuda
def test_a_pause_during_a_graph_capture_leaves_the_graph_whole(world):
    capture = """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = weights * 2
    breakpoint()
    result = doubled + 1
graph.replay()
print("got", result.tolist())
"""
    job = world.job(PRELUDE + capture, **ON_DEVICE)
    world.ls(wait=1)
    assert "float32" in world.attach("all", "info doubled")
    for command in (("stacks", "--locals"), ("why", "--sample", "0.5"), ("snapshot", "all"), ("continue", "all")):
        world.cli(*command)
    assert "got [1.0, 3.0, 5.0, 7.0]" in job.finish()


def test_the_flight_record_of_a_group_of_one_rank(world):
    """It also saves NCCL's record in tests/data/, for tests that have no GPU."""
    rank = """
dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
dist.all_reduce(weights)
dist.broadcast(weights, 0)
dist.all_gather_into_tensor(torch.empty_like(weights), weights)
dist.reduce_scatter_tensor(torch.empty_like(weights), weights)
dist.barrier()
c10d = torch._C._distributed_c10d
dump = c10d._dump_nccl_trace_json if DEVICE == "cuda" else c10d._dump_fr_trace_json
with open("record.json", "w") as file:
    json.dump({"torch": torch.__version__, "record": json.loads(dump())}, file, indent=1)
print("up")
while True:
    dist.all_reduce(weights)
    weights.sum().item()
    time.sleep(0.01)
"""
    launch = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    world.job(PRELUDE + rank, TORCH_FR_BUFFER_SIZE="2000", **launch, **ON_DEVICE).says("up\n")
    text = (world.folder / "record.json").read_text()
    assert json.loads(text)["record"]["entries"][0]["profiling_name"].endswith(":all_reduce")
    if ON_DEVICE["DEVICE"] == "cuda":
        (ROOT / "tests/data/nccl_flight_record.json").write_text(text)
    verdict, _, said = hangs.why(world, "--sample", "1")
    assert (verdict, "Its collectives end" in said) == ("healthy", True)


@needs_cuda
def test_memory_names_a_leak_on_the_gpu_and_gives_the_allocators_figures(world):
    leak = """
model, losses = torch.nn.Linear(1024, 1024, device=DEVICE), []
print("up")
for _ in range(1000):
    losses.append(model(torch.ones(256, 1024, device=DEVICE)).pow(2).mean())
    time.sleep(0.05)
"""
    world.job(PRELUDE + leak, **ON_DEVICE).says("up\n")
    text, (process,) = memory(world)
    (device,) = process["devices"]
    assert ("`losses` holds" in text, "on cuda:0 and grows" in text, "autograd graphs" in text) == (True, True, True)
    assert device["reserved"] >= device["peak"] >= device["allocated"] > 0
    assert row_of(device, "model")["bytes"] == pytest.approx(4 * 1024 * 1025, rel=0.01)
    assert row_of(device, "losses")["growth_per_second"] == pytest.approx(device["growth_per_second"], rel=0.2)


@needs_cuda
def test_memory_does_not_start_cuda(world):
    source = 'import torch\nweights = torch.ones(1 << 20)\nsay("up")\nwait_for_go()\nsay(torch.cuda.is_initialized())'
    job = world.job(hangs.write(world, source))
    hangs.is_up(job)
    assert memory(world, sample="0.5")[1][0]["devices"] == []
    hangs.release(world)
    assert job.finish() == "up\nFalse\n"


@needs_cuda
def test_the_snapshot_of_cudas_out_of_memory_error_names_the_holder(world):
    crash = "kept = []\nwhile True:\n    kept.append(torch.empty(1 << 30, device=DEVICE))\n"
    assert "CUDA out of memory" in world.job(PRELUDE + crash, **ON_DEVICE).finish(1)
    assert re.search(r"cuda:0: .* allocated.*\n.*\n.* GB +kept", world.script("open"))


@needs_cuda
def test_profile_tells_a_wait_for_the_gpu_from_a_collective_and_records_the_kernels(world):
    training = """
model = torch.nn.Linear(8192, 8192, device=DEVICE)
batch = torch.ones(8192, 8192, device=DEVICE)
print("up")
while not os.path.exists("go"):
    loss = model(batch).mean()
    loss.backward()
    total = loss.item()
print("done")
"""
    job = world.job(PRELUDE + "import os" + training, **ON_DEVICE)
    job.says("up\n")
    found = profile(world, seconds=3)
    assert ("the CPU only waits for its GPU" in found["text"], found["processes"][0]["phases"]["collective"]) == (
        True,
        0,
    )
    assert re.search(r"The costliest kernels: \S*gemm", profile(world, "--torch")["text"])
    hangs.release(world)
    assert job.finish().endswith("done\n")
