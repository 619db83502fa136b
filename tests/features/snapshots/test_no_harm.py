"""Saving a snapshot changes nothing about the job."""

import re
import sys

import pytest

from tests.support import inside
from tests.support.snapshots import ask, listed

ODD_JOBS = {
    "plain": "1 / 0",
    "chained": "try:\n    {}[1]\nexcept KeyError as error:\n    raise ValueError('é') from error",
    "a broken __str__": "class Odd(Exception):\n    def __str__(self):\n        raise SystemExit(9)\nraise Odd",
    "recursion": "def down(depth):\n    down(depth + 1)\ndown(0)",
    "exit handlers": "import atexit\natexit.register(print, 'bye')\n1 / 0",
    "compares the hooks": "import sys\nprint(sys.excepthook is sys.__excepthook__)\n1 / 0",
    "mocks": "import builtins, json, os, time\nbuiltins.repr = os.write = os.open = json.dumps = time.time = 0\n1 / 0",
    "no folder": "import os, tempfile\nos.chdir(tempfile.mkdtemp(dir='.')), os.rmdir(os.getcwd())\n1 / 0",
    "a pool": (
        "from concurrent.futures import ProcessPoolExecutor as Pool\nimport multiprocessing as mp\n"
        "def work():\n    1 / 0\n"
        "with Pool(1, mp.get_context('fork')) as pool:\n    print(pool.submit(work).exception().__cause__)"
    ),
    "a child": (
        "import multiprocessing as mp, traceback\ndef work():\n    traceback.print_stack()\n    1 / 0\n"
        "child = mp.get_context('fork').Process(target=work)\nchild.start(), child.join(), print(child.exitcode)"
    ),
}


@pytest.mark.parametrize("source", ODD_JOBS.values(), ids=ODD_JOBS)
def test_the_job_says_and_exits_the_same_as_without_the_hook(world, source):
    file = world.write(source)
    plain, hooked = world.start(sys.executable, file), world.job(file)
    status = plain.wait()
    said = re.sub(r"raydbg: saved a snapshot.*\n", "", hooked.finish(status))
    assert said == plain.output
    assert len(listed(world)) == (0 if "Pool" in source else 1)  # The job with a pool handles its error.


def test_none_of_the_jobs_code_runs(world):
    log = world.job("""
        import collections, datetime, os
        def ran(*_):
            os.write(1, b"ran the job's code\\n")
        names = "repr str getattr getattribute len iter eq bool dir getitem reduce_ex".split()
        traps = {f"__{name}__": ran for name in names}
        Meta = type("Meta", (type,), {**traps, "__name__": property(ran)} | {"__getattribute__": type.__getattribute__})
        traps.update(items=ran, keys=ran, shape=property(ran), __class__=property(ran), __hash__=lambda _: 1)
        kinds = (object, list, dict, str, int, tuple, set, collections.OrderedDict, collections.UserDict, Exception)
        def fail(values, key, zoned, generator):
            1 / 0
        values = [Meta("Odd", (kind,), dict(traps)) for kind in kinds[:-2] + kinds[-1:]]
        values = [kind() for kind in values]
        object.__setattr__(values[0], "held", 5)
        Zone = type("Zone", (datetime.tzinfo,), {"__repr__": ran, "utcoffset": ran})
        fail(values, collections.OrderedDict({values[0]: 1}), datetime.time(tzinfo=Zone()), (ran() for _ in "a"))
    """).finish(1)
    assert "ran the job's code" not in log
    assert ask(world, "p $saved(values[0]), len(values)", "p values[0].held") == [
        "({'held': 5}, 9)",
        "*** Not saved: that needs Odd.__getattribute__, and a snapshot has only the data; "
        "$saved(...) gives what the snapshot holds of it",
    ]


def test_nothing_is_kept_alive(world):
    log = world.job("""
        import gc, weakref, numpy, raydbg
        gc.disable()
        class Batch: pass
        def step():
            batch, array = Batch(), numpy.ones(3)
            raydbg.snapshot()
            alive = weakref.ref(batch), weakref.ref(array)
            del batch, array
            print([reference() for reference in alive])
        step()
    """).finish()
    assert log.endswith("[None, None]\n")


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        ("os.environ['RAYDBG_SNAPSHOTS'] = '/proc/nowhere'", "No such file or directory"),
        (
            "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); signal.signal(signal.SIGXFSZ, signal.SIG_DFL)",
            "File too large",
        ),
    ],
    ids=["cannot be made", "full"],
)
def test_a_disk_that_takes_nothing_costs_one_warning(world, prepare, cause):
    log = world.job(
        f"import os, resource, signal\n{prepare}\nballast = 'x' * 50_000\nbreakpoint()\n1 / 0", RAYDBG_TIMEOUT="0"
    ).finish(1)
    assert len(re.findall(f"raydbg: no snapshot was saved: .*{cause}", log)) == log.count("snapshot was") == 1
    assert list(world.home.glob("snapshots/*")) == []


