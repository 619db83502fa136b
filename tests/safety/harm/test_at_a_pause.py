"""What the user does at a pause, or an editor does automatically, neither hangs the job nor uses up its data."""

import json

import pytest

from tests.support import inside
from tests.support.editor import Gateway
from tests.support.world import eventually, free_port


def editor_on(world, source):
    job = world.job(source)
    world.ls(wait=1)
    editor = Gateway(world).editor().attach()
    editor.stop()
    return job, editor


def test_await_in_an_editors_console(world, broker):
    source = """
        import asyncio
        async def main():
            later, total = asyncio.ensure_future(asyncio.sleep(0, 5)), 0
            breakpoint()
            print("result", total + await later)
        asyncio.run(main())
    """
    job, editor = editor_on(world, source)
    assert editor.value("await asyncio.sleep(0.01, 7)", "repl") == "7"
    editor.value("total = await asyncio.sleep(0, 10)", "repl")
    refused = editor.take(request_seq=editor.send("evaluate", expression="await later", frameId=editor.frames[0]["id"]))
    assert "needs the job's event loop" in json.dumps(refused)
    editor.go()
    assert "result 15" in job.finish()


OWN_ITERATORS = """
    import collections
    used = []
    def using_up(base):
        class Queue(base):
            def __iter__(self):
                used.append(base)
                return self
            def __next__(self):
                raise StopIteration
            def items(self):
                return iter(self)
        return Queue
    def train():
        queues = [using_up(base)([7, 8]) for base in (list, tuple, set, collections.deque)] + [using_up(dict)(a=7)]
        first = queues[0]
        breakpoint()
        print("used", used)
    train()
"""


def test_an_editors_panes_run_no_iterator(world, broker):
    job, editor = editor_on(world, OWN_ITERATORS)
    shown = editor.variables()
    assert shown["first"]["value"] == "[7, 8]"
    queues = editor.variables(shown["queues"]["variablesReference"])
    for place in range(5):
        rows = editor.variables(queues[str(place)]["variablesReference"])
        assert "7" in [row["value"] for row in rows.values()], place
    editor.go()
    assert "used []" in job.finish()


def test_info_runs_no_iterator(world, broker):
    job, session = world.session(OWN_ITERATORS)
    assert session.run("info first") == "Queue of 2\n  [0]: int 7\n  [1]: int 8\n"
    assert "'a': int 7" in session.run("info queues[4]")
    session.run("c")
    assert "used []" in job.finish()


def test_a_task_that_is_busy_with_an_expression_says_so(world, broker):
    job = world.job("import os\nos.mkfifo('gate')\nimport ctypes\nlibc = ctypes.CDLL(None)\nbreakpoint()")
    (pause,) = world.ls(wait=1)
    world.cli("eval", "all", "libc.system(b'cat gate')", "--deadline", "1s", status=1)
    eventually(lambda: world.ls()[0]["busy"] == "libc.system(b'cat gate')")
    assert "busy with: libc.system" in world.cli("ls")
    assert "busy with: libc.system" in world.cli("eval", "all", "1", "--deadline", "1s", status=1)
    attached = world.start("raydbg", "attach", pause["id"], "-c", "p 6 * 7")
    attached.says("Still running: libc.system")
    (world.folder / "gate").write_text("")
    assert attached.finish().endswith("42\n")
    assert world.ls()[0]["busy"] is None
    world.cli("continue", "all")
    job.finish()


RANKS = """
    import os, torch, torch.distributed as dist, torch._dynamo
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
    PRELOAD
    for rank in range(2):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="FREE")
            dist.init_process_group("gloo")
            alone = [dist.new_group([member]) for member in range(2)][rank]
            weight = distribute_tensor(torch.arange(4.0), init_device_mesh("cpu", (2,)), [Shard(0)])
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
            total, loss, original = torch.ones(1), model(torch.ones(2)).sum(), dist.ProcessGroup.allreduce
            breakpoint()
            loss.backward()
            dist.all_reduce(total)
            print(f"total {total.item()} {dist.ProcessGroup.allreduce is original}")
            os._exit(0)
    assert [os.wait()[1], os.wait()[1]] == [0, 0]
"""


@pytest.mark.torch
def test_a_collective_runs_only_if_all_its_ranks_get_it(world, broker):
    source = RANKS.replace("PRELOAD", inside.PRELOAD).replace("FREE", str(free_port()))
    job = world.job(source, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    world.ls(wait=2)
    collectives = ["dist.all_reduce(total)", "dist.barrier()", "weight.full_tensor()", "loss.backward()"]
    collectives += ["dist.recv(total, 1)", "dist.all_gather_object([0, 0], 1)"]
    said = world.attach("rank=0", *(f"!{call}" for call in collectives))
    assert said.count("which rank 1 would never join") == len(collectives)
    assert "raydbg eval all" in world.cli("eval", "rank=1", "weight.full_tensor()", status=1)
    assert world.cli("eval", "rank=1", "dist.all_reduce(total, group=alone)").startswith("None")
    assert world.cli("eval", "all", "weight.full_tensor().tolist()") == "[0.0, 1.0, 2.0, 3.0]  ranks 0-1\n"
    assert world.cli("attach", "all", "--group", "-cp weight.full_tensor().sum().item()").endswith("]\n6.0\n")
    world.cli("continue", "all")
    assert job.finish().count("total 2.0 True") == 2
