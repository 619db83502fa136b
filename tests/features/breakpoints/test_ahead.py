"""Breakpoints in a Slurm job that is pending, or has only started its launcher."""

# ruff: noqa: F811

import json
import sys

import pytest

from tests.support.site import built_site, site  # noqa: F401
from tests.support.world import HOOK, eventually

pytestmark = pytest.mark.site
JOB = """
    import os
    def step(rank):
        return rank
    os.write(1, f"got {step(int(os.environ['SLURM_PROCID']))}\\n".encode())
"""


def test_a_pending_job_stops_even_after_the_breakpoints_time_and_no_other_does(site):
    site.laptop.cli("connect", "--ssh", "login")
    command = f"srun {sys.executable} {site.login.write(JOB)}"
    job = site.sbatch("--hold", "--nodes=2", "--ntasks-per-node=1", "--wrap", command, env=HOOK)
    said = site.laptop.cli("break", "job.py:3", "--on", f"job={job.id},rank=1", "--for", "20s")
    assert "Each takes it as it starts" in said

    def expiry():
        return json.loads(site.laptop.cli("breakpoints", "--json"))[0]["expires_at"]

    first = expiry()
    assert site.sbatch("--nodes=2", "--wrap", command, env=HOOK).finish().count("got") == 2
    eventually(lambda: expiry()[:18] > first[:18])
    site.login.run("scontrol", "release", job.id)
    (pause,) = site.laptop.ls(wait=1)
    assert (pause["rank"], pause["function"]) == (1, "step")
    site.laptop.attach("all", "rank = 40", "c")
    assert sorted(line for line in job.finish().splitlines() if "raydbg" not in line) == ["got 0", "got 40"]
    assert "no process matches" in site.laptop.error("break", "job.py:3", "--on", f"job={job.id}")


def test_a_job_whose_launcher_has_started_no_rank_yet(site):
    site.laptop.cli("connect", "--ssh", "login")
    launcher = f"""
        import os, subprocess, sys, time
        print("up")
        while not os.path.exists("start"):
            time.sleep(0.05)
        subprocess.run([sys.executable, "{site.login.write(JOB)}"])
    """
    job = site.sbatch("--wrap", f"srun {sys.executable} {site.login.write(launcher, 'torchrun')}", env=HOOK)
    job.says("up")
    site.laptop.cli("break", "job.py:3", "--on", f"job={job.id}")
    site.login.write("", "start")
    site.laptop.ls(wait=1)
    site.laptop.attach("all", "rank = 40", "c")
    assert "got 40" in job.finish()
