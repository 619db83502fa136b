"""Sizes, limits, and what `why` makes of them, in real processes."""

import re
import sys

import pytest

from tests.support import hangs
from tests.support.site import need_program
from tests.support.world import HOOK

from .support import LEAK, memory, row_of

# Each variable, and the megabytes that it holds.
HEAP = {
    "array": ("np.ones(5_000_000)", 40),
    "views": ("(lambda whole: [whole[start:] for start in range(100)])(np.ones(2_500_000))", 20),
    "table": ('pa.table({"ids": pa.repeat(7, 2_000_000)})', 16),
    "frame": ('pd.DataFrame({"a": np.ones(1_000_000), "b": np.ones(1_000_000, "int32")})', 12),
    "texts": ('[f"{number:0151}" for number in range(100_000)]', 21.6),
    "same_text": ('["x" * 5_000_000] * 1000', 5),
}


def test_sizes_are_within_a_tenth_and_the_rows_add_up(world):
    lines = [f"{name} = {value}" for name, (value, _) in HEAP.items()]
    source = "\n".join(["import numpy as np, pandas as pd, pyarrow as pa", *lines, 'say("up")', "wait_for_go()"])
    hangs.is_up(world.job(hangs.write(world, source)))
    text, (process,) = memory(world, sample="0.5")
    sizes = {name: sum(row["bytes"] for row in process["holders"] if row["path"].startswith(name)) for name in HEAP}
    assert sizes == {name: pytest.approx(size * 1e6, rel=0.1) for name, (_, size) in HEAP.items()}
    assert (row_of(process, "texts")["is_estimate"], row_of(process, "array")["is_estimate"]) == (True, False)
    assert sum(row["bytes"] for row in process["holders"]) == process["pss"]
    assert "shows no steady growth" in text


def test_without_the_hook_there_are_figures_and_no_holders(world):
    job = world.start(sys.executable, hangs.write(world, LEAK, "leak([])"))
    hangs.is_up(job)
    text, (process,) = memory(world, f"pid={job.pid}", sample="2")
    assert (process["holders"], process["is_steady"]) == ([], True)
    assert process["growth_per_second"] == pytest.approx(10e6, rel=0.3)
    assert process["limit"] > process["pss"]
    assert "With the hook on" in text


def test_why_gives_the_verdict_memory_only_near_the_limit(world):
    variables = {"SLURM_MEM_PER_NODE": "500"}
    near = world.job(hangs.write(world, LEAK, "history = []\nleak(history)"), **variables)
    hangs.is_up(near)
    verdict, suspects, text = hangs.why(world, "--sample", "1.5")
    assert (verdict, suspects) == ("memory", ["job.py"])
    assert re.search(r"`history` holds .* and grows by .*the request to Slurm \(524 MB\) is reached in", text, re.S)
    near.kill()
    near.wait()
    hangs.is_up(world.job(world.folder / "job.py"))
    verdict, _, text = hangs.why(world, "--sample", "1.5")
    assert verdict == "healthy"
    assert re.search("`history` holds .* may still be warming up", text)


def test_files_that_fill_a_containers_dev_shm_are_named(world):
    need_program("bwrap", "bubblewrap")
    source = """
        say("up")
        for step in range(2000):
            with open(f"/dev/shm/frame_{step}.bin", "wb") as file:
                file.write(b"x" * 100_000)
            time.sleep(0.03)
    """
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--size", 200_003_584, "--tmpfs", "/dev/shm"]
    hangs.is_up(world.start(*sandbox, sys.executable, hangs.write(world, source), env=HOOK))
    text, _ = memory(world, sample="2")
    assert re.search(r"/dev/shm on .* fills by .* files of yours named frame_\*.bin.* its size \(200 MB\)", text)
