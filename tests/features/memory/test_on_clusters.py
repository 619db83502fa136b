"""`raydbg memory` on Ray, and from the laptop into Slurm."""

# ruff: noqa: F811

import re
import sys

import pytest

from tests.support import hangs
from tests.support.cluster import scratch_for_ray
from tests.support.site import built_site, site  # noqa: F401
from tests.support.world import HOOK

from .support import LEAK, memory, row_of

ON_RAY = """
    import numpy as np, ray
    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=1_000_000_000)
    @ray.remote
    class Buffer:
        def __init__(self):
            self.episodes = []
        def add(self):
            self.episodes.append(np.ones(50_000))
    buffer, rollouts = Buffer.remote(), []
    for step in range(2000):
        ray.get(buffer.add.remote())
        rollouts.append(ray.put(np.ones(25_000)))
        if step == 5:
            say("up")
        time.sleep(0.05)
"""


@pytest.mark.ray
def test_an_actors_leak_and_pinned_objects_under_rays_threshold(world):
    scratch_for_ray(world)
    threshold = {"RAY_memory_monitor_refresh_ms": "250", "RAY_memory_usage_threshold": "0.9"}
    hangs.is_up(world.job(hangs.write(world, ON_RAY), **threshold))
    text, processes = memory(world)
    assert re.search(r"In Buffer \(pid \d+\), `self.episodes` holds .* and grows by", text)
    assert re.search(r"`rollouts` holds .* in Ray's object store and grows by .* Ray pins each object", text)
    (actor,) = [process for process in processes if process["name"].startswith("Buffer")]
    assert actor["limit_kind"] == "ray"
    assert "(50000,)" in world.cli("eval", f"pid={actor['pid']}", "self.episodes[0].shape", "--running")


@pytest.mark.site
def test_the_one_rank_that_leaks_on_slurm(site):
    source = """
        weights, history = b"x" * 20_000_000, []
        if os.environ["SLURM_PROCID"] == "2":
            history.append(b"x" * 100_000_000)
            leak(history)
        say("up")
        wait_for_go()
    """
    site.laptop.cli("connect", "--ssh", "login")
    command = f"srun {sys.executable} {hangs.write(site.login, LEAK, source)}"
    job = site.sbatch("--nodes=2", "--ntasks-per-node=2", "--mem=4000", "--wrap", command, env=HOOK)
    hangs.is_up(job, times=4)
    text, processes = memory(site.laptop, sample="2")
    assert re.search(r"In rank 2, `history` holds .* and grows by .*the request to Slurm \(4.2 GB\)", text)
    assert re.search(r"Odd: .* in rank 2, against .* in ranks 0-1,3", text)
    assert [(process["rank"], process["limit"]) for process in processes] == [(rank, 4000 << 20) for rank in range(4)]
    assert [round(row_of(process, "weights")["bytes"], -5) for process in processes] == [20_000_000] * 4
