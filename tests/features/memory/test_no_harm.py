"""The walk runs none of the job's code, keeps nothing alive, and survives containers that change."""

import pytest

from tests.support import hangs

from .support import memory, row_of

LOUD = """
    import collections, gc, weakref
    def ran(*_, **__):
        say("ran")
        raise RuntimeError
    NAMES = "getattribute getattr len iter reversed getitem sizeof repr str eq bool contains dir array buffer"
    def loud(base, meta=type):
        members = {f"__{name}__": ran for name in NAMES.split()}
        members.update(dict.fromkeys(["items", "keys", "values"], ran))
        members.update(dict.fromkeys(["__class__", "nbytes", "base", "grad", "grad_fn", "maxlen"], property(ran)))
        return meta("Loud", (base,), members)
    class LoudMeta(type):
        __hash__ = __eq__ = __repr__ = __instancecheck__ = __subclasscheck__ = __getattr__ = ran
    class Key:
        __repr__ = __str__ = __lt__ = ran
    class Batch:
        data = property(ran)
    def hold(values):
        batch = Batch()
        batch.bytes, alive = b"x" * 5_000_000, weakref.ref(batch)
        say("up")
        wait_for_go()
        del batch
        say(alive() is None)
    gc.disable()
"""
PLAIN = """
    import numpy as np
    big = lambda: b"x" * 1_000_000
    values = [loud(object, LoudMeta)(), loud(list)([big()]), loud(dict)({Key(): big()}), loud(set)({big()})]
    values += [loud(collections.deque)([big()]), loud(tuple)([big()]), loud(bytes)(big()), loud(Exception)(big())]
    values += [np.ones(125_000).view(loud(np.ndarray)), weakref.proxy(values[0]), (ran() for _ in range(3))]
    hold(values)
"""
TORCH = """
    import torch
    class Watched(torch.Tensor):
        __torch_function__ = classmethod(ran)
    weights = torch.ones(1000, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, ran):
        loss = (weights * weights).sum()
    values = [torch.ones(2_000_000).as_subclass(Watched), loss, torch.ones(9, device="meta"), torch.eye(3).to_sparse()]
    hold(values)
"""


@pytest.mark.parametrize("values", [PLAIN, pytest.param(TORCH, marks=pytest.mark.torch)], ids=["plain", "torch"])
def test_none_of_the_jobs_code_runs_and_nothing_is_kept_alive(world, values):
    job = world.job(hangs.write(world, LOUD, values))
    hangs.is_up(job)
    _, (process,) = memory(world, sample="0.5")
    assert row_of(process, "batch.bytes")["function"] == "hold"
    assert sum(row["bytes"] for row in process["holders"] if row["path"].startswith("values")) >= 8_000_000
    hangs.release(world)
    assert job.finish() == "up\nTrue\n"


def test_containers_that_change_all_the_time(world):
    source = """
        import collections, random
        sys.setswitchinterval(0.0001)
        steady = b"x" * 20_000_000
        items, table, members, window = [], {}, set(), collections.deque()
        say("up")
        while not is_free():
            for number in range(random.randrange(3000)):
                items.append([number]), members.add(number), window.append({number: b"x" * 100})
                table[str(number)] = {"value": [number]}
            for key in table:
                table[key] = None
            items.clear(), table.clear(), members.clear(), window.clear()
        say("through")
    """
    job = world.job(hangs.write(world, source))
    hangs.is_up(job)
    _, (process,) = memory(world, sample="1")
    assert row_of(process, "steady")["bytes"] == pytest.approx(20e6, rel=0.01)
    hangs.release(world)
    assert job.finish() == "up\nthrough\n"


def test_a_job_that_ends_during_the_sample_ends_at_once_and_as_it_would(world):
    job = world.job(
        hangs.write(
            world,
            'say("up")\nwhile len(os.listdir("/proc/self/task")) < 2:\n    time.sleep(0.05)',
            "\ntime.sleep(1)\nsys.exit(7)",
        )
    )
    hangs.is_up(job)
    assert "no process of this job could be measured" in world.error("memory", "--sample", "4m")
    assert job.finish(7) == "up\n"


RESIZES = """
    import collections, numpy as np, pyarrow as pa
    records = [{"numbers": [n]} for n in range(50_000)]
    tables = [pa.table({"a": pa.chunked_array([[1]] * 300)}) for _ in range(20)]
    def main():
        growing = np.ones(20_000)
        say("up")
        while not is_free():
            for _ in range(50):
                growing.resize(growing.size + 1)
                growing.resize(growing.size - 1)
            time.sleep(0.001)
        say("through")
"""


@pytest.mark.parametrize(
    "more",
    [
        "",
        pytest.param(
            "import torch; sums = [torch.ones(9, requires_grad=True).sum() for _ in range(99)]", marks=pytest.mark.torch
        ),
    ],
    ids=["plain", "torch"],
)
def test_a_job_that_resizes_an_array_in_place_never_finds_it_referenced(world, more):
    job = world.job(hangs.write(world, RESIZES, f"\n{more}\nmain()"))
    hangs.is_up(job)
    _, (process,) = memory(world, sample="1")
    assert row_of(process, "growing")["function"] == "main"
    assert "None" in world.cli("eval", "all", "time.sleep(0.2)", "--running")
    world.cli("snapshot", "all")
    assert "20000" in world.cli("open", "-c", "p int(growing.sum())")
    hangs.release(world)
    assert job.finish().endswith("through\n")
