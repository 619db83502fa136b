"""Ranks that pause and change at one step, and training that survives a typo or a crash."""

import json
import re

import pytest

from tests.support import hangs, loops, models
from tests.support.world import eventually, variant

from . import training
from .support import edit, failures, torchrun, under_retry

pytestmark = pytest.mark.torch

STEPS = """
    def weight():
        return 1
    def step_once(rank):
        time.sleep(0.003 * rank)
        total = torch.tensor([weight(), is_free()], dtype=torch.int32)
        dist.all_reduce(total)
        return total.tolist()
    def work(rank):
        seen, stop, step = set(), False, 0
        say("up")
        while not stop:
            total, stop = step_once(rank)
            seen.add(total)
            step += 1
        say(f"sums {sorted(seen)}")
    launch(work, 3)
"""


def ranks_in(world, source, size):
    return loops.start(world, models.PRELUDE, models.RANKS, source, ups=size, GLOO_SOCKET_IFNAME="lo")


def test_ranks_pause_break_and_change_at_the_same_step(world, broker):
    job, client = ranks_in(world, STEPS, 3), world.client()
    client.on_note = pytest.fail
    for stop in (lambda: client.pause("rank=0-2"), lambda: client.set_breakpoint(loops.at(world, "step += 1"))):
        for _ in range(3):
            stop()
            assert len({pause.line for pause in loops.pauses(client, 3)}) == 1
            assert len(client.eval("rank=0-2", "step", running=True, frame="work")) == 1
            client.clear("all")
            client.resume("all")
    for old, new in ("12", "23", "34"):
        assert client.reload(edit(world, "job.py", f"return {old}\n", f"return {new}\n"), on="rank=0-2").same_step
    eventually(lambda: client.eval("rank=0", "total", running=True, frame="work")[0].value == "12")
    assert loops.finish(world, job).count("sums [3, 6, 9, 12]") == 3


def test_pause_says_so_if_the_ranks_come_to_no_collective(world, broker):
    job = ranks_in(world, "def work(rank):\n    say('up')\n    wait_for_go()\nlaunch(work, 2)", 2)
    done = world.run("raydbg", "pause", "rank=0-1", "--deadline", "3s")
    assert "could not be held at the same step" in done.stderr and "paused at job.py" in done.stdout
    world.cli("continue", "all")
    loops.finish(world, job)


def digests(output):
    return re.findall(r"weights (\w+)", output)


@pytest.mark.parametrize("kind", ["fsdp", variant("ddp")])
def test_a_checkpoint_after_one_ranks_crash_resumes_to_the_same_weights(world, broker, kind):
    script = hangs.write(world, training.DIGEST, training.RANKS, training.CRASH)
    job = torchrun(world, script, kind, retry=True)
    assert failures(world)[0].rank == 1
    if kind == "fsdp":
        assert "shards of model.0.weight and of" in world.error("checkpoint", "rank=1", "half")
        assert not (world.folder / "half/.metadata").exists()
    assert "no frame of yours has modle" in world.error("checkpoint", "all", "saved", "modle")
    saved = json.loads(world.cli("checkpoint", "all", "saved", "--json"))
    assert (saved["names"], saved["ranks"]) == (["model", "optimizer", "scheduler"], [1, 0] if kind == "fsdp" else [1])
    assert "nothing is overwritten" in world.error("checkpoint", "all", "saved")
    world.cli("continue", "all")
    job.finish(1)
    resumed = digests(torchrun(world, script, kind, "saved").finish())
    assert len(resumed) == 4 and len(set(resumed)) == 1


def test_a_checkpoint_needs_no_process_group(world, broker):
    source = training.CRASH.replace(" and dist.get_rank() == 1", "")
    script = hangs.write(world, training.DIGEST, training.RANKS, source)
    job = torchrun(world, script, "fsdp", RAYDBG_POST_MORTEM="1")
    assert all("its process group is gone" in pause.warning for pause in failures(world, 2))
    assert "Every shard is there" in world.cli("checkpoint", "all", "saved", "model", "optimizer", "step")
    world.cli("continue", "all")
    job.finish(1)
    resumed = digests(torchrun(world, script, "fsdp", "saved").finish())
    assert len(resumed) == 4 and len(set(resumed)) == 1


