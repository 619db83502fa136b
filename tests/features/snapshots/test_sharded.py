"""DTensors and FSDP2, at a pause and in a snapshot. Looking at them never starts a collective."""

import itertools
import json
import re

import numpy as np
import pytest

from raydbg.common import shards
from raydbg.common.shards import Measured, Shard
from raydbg.common.statistics import Statistics
from tests.support.snapshots import ask, listed, without
from tests.support.world import free_port

JOB = """
    import os, torch, torch.distributed as dist
    from torch import nn
    from torch.nn import Parameter
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
    def work(rank):
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
        model = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8))
        with torch.no_grad():
            model[0].weight.copy_(torch.arange(24.0).view(8, 3))
            model[0].weight[5, 1] = torch.nan
        parallelize_module(model[0], mesh["tp"], ColwiseParallel(output_layouts=Replicate()))
        fully_shard(model, mesh=mesh["dp"])
        w, norm = model[0].weight, model[1].weight
        uneven = distribute_tensor(torch.arange(5), mesh, [Shard(0), Shard(0)])
        same = distribute_tensor(torch.ones(2), mesh, [Replicate(), Replicate()])
        partial = DTensor.from_local(torch.ones(2), mesh, [Partial(), Replicate()])
        model(torch.ones(2, 3)).sum().backward()
        norm.to_local().data[0] += rank == 3
        END
    for rank in range(4):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="4", MASTER_ADDR="127.0.0.1", MASTER_PORT="PORT")
            dist.init_process_group("gloo")
            work(rank)
            os._exit(0)
    assert not any(os.wait()[1] for _ in range(4))
"""
LAYOUT = "placements=(_StridedShard(dim=0, sf=2), Shard(dim=0)) mesh=(dp=2, tp=2)"
OF_RANK_1 = f"{LAYOUT}, this rank's shard [4:6, 0:3]: min=12 max=17 nan=1 inf=0\n  NaN at [5, 1] of the whole tensor"


def start(world, end, **variables):
    source = JOB.replace("END", end).replace('PORT"', f'{free_port()}"')
    return world.job(source, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", **variables)


@pytest.mark.torch
@pytest.mark.slow
def test_at_a_pause(world, broker):
    calls = "sum(group._get_sequence_number_for_group() for group in [dist.group.WORLD, *mesh.get_all_groups()])"
    job = start(world, f"before = {calls}; breakpoint(); assert before == {calls}")
    world.ls(wait=4)
    said = world.attach("rank=1", "info w", "info model", "p w.to_local().shape", f"save w {world.folder}/w.npy")
    assert f"DTensor shape=(8, 3) dtype=torch.float32 device=cpu requires_grad {OF_RANK_1}" in said
    assert re.search(r"the figures are of this rank's shards.*\n.*\n +0.weight +\(8, 3\) \[4:6, 0:3\] +12 to 17", said)
    assert "It holds only this rank's shard [4:6, 0:3] of (8, 3)." in said
    assert np.load(world.folder / "w.npy")[0].tolist() == [12, 13, 14]

    def joined(expression, ranks="all"):
        return world.cli("attach", ranks, "--group", "-c", f"info {expression}").partition("[joined]\n")[2]

    assert joined("w") == (
        "The whole tensor, from ranks 0-3: shape=(8, 3) min=0 max=23 nan=1 inf=0\n"
        "  First NaN at [5, 1]; NaNs are on rank 1\n"
    )
    assert joined("w", "rank=0,2").startswith("12 of its 24 elements, from ranks 0,2: shape=(8, 3) min=0 max=11 nan=0")
    assert joined("uneven").endswith("shape=(5,) min=0 max=4 nan=0 inf=0\n")
    assert "cannot be joined" in joined("partial")
    assert "cannot be joined" in joined("norm")
    assert re.search(r"0.weight +\(8, 3\) +0 to 23 .*1 NaN", joined("model"))

    assert f"<DTensor (8, 3) torch.float32 {LAYOUT[:30]}" in world.cli("stacks", "--locals")
    found = json.loads(world.cli("diff", "all", "(model, same)", "--json"))
    differences = [(part["name"], part["ranks"], part["compared_with"]["ranks"]) for part in found["differences"]]
    assert differences == [("[0].1.weight", [3], [2])]
    assert (found["equal"], found["sharded"]) == (2, 2)
    world.cli("continue", "all")
    job.finish()


@pytest.mark.torch
@pytest.mark.slow
def test_in_a_snapshot_with_torch_and_without(world):
    start(world, "rank == 1 and __import__('raydbg').snapshot(); dist.barrier()", SLURM_RESTART_COUNT="2").finish()
    assert "(restart 2)" in world.cli("snapshots")
    assert listed(world)[0]["labels"]["slurm.restart_count"] == "2"
    commands = [
        "info w",
        "info model",
        "p w.shape, w.placements",
        "p isinstance(w, Parameter), w.placements[1].dim, len(w)",
        "p w.to_local()[0].tolist()",
        "w.sum()",
        "info partial",
    ]
    for lacking in ((), ("torch",)):
        arguments = [word for command in [*commands, f"save w w{len(lacking)}.npy"] for word in ("-c", command)]
        said = world.script("open", *arguments, env=without(world, *lacking))
        assert "rank 1 (restart 2), on" in said
        assert OF_RANK_1 in said
        assert re.search(r"0.weight +\(8, 3\) \[4:6, 0:3\] +12 to 17 .* 1 NaN, 6 NaN in gradient", said)
        assert (
            "(torch.Size([8, 3]), (_StridedShard(dim=0, sf=2), Shard(dim=0)))\n(True, 0, 8)\n[12.0, 13.0, 14.0]\n"
            in said
        )
        assert "*** Not saved: a snapshot has only this rank's shard" in said
        assert "this rank's unreduced values [0:2]" in said
        assert np.load(world.folder / f"w{len(lacking)}.npy").shape == (2, 3)
    assert ask(world, "p w.to_local()[0, 0]") == ["tensor(12., grad_fn=<SelectBackward0>)"]


@pytest.mark.parametrize(("size", "pieces"), list(itertools.product((0, 1, 5, 8), ((2,), (3,), (2, 4)))))
def test_the_blocks_of_all_ranks_cover_the_tensor_once(size, pieces):
    cuts = [
        [(0, number, kept) for number, kept in zip(pieces, place)] for place in itertools.product(*map(range, pieces))
    ]
    blocks = [shards.block_of([size], of_rank) for of_rank in cuts]
    assert [place for (start,), (length,) in blocks for place in range(start, start + length)] == list(range(size))


def part(offset, *figures, placements=("Shard(dim=0)",)):
    return Measured("", [4], Statistics(2, *figures), Shard([2], list(placements), offset=offset))


@pytest.mark.parametrize(
    ("parts", "joined"),
    [
        ([part([0], 1, 0, 1, 1), part([2], 0, 1, 5, 5)], Statistics(4, 1, 1, 1, 5)),
        ([part([0], 1, 0, 1, 1), part([0], 1, 0, 1, 1)], Statistics(2, 1, 0, 1, 1)),
        ([part([0], 2, 0), part([2], 2, 0)], Statistics(4, 4, 0)),
        ([part([0], 1, 0, 1, 1), part([0], 0, 0, 1, 1)], None),
        ([part([0], 0, 0, 1, 1), part(None, 0, 0, 1, 1)], None),
        ([part([0], 0, 0, 1, 1, placements=["Partial(sum)"])], None),
    ],
    ids=["shards", "replicas", "only NaNs", "replicas that differ", "an unknown place", "unreduced"],
)
def test_joining(parts, joined):
    assert shards.join(parts) == joined
