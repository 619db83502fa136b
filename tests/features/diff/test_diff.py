"""`raydbg diff`, on ranks that are paused, that wait, and that train."""

import json
import re

import pytest

from tests.support import hangs, loops, models


def ranks_in(world, source, size, **variables):
    parts = models.PRELUDE, models.RANKS, source, f"launch(work, {size})"
    return loops.start(world, *parts, ups=size, GLOO_SOCKET_IFNAME="lo", **models.ON_DEVICE, **variables)


@pytest.mark.torch
def test_diff_names_the_one_parameter_that_one_of_eight_ranks_failed_to_sync(world, broker):
    source = """
        def work(rank):
            torch.manual_seed(0)
            model = nn.ModuleDict(dict(layers=nn.Sequential(*(nn.Linear(16, 16) for _ in range(10))))).to(DEVICE)
            optimizer, stop = torch.optim.SGD(model.parameters(), lr=0.01), torch.zeros(1)
            for step in range(10**9):
                model.layers(torch.randn(4, 16, device=DEVICE) + rank).sum().backward()
                own = model.layers[3].weight.grad.clone()
                flat = torch.cat([weight.grad.reshape(-1) for weight in model.parameters()])
                dist.all_reduce(flat)
                for weight, part in zip(model.parameters(), flat.split([p.numel() for p in model.parameters()])):
                    weight.grad = part.view_as(weight) / 800
                if (rank, step) == (5, 2):
                    model.layers[3].weight.grad[7, 1] += 3
                optimizer.step(), optimizer.zero_grad()
                if step == 3:
                    say("up")
                dist.all_reduce(stop.fill_(is_free()))
                if stop:
                    break
            breakpoint()
    """
    job, client = ranks_in(world, source, 8), world.client()
    expected = "layers.3.weight differs on rank 5 (max 3e-2); 19 others are equal\n"
    # Between the same two updates, ranks that run may be found on other lines, and on either side of the loop's end.
    assert re.sub(r"The ranks were at different (lines|steps): .*\n", "", world.cli("diff", "all", "model")) == expected
    hangs.release(world)
    loops.pauses(client, 8)
    client.attach("rank=1")  # A pause that someone holds can be read too.
    assert world.cli("diff", "all", "model.state_dict()") == expected
    assert world.cli("diff", "rank=0-4", "model") == "All 20 parts of model are equal on ranks 0-4\n"
    found = json.loads(world.cli("diff", "all", "model", "--json"))
    (difference,) = found["differences"]
    assert (difference["name"], difference["ranks"], found["equal"]) == ("layers.3.weight", [5], 19)
    assert (difference["max"], difference["max_is_exact"]) == (pytest.approx(0.03, rel=1e-3), True)
    client.close()
    world.cli("continue", "all")
    loops.finish(world, job)


@pytest.mark.torch
def test_shards_are_no_difference_and_large_tensors_are_measured(world):
    source = """
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard
        def sharded(shape, names):
            torch.manual_seed(0)
            return fully_shard(nn.Linear(8, 8), mesh=init_device_mesh("cpu", shape, mesh_dim_names=names))
        def work(rank):
            flat, hybrid = sharded((4,), ("shard",)), sharded((2, 2), ("copy", "shard"))
            hybrid.bias.to_local().data[0] += rank == 3
            large = torch.linspace(0, 1, 3_000_000, device=DEVICE).view(1000, -1).T
            one, every, broken = large.clone(), large + (rank == 1) / 4, large.bfloat16()
            one[2900, 17] += (rank == 2) / 8
            cancelling = torch.zeros(10_000)
            cancelling[[0, 1, 9000]] += torch.tensor([5, -5, 0.001]) * (rank == 1)
            broken[5, :3] *= float("nan") if rank == 3 else 1
            say("up")
            wait_for_go()
    """
    job, client = ranks_in(world, source, 4), world.client()
    assert client.diff("all", "flat").text == "Not compared: 2 sharded, since each rank holds a part of its own."
    assert client.diff("all", "hybrid").text == "bias differs on rank 3 from rank 1 (max 1); 1 other is equal"
    assert client.diff("all", "cancelling").text == "cancelling differs on rank 1 (max 5 or more)"
    assert client.diff("all", "dict(one=one, every=every, broken=broken, large=large)").text.splitlines() == [
        "one differs on rank 2 (max 1.2e-1)",
        "every differs on rank 1 (max 2.5e-1 or more)",
        "broken differs on rank 3 (3 NaN, not 0)",
        "1 other is equal",
    ]
    loops.finish(world, job)


def test_nested_arrays_and_plain_values_at_different_lines_and_steps(world, broker):
    source = """
        import numpy
        rank = int(os.environ["RANK"])
        def main():
            step = 41 - (rank == 2)
            weights = [numpy.ones((2, 3)), numpy.ones(2 + (rank == 1))]
            state = {"w": weights, "lr": 0.1 if rank else 0.2, "log": sys.stdout}
            if rank == 2:
                state["extra"] = 1
                look()
            else:
                breakpoint()  # The others.
        def look():
            breakpoint()  # Rank 2.
        main()
    """
    file = hangs.write(world, source)
    jobs = [world.job(file, RANK=str(rank), WORLD_SIZE="3", MASTER_ADDR="here", MASTER_PORT="1") for rank in range(3)]
    world.ls(wait=3)
    usual, odd = loops.at(world, "# The others."), loops.at(world, "# Rank 2.")
    assert world.cli("diff", "all", "state").splitlines() == [
        "w[1] differs on rank 1 (float64 (3,), not float64 (2,))",
        "lr differs on rank 0 (0.2, not 0.1)",
        "extra differs on rank 2 (the others lack it)",
        "1 other is equal",
        "Not compared: 1 value, such as log (no tensor, array, number or text).",
        f"The ranks were at different lines: {usual} on ranks 0-1; {odd} on rank 2.",
        "The ranks were at different steps: step=41 on ranks 0-1; step=40 on rank 2.",
    ]
    alike = "{'a.b': rank // 2, 'a': {'b': 0}, 'm': numpy.ma.array([1], mask=[rank // 2])}"
    assert re.findall(r"(\S+) differs on rank 2", world.cli("diff", "all", alike)) == ["a.b", "m.mask"]
    assert "Left out: rank 0: ZeroDivisionError" in world.cli("diff", "all", "rank / rank")
    assert re.search(r"NameError: name 'modle' is not defined +ranks 0-2", world.error("diff", "all", "modle"))
    assert "is not valid" in world.error("diff", "all", "state[", status=2)
    assert "`diff` needs two" in world.error("diff", "rank=1", "state")
    assert "more than 50,000 parts" in world.error("diff", "all", "[0] * 60_000")
    assert "nothing in it can be compared" in world.error("diff", "all", "main")
    world.cli("continue", "all")
    for job in jobs:
        job.finish()
