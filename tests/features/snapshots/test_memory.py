"""Saving brings in no page, and an array that cannot be read costs only that array."""

import pytest

from tests.support import inside
from tests.support.snapshots import ask, listed
from tests.support.world import eventually

UNTOUCHED = """
    import ctypes, mmap, os, numpy as np, raydbg
    from multiprocessing import shared_memory
    def pages_of(array):
        flags = ctypes.create_string_buffer(array.nbytes // mmap.PAGESIZE)
        assert ctypes.CDLL(None).mincore(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes), flags) == 0
        return sum(flags.raw)
    size = 1 << 28
    with open("sparse", "wb") as file:
        file.truncate(size)
    file, named = open("sparse", "r+b"), shared_memory.SharedMemory(create=True, size=size)
    named.unlink()
    buffer = MAPPING
    array = np.frombuffer(buffer, "f4").reshape(-1, 1 << 14)
    array[0], column = 21, array[:, 0]
    before = pages_of(array)
    raydbg.snapshot()
    print("pages", pages_of(array) - before, flush=True)
    os._exit(0)
"""
MAPPINGS = {
    "shared": "mmap.mmap(-1, size)",
    "private": "mmap.mmap(-1, size, mmap.MAP_PRIVATE)",
    "named": "named.buf",
    "a file": "mmap.mmap(file.fileno(), size); buffer.madvise(mmap.MADV_RANDOM)",
}


@pytest.mark.parametrize("kind", MAPPINGS)
def test_no_page_is_brought_in(world, kind):
    assert "pages 0\n" in world.job(UNTOUCHED.replace("MAPPING", MAPPINGS[kind])).finish()
    first, later = ask(world, "p array[0, -1].item()", "p array[9].tolist()[:2]")
    assert first == "21.0"
    if kind == "a file":
        assert later.endswith("loads nothing from a disk")
    else:
        assert later == "[0.0, 0.0]"


def test_what_another_process_has_written_is_read_up_to_a_limit(world):
    world.job("""
        import mmap, os, numpy as np
        batches = np.frombuffer(mmap.mmap(-1, 48 << 20), "u1").reshape(48, -1)
        if os.fork() == 0:
            batches[:] = 7
            os._exit(0)
        os.wait(), 1 / 0
    """).finish(1)
    early, late = ask(world, "p batches[20, 0].item()", "p batches[30, 0]")
    assert (early, "would take the job's memory" in late) == ("7", True)


# The kernel's copy of one array never comes back, as on a disk that hangs.
STUCK = f"""
    import mmap, time, numpy as np
    memory = {inside.module("raydbg.worker_hook.runtime.memory")}
    stuck, before, after = np.frombuffer(mmap.mmap(-1, 80), "f8"), np.ones(2), np.ones(20)
    stuck[:], address, copy = 1, stuck.ctypes.data, memory.copy_runs
    def copy_runs(starts, length):
        if address in starts:
            print("stuck", flush=True), time.sleep(600)
        return copy(starts, length)
    memory.copy_runs, step = copy_runs, 41
    1 / 0
"""


def test_a_stuck_array_costs_only_that_array(world):
    world.job(STUCK).finish(1)
    assert ask(world, "p step, before.sum().item(), after.sum().item()", "p stuck[0]") == [
        "(41, 2.0, 20.0)",
        "*** Not saved: this ndarray's data was not saved: its memory did not answer within 2s",
    ]


def test_a_job_that_is_killed_while_its_arrays_are_read_leaves_its_stacks_and_variables(world):
    arrays = inside.module("raydbg.worker_hook.features.snapshots.arrays")
    job = world.job(STUCK.replace("1 / 0", f"{arrays}._STUCK_SECONDS = 600; 1 / 0"))
    eventually(lambda: "stuck" in job.output)
    job.kill()
    job.wait()
    assert len(listed(world)) == 1
    step, array = ask(world, "p step, after.shape", "p after[0]")
    assert (step, "before its arrays were written" in array) == ("(41, (20,))", True)


def test_no_hash_table_is_built_for_a_tables_index(world):
    source = """
        import pandas as pd, raydbg
        table = pd.DataFrame({"n": [1, 2]}, index=["a.jpg", "b.jpg"])
        column = table.iloc[:, 0]
        raydbg.snapshot()
        print("built", ["_engine" in data.index._cache for data in (table, column)], "a.jpg" in table.index)
        print("then", "_engine" in table.index._cache)
    """
    assert world.job(source).finish().endswith("built [False, False] True\nthen True\n")


def test_the_reason_names_the_limit_that_was_hit(world):
    world.job("import numpy\nsamples = [[numpy.ones(8) for _ in range(1500)] for _ in range(2)]\n1 / 0").finish(1)
    assert ask(world, "p samples[1][-1][0]")[0].endswith("the data of at most 2,000 arrays")
