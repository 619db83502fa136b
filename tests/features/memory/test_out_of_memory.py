"""The table in the snapshot of an out-of-memory error, and at a prompt."""

import re

import pytest

from tests.support import snapshots

UNDER_ULIMIT = """
    import resource
    def limit_to(room):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + room, used + room))
    def load(size):
        shards = []
        while True:
            shards.append(b"x" * size)
"""


def test_the_snapshot_of_a_memory_error_opens_with_the_table(world):
    log = world.job(UNDER_ULIMIT + "    limit_to(390_000_000)\n    load(100_000_000)").finish(1)
    assert "MemoryError" in log
    opened = world.script("open", "-c", "memory")
    assert len(re.findall(r"300 MB +shards +list of 3, in load", opened)) == 2
    assert "(ulimit -v)" in opened


def test_with_no_room_left_the_job_still_fails_with_its_own_error(world):
    world.env.pop("RAYDBG_DEBUG")  # With no memory, faults of ours are to be expected.
    log = world.job(UNDER_ULIMIT + "    limit_to(100_000_000)\n    load(1000)").finish(1)
    assert re.search(r"in load\n(.*\n){0,2}MemoryError\n", log)
    assert "During handling" not in log


@pytest.mark.torch
def test_torchs_own_error_has_the_table_too(world):
    source = """
        import torch
        model = torch.nn.Linear(1000, 1000)
        losses = [model(torch.ones(500, 1000)).pow(2).sum() for _ in range(20)]
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    """
    world.job(source).finish(1)
    assert re.search(r"`losses` holds about 8\d.\d MB. It keeps 20 tensors with their autograd", world.script("open"))


def test_another_errors_snapshot_says_that_it_has_no_table(world):
    world.job("memory = 3\n1 / 0").finish(1)
    (answer,) = snapshots.ask(world, "memory")
    assert "Only the snapshot of an out-of-memory error has a table of memory; `p memory` prints" in answer


def test_memory_at_a_prompt(world):
    source = """
        def main():
            memory, cache = 7, {"images": bytearray(b"x" * 30_000_000)}
            breakpoint()
        main()
    """
    job, session = world.session(source)
    assert re.search(r'30.0 MB +cache\["images"\] +bytearray, in main', session.run("memory"))
    assert [session.run(line).strip() for line in ("p memory", "memory + 1")] == ["7", "8"]
    session.run("continue")
    job.finish()
