"""Nothing that raydbg reads can kill the job, and nothing that it holds keeps the job from closing a buffer."""

import ctypes
import mmap
import sys
import threading
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydbg.worker_hook.features.snapshots import arrays
from raydbg.worker_hook.integrations.arrays_adapter import NumpyArray, Unreadable
from raydbg.worker_hook.integrations.torch import cuda_adapter
from raydbg.worker_hook.runtime import memory
from raydbg.worker_hook.runtime.undisturbed import Undisturbed
from tests.support.snapshots import ask
from tests.support.world import eventually

STEPS = st.sampled_from([slice(None), slice(None, None, -1), slice(1, None, 3), slice(None, None, -5), slice(2, 3)])


@pytest.fixture(params=["directly", "through a socket"])
def either_way(request, monkeypatch):
    if request.param != "directly":
        monkeypatch.setattr(memory, "_process_vm_readv", lambda: None)


def test_a_copy_has_the_elements_of_any_view_in_order(either_way):
    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(st.tuples(STEPS, STEPS, STEPS), st.permutations(range(3)), st.integers(1, 500), st.booleans())
    def check(slices, order, most, is_broadcast):
        view = np.arange(7 * 11 * 13, dtype=">i4").reshape(7, 11, 13)[slices].transpose(order)
        view = np.broadcast_to(view[:1], (3, *view.shape[1:])) if is_broadcast else view
        slabs = list(NumpyArray(view).slabs(most))
        assert (np.concatenate(slabs).tolist(), max(map(len, slabs)) <= most) == (view.reshape(-1).tolist(), True)

    check()


def test_a_column_is_copied_without_the_rest_of_its_table():
    table = np.zeros((2000, 500))
    copy, _ = NumpyArray(table[:, 3]).layout.copy(memory.copy_runs)
    assert len(copy) == 2000 * 8


