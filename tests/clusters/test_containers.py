"""Slurm jobs in containers, as Apptainer and pyxis make them. bubblewrap stands in for both."""

# ruff: noqa: F811

import json
import sys

import pytest

from tests.clusters.test_site import SSH
from tests.support.site import built_site, need_program, site  # noqa: F401
from tests.support.world import BIN, HOOK

pytestmark = pytest.mark.site

RANK = """
    import os, time

    total = 10 + int(os.environ["SLURM_PROCID"])
    print("up")
    while not os.path.exists("go"):
        time.sleep(0.05)
    breakpoint()
    print("got", total)
"""
IMAGE = "/run/tmp/image"
# Starts raydbg from a Python that the compute nodes do not have.
LOGIN_ONLY = "import sys, raydbg.cli; sys.executable = sys.argv.pop(1); raydbg.cli.main()"


def in_containers(site, *options, tasks=2, python=sys.executable):
    """A job on n1 whose ranks each have a container with its own pids and home."""
    need_program("bwrap", "bubblewrap")
    (site.login.folder / "go").unlink(missing_ok=True)
    sandbox = "bwrap --unshare-user --unshare-pid --dev-bind / / --proc /proc --tmpfs /run/tmp"
    command = " ".join([sandbox, *options, "env HOME=/run/tmp", python, str(site.login.write(RANK))])
    job = site.sbatch("--nodelist=n1", f"--ntasks={tasks}", "--wrap", f"srun {command}", env=HOOK)
    job.says("up\n", tasks)
    return job


def test_ranks_with_their_own_pids_host_name_and_home(site):
    site.close_compute_nodes()
    job = in_containers(site, "--unshare-uts --hostname box")
    site.laptop.cli("connect", *SSH)
    site.laptop.cli("pause", "rank=0")
    assert [entry["rank"] for entry in site.laptop.ls(wait=1)] == [0]
    site.login.write("", "go")
    job.says("keeps looking for a broker")
    assert "2 pauses in 1 running job" in site.laptop.cli("doctor")
    (listed,) = json.loads(site.laptop.cli("jobs", "--json"))
    assert (listed["processes"], listed["pauses"]) == (2, 2)
    site.laptop.attach("rank=1", "total = 5", "c")
    job.says("got 5")


def test_a_rank_with_its_own_network_gets_the_true_reason(site):
    in_containers(site, "--unshare-net", tasks=1)
    assert "has a network of its own" in site.laptop.cli("eval", "all", "total", "--running", *SSH, status=1)
    assert "job.py:6" in site.laptop.cli("stacks", *SSH)


@pytest.mark.parametrize("tasks", [1, 2], ids=["one container", "two containers"])
def test_raydbg_only_in_the_image(site, tasks):
    python = site.login.write(f'#!/bin/sh\n[ -z "$SLURMD_NODENAME" ] && exec {sys.executable} "$@"\n', "login-python")
    python.chmod(0o755)
    in_containers(site, f"--ro-bind {sys.prefix} {IMAGE}", tasks=tasks, python=f"{IMAGE}/bin/python")

    def raydbg(*arguments):
        return site.login.run(
            BIN / "python", "-c", LOGIN_ONLY, python, *arguments, env={"PATH": "/usr/bin:/bin"}
        ).stdout

    stacks = raydbg("stacks")
    assert ("job.py:6" in stacks, "the other containers on n1" in stacks) == (True, tasks == 2)
    if tasks == 1:
        raydbg("pause", "all")
        assert raydbg("eval", "all", "total") == "10  rank 0\n"