def test_a_disk_that_hangs_holds_the_job_for_a_bounded_time(world):
    log = world.job(f"""
        import time
        writer = {inside.module("raydbg.worker_hook.features.snapshots.writer")}
        writer.SECONDS = writer._WIND_UP_SECONDS = 0.2
        writer.os.statvfs = lambda path: time.sleep(600)
        1 / 0
    """).finish(1)
    assert "no snapshot was saved: it took more than 0.2s" in log
    assert listed(world) == []


def test_memory_that_has_gone_costs_only_its_own_value(world):
    world.job("""
        import mmap, os, numpy
        def fail():
            shrunk = numpy.memmap("data", mode="w+", shape=1 << 20)
            os.truncate("data", 10)
            memory = mmap.mmap(-1, 1 << 20)
            closed = numpy.ndarray(1 << 20, "u1", memory)
            memory.close()
            masked, fine = numpy.ma.array([1, 2], mask=[0, 1]), numpy.ones(2)
            1 / 0
        fail()
    """).finish(1)
    shrunk, closed, mask, fine = ask(world, "info shrunk", "info closed", "p masked._mask.tolist()", "p fine.tolist()")
    assert shrunk.endswith("shape=(1048576,) dtype=uint8; this memmap's data was not saved: its file has shrunk")
    assert closed.endswith("its memory had been closed")
    assert (mask, fine) == ("[False, True]", "[1.0, 1.0]")


@pytest.mark.torch
def test_tensors_of_every_kind(world):
    log = world.job("""
        import torch
        from torch.utils._python_dispatch import TorchDispatchMode
        import raydbg
        class Loud(torch.Tensor):
            @classmethod
            def __torch_function__(cls, *arguments, **options):
                print("ran the job's code")
        class Counting(TorchDispatchMode):
            def __torch_dispatch__(self, *arguments, **options):
                print("ran the job's code")
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.spare = torch.nn.Sequential(*[torch.nn.Linear(2000, 2000) for _ in range(4)])
                self.layer = torch.nn.Linear(3000, 4000)
            def forward(self, **odd):
                state = torch.get_rng_state()
                with Counting():
                    raydbg.snapshot() and self.layer.weight
                print("the same state:", state.equal(torch.get_rng_state()))
        freed, leaf = torch.ones(1 << 20), torch.ones(2, requires_grad=True)
        freed.untyped_storage().resize_(0)
        (leaf * 3).sum().backward()
        odd = dict(freed=freed, leaf=leaf, loud=torch.Tensor._make_subclass(Loud, torch.ones(2)), inner=leaf * 2)
        odd.update(meta=torch.ones(2, device="meta"), sparse=torch.eye(2).to_sparse(), empty=torch.ones(0, 2))
        odd.update(half=torch.tensor([1.5, torch.inf], dtype=torch.bfloat16), strided=torch.arange(6).view(2, 3).T)
        odd.update(conjugate=torch.tensor([1 + 2j]).conj(), mask=torch.tensor([True]))
        odd.update(wide=torch.ones(1, dtype=torch.uint16))
        Net()(**odd)
    """).finish()
    assert [line for line in log.splitlines() if not line.startswith("raydbg: saved")] == ["the same state: True"]
    whole = "leaf loud inner empty half strided conjugate mask wide"
    assert ask(world, f"p [$saved(odd[name]).tolist() for name in {whole.split()}]", "p odd['leaf'].grad.tolist()") == [
        "[[1.0, 1.0], [1.0, 1.0], [2.0, 2.0], [], [1.5, inf], [[0, 3], [1, 4], [2, 5]], [(1-2j)], [True], [1]]",
        "[3.0, 3.0]",
    ]
    summary, named, spare = ask(world, "info odd", "p self.layer.weight[-1].shape", "info self.spare[3].weight")
    for words in (
        "had been freed",
        "on the meta device",
        "is sparse",
        "torch.bfloat16 device=cpu min=1.5 max=1.5 nan=0 inf=1",
    ):
        assert words in summary
    assert named == "torch.Size([3000])"
    assert ask(world, "p odd['inner'], odd['half'], odd['strided'].stride()", "odd['loud'].tolist()") == [
        "(tensor([2., 2.], grad_fn=<MulBackward0>), tensor([1.5000,    inf], dtype=torch.bfloat16), (1, 3))",
        "*** Not saved: that needs the code of Loud; $saved(...) gives what the snapshot holds of it",
    ]
    assert re.search(r"shape=\(2000, 2000\) .* min=-0\.02.* nan=0 inf=0; this Parameter was cut", spare)