def test_a_page_in_the_middle_that_may_not_be_read_is_an_error(either_way):
    mapping = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    array = np.frombuffer(mapping, np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(array.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    reader = NumpyArray(array)
    del array  # Or a failure's report would read it.
    with pytest.raises(Unreadable, match="not mapped"):
        list(reader.slabs())


def test_a_reader_that_has_let_go_holds_no_buffer_and_gives_no_stale_data():
    mapping = mmap.mmap(-1, 4096)
    batch = np.frombuffer(mapping, np.uint8)
    reader = NumpyArray(batch[8:])
    reader.let_go()
    assert len(next(reader.slabs())) == 4088
    del batch
    mapping.close()
    with pytest.raises(Unreadable, match="let go"):
        next(reader.slabs())


def test_the_switch_interval_comes_back_unless_the_job_has_set_one():
    before = sys.getswitchinterval()
    with Undisturbed(0.2), Undisturbed(0.3):
        assert sys.getswitchinterval() == pytest.approx(0.3, abs=1e-5)
    assert sys.getswitchinterval() == before
    try:
        with Undisturbed(0.2):
            sys.setswitchinterval(0.001)
        assert sys.getswitchinterval() == pytest.approx(0.001)
    finally:
        sys.setswitchinterval(before + 1e-7)


BAD_MEMORY = """
    import ctypes, mmap, os, numpy as np
    def protected():
        mapping = mmap.mmap(-1, 1 << 16)
        array = np.frombuffer(mapping, np.float32)
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(array.ctypes.data), 1 << 16, 0)
        return array
    def truncated():
        np.zeros(1 << 14, np.float32).tofile("shard")
        array = np.memmap("shard", np.float32)
        os.truncate("shard", 0)
        return array
    def closed():
        np.zeros(1 << 14, np.float32).tofile("other")
        array = np.memmap("other", np.float32)
        array._mmap.close()
        return array
    bad = [protected(), truncated(), closed(), protected().view("S4")]
    MORE
    good = np.arange(3)
    breakpoint()
    raise ValueError
"""
TENSORS = """
    import torch
    freed = torch.ones(99)
    freed.untyped_storage().resize_(0)
    bad += [torch.from_numpy(protected()), torch.from_numpy(protected())[::2], freed]
"""


@pytest.mark.parametrize("more", ["", pytest.param(TENSORS.strip(), marks=pytest.mark.torch)], ids=["numpy", "torch"])
def test_no_way_of_looking_faults_on_memory_that_has_gone(world, broker, more):
    job, session = world.session(BAD_MEMORY.replace("MORE", more))
    for place in range(int(session.run("p len(bad)"))):
        for command in ("p", "pp", "info"):
            assert "not read" in session.run(f"{command} bad[{place}]"), (command, place)
        assert "cannot be read" in session.run(f"save bad[{place}] {world.folder}/saved")
    assert "not read" in session.run("p {'nested': bad}")
    session.run("c")
    job.finish(1)
    assert ask(world, "p good.tolist()") == ["[0, 1, 2]"]
    assert "not mapped" in ask(world, "p bad[0][0]")[0]


@pytest.mark.slow
def test_a_job_can_close_its_buffers_under_snapshots_and_comparisons(world):
    source = """
        import mmap, os, time, numpy as np
        def step(weights):
            mapping = mmap.mmap(-1, 4096)
            batch = {"x": np.frombuffer(mapping, np.float32)}
            state = [weights, batch]
            time.sleep(0.02)
            return mapping
        weights = [np.ones(1_000_000) for _ in range(8)]
        print("up")
        while not os.path.exists("stop"):
            step(weights).close()
    """
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    jobs = [world.job(source, RANK=str(rank), **shared) for rank in range(2)]
    eventually(lambda: all("up" in job.output for job in jobs))
    for _ in range(3):
        assert world.cli("snapshot", "all").count("raydbg open") == 2
        world.start("raydbg", "diff", "all", "state").wait()
    (world.folder / "stop").touch()
    assert ["BufferError" in job.finish() for job in jobs] == [False, False]


class OnDevice:
    """Stands for a tensor on a GPU."""

    device, stored_as, library = "cuda:0", "<f4", np

    def __init__(self, wait=lambda: None):
        self.touched, self._wait = False, wait

    def reading(self):
        return np.errstate()

    def check(self, busy_devices):
        self.touched = True

    def slabs(self, most):
        self._wait()
        yield np.ones(2, np.float32)

    def real(self, slab):
        return slab

    def bytes_of(self, slab):
        return slab.tobytes()


def saved(sources, *, reads_devices):
    found = [arrays.Found(0, {"shape": [2]}, source) for source in sources]
    saver = arrays.Saver(lambda member, pieces: list(pieces), 5.0, reads_devices=reads_devices, is_brief=False)
    saver.save(found, 1000, lambda: None)
    return [(array.node.get("kept", 0), array.node.get("why", "")) for array in found]


def test_a_process_that_continues_has_its_devices_read_only_on_request():
    source = OnDevice()
    ((kept, why),) = saved([source], reads_devices=False)
    assert (kept, "raydbg snapshot" in why, source.touched) == (0, True, False)
    assert saved([source], reads_devices=True) == [(2, "")]


def test_a_device_that_blocks_costs_only_its_own_arrays(monkeypatch):
    monkeypatch.setattr(arrays, "_DEVICE_SECONDS", 0.05)
    gate = threading.Event()
    try:
        on_device, on_host = saved([OnDevice(gate.wait), NumpyArray(np.ones(2))], reads_devices=True)
    finally:
        gate.set()
    assert (on_device[0], "did not answer" in on_device[1], on_host) == (0, True, (2, ""))


def test_the_driver_is_asked_whether_both_ends_are_mapped(monkeypatch):
    def attribute(result, which, address):
        result._obj.value = which == 13 and address.value < 100
        return 0

    monkeypatch.setattr(cuda_adapter, "_driver", lambda: types.SimpleNamespace(cuPointerGetAttribute=attribute))
    assert [cuda_adapter.is_mapped(1, last) for last in (99, 100)] == [True, False]