UNEQUAL = """
    import torch, torch.distributed as dist
    def evaluate(model):
        total = torch.ones(1)
        dist.all_reduce(total)
        return model(total)
    class Stage(torch.nn.Linear):
        def forward(self, x):
            return x / scale if dist.get_rank() else x
    def train():
        model, heads = Stage(1, 1), {"first": torch.nn.Linear(1, 1)}
        model.register_forward_hook(lambda *arguments: None)
        optimizers = [torch.optim.Adam(heads["first"].parameters())]
        evaluate(model)
        dist.barrier()
        os._exit(0)
    def main(model="a name"):
        dist.init_process_group("gloo")
        torch.manual_seed(dist.get_rank())
        train()
    main()
"""


def test_ranks_with_other_weights_are_saved_apart_and_one_repeats_no_collective(world, broker):
    import torch.distributed.checkpoint as dcp

    job = torchrun(world, hangs.write(world, UNEQUAL), retry=True)
    assert failures(world)[0].function == "forward"
    assert "have different weights" in world.error("checkpoint", "all", "saved")
    assert "Saved model, heads, optimizers from rank 1" in world.cli("checkpoint", "rank=1", "found")
    world.cli("checkpoint", "rank=1", "named", "model", "heads")
    keys = dcp.FileSystemReader(world.folder / "named").read_metadata().state_dict_metadata
    assert sorted(keys) == ["heads.first.bias", "heads.first.weight", "model.bias", "model.weight"]
    world.cli("reload", edit(world, "job.py", "/ scale", "/ 2", "ones(1)", "ones(1) + 0"))
    assert "Calling forward() again" in world.cli("retry", "all")
    job.finish()


def test_copies_that_torch_has_made_of_the_old_code_are_named(world):
    source = """
        import torch, torch.fx
        @torch.jit.script
        def scripted(x):
            return x * 111
        class Scripted(torch.nn.Module):
            def forward(self, x):
                return x * 111
        class Traced(torch.nn.Module):
            def forward(self, x):
                return x * 111
        copies = torch.jit.script(Scripted()), torch.fx.symbolic_trace(Traced())
        say("up")
        wait_for_go()
    """
    job = world.job(hangs.write(world, source))
    job.says("up")
    said = world.cli("reload", edit(world, "job.py", "111", "222"), "--on", f"pid={job.pid}")
    assert re.findall("compiled copy of ([\\w.]+)", said) == ["scripted", "Scripted.forward", "Traced.forward"]


COMPILED = """
    import torch
    graphs = []
    def backend(graph, inputs):
        graphs.append([node.name for node in graph.graph.nodes])
        return graph.forward
    class Inner(torch.nn.Module):
        def forward(self, x):
            y = x + 1
            torch._dynamo.graph_break()
            return y * 2
    class Outer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Inner()
        def forward(self, x):
            return self.inner(x.cos()).sum()
    model = torch.compile(Outer(), backend=backend)
    say(f"first {model(torch.zeros(1)).item()} {graphs}")
    wait_for_go()
    say(f"then {model(torch.zeros(1)).item()}")
"""


def test_compiled_code_has_the_same_graphs_under_retry_and_is_reset_by_a_reload(world):
    jobs = under_retry(world, COMPILED), world.job(world.folder / "job.py")
    firsts = [re.findall("first .*", job.says("first")) for job in jobs]
    assert firsts[0] == firsts[1] and firsts[0][0].count("output") == 4
    for job in jobs:
        assert "compiles again" in world.cli(
            "reload", edit(world, "job.py", "y * ", "y *  2 * "), "--on", f"pid={job.pid}"
        )
    hangs.release(world)
    assert [job.finish().splitlines()[-1] for job in jobs] == ["then 8.0", "then 16.0"]
