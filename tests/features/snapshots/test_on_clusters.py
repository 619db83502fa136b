"""A job fails with nobody there, and is opened from a laptop that has no torch once it has gone."""

# ruff: noqa: F811

import sys

import pytest

from tests.support import hangs
from tests.support.site import built_site, site, two_hosts  # noqa: F401
from tests.support.snapshots import listed, named_in, without
from tests.support.world import HOOK

pytestmark = pytest.mark.site

TRAINS = """
    import os, torch, torch.distributed as dist
    rank = int(os.environ["SLURM_PROCID"])
    dist.init_process_group("gloo", rank=rank, world_size=2)
    def check(batch):
        assert batch["x"].isfinite().all()
    for step in range(5):
        x = torch.ones(8, 4)
        x[3, 2] = 1 / torch.tensor(float((rank, step) != (1, 3)))
        check({"x": x})
        dist.all_reduce(x)
"""


def submit(site, source, srun="srun"):
    variables = {**HOOK, "MASTER_ADDR": "n1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lan"}
    return site.sbatch("--nodes=2", "--wrap", f"{srun} {sys.executable} {site.login.write(source)}", env=variables)


@pytest.mark.torch
def test_one_rank_of_a_slurm_job_on_two_nodes(site):
    job = submit(site, TRAINS)
    assert len(named_in(job.finish("FAILED"))) == 2
    laptop = without(site.laptop, "torch")
    rows = listed(site.laptop, "--ssh", "login", f"job={job.id}", env=laptop)
    assert [(row["rank"], row["host"]) for row in rows] == [(1, "n2"), (0, "n1")]
    said = site.laptop.script("open", "--ssh", "login", input="p batch['x'][3].tolist()\nup\np step\n", env=laptop)
    assert f"rank 1 of job {job.id}, on n2" in said
    assert (
        f"It was the first. Others from the same failure or request, for `raydbg open`: {rows[1]['id']} (rank 0)"
        in said
    )
    assert ("[1.0, 1.0, inf, 1.0]" in said, said.splitlines()[-1]) == (True, "3")


def test_a_job_that_slurm_ends_leaves_no_word_of_ours_and_no_snapshot(site):
    source = "import time\ndef train():\n    print('up')\n    time.sleep(600)\ntrain()"
    job = submit(site, source, "srun --output=rank-%t.out")  # srun may be gone before it has passed their output on.
    logs = [hangs.Log(site.login.folder / f"rank-{rank}.out") for rank in range(2)]
    for log in logs:
        hangs.is_up(log)
    site.login.run("scancel", job.id)
    job.finish("CANCELLED")
    assert ["job.py" in log.output or "raydbg:" in log.output for log in logs] == [False, False]
    assert listed(site.login, f"job={job.id}") == []


@pytest.mark.ray
def test_a_ray_task_on_another_node(two_hosts):
    site = two_hosts
    source = """
        import numpy, ray
        @ray.remote(resources={f"node:{__import__('socket').gethostbyname('n1')}": 0.01})
        def mean(batch):
            return float(batch.sum()) / int(batch[2])
        ray.get(mean.remote(numpy.array([4, 2, 0])))
    """
    site.login.job(source, RAY_ADDRESS="auto").finish(1)
    said = site.laptop.script("open", "-c", "p batch.tolist()", "-c", "list", env=without(site.laptop, "torch", "ray"))
    assert "mean of job " in said
    assert ", on n1, failed" in said
    assert "\n[4, 2, 0]\n" in said
    assert "->\t    return float(batch.sum()) / int(batch[2])" in said
