"""From the laptop, into gloo jobs on two nodes of real Slurm, with no broker started."""

# ruff: noqa: F811

import json
import re
import signal
import sys

import pytest

from tests.support import hangs
from tests.support.site import ADDRESSES, DEPLOY, built_site, site  # noqa: F401
from tests.support.world import HOOK, eventually, variant

pytestmark = [pytest.mark.site, pytest.mark.torch]


def submit(site, file, *arguments, env=None):
    site.laptop.cli("connect", "--ssh", "login")
    variables = {"MASTER_ADDR": "n1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lan", **(env or {})}
    command = " ".join(map(str, ["srun", sys.executable, file, *arguments]))
    return site.sbatch("--job-name=train", "--nodes=2", "--ntasks-per-node=1", "--wrap", command, env=variables)


def play(site, job, cases):
    """Yields each case while the ranks are in it. At the end, every rank must have had the right sum."""
    for case in cases:
        hangs.is_up(job, f"up {case}", 4)
        yield case
        hangs.release(site.login, case)
    if (site.login.folder / "hold-died").exists():
        hangs.is_up(job, "up died", 4)
        assert "Rank 2 has died, or never started" in hangs.why(site.laptop, "--sample", "0.5")[2]
        hangs.release(site.login, "died")
    output = job.finish()
    assert [output.count(f"{case} gave 4\n") for case in cases] == [4] * len(cases)
    assert "the job goes on" not in output


def ranks(site, cases, env=None):
    hangs.hold(site.login, *cases)
    job = submit(site, hangs.write(site.login, hangs.RANKS, hangs.FORKED), *cases, env=env)
    return job, play(site, job, cases)


def steps(site):
    return site.login.run("squeue", "-h", "--steps", "--format=%j").stdout.split()


def test_a_job_with_no_variable_of_ours(site):
    job, cases = ranks(site, ["absent", "gil", "straggler"])
    for case in cases:
        hangs.check_verdict(site.laptop, case, "--sample", "2")
        if case == "absent":
            assert re.search(
                r"absent  job.py:\d+  <- ranks 0-1,3\n.*all_reduce.*\n.*<- rank 2\n", site.laptop.cli("stacks")
            )
            (listed,) = json.loads(site.laptop.cli("jobs", "--json"))
            assert [listed[key] for key in ("id", "name", "nodes", "hook")] == [job.id, "train", ["n1", "n2"], False]
            refusal = site.laptop.cli("eval", "rank=0", "secret", "--running", status=1)
            assert "its hook is off; next time start the job with PYTHONBREAKPOINT" in refusal
            eventually(lambda: "raydbg" not in steps(site), "the node agents' step to end")
        elif case == "gil":
            assert re.search(
                r"<- rank 1\n.*hold_the_gil.*\n.*\(holds the GIL\)", site.laptop.cli("stacks", f"job={job.id}")
            )
            assert "c10d::Work::wait" in site.laptop.cli("stacks", "rank=3", "--native")
    assert not site.login.home.exists()


@pytest.mark.parametrize(
    "wanted", [pytest.param(["absent", "pause"], id="two"), variant([*hangs.VERDICTS, "died"], id="every verdict")]
)
def test_a_job_with_only_the_hook_on(site, wanted):
    site.close_compute_nodes()
    if "died" in wanted:
        hangs.hold(site.login, "died")
    _, cases = ranks(site, [case for case in wanted if case != "died"], env=HOOK)
    for case in cases:
        if case == "pause":  # The broker that the first case had started lists it.
            site.laptop.ls(wait=1)
        text = hangs.check_verdict(site.laptop, case, "--sample", "2")
        if case == "absent":
            assert re.search(r"Ranks 0-1,3 have waited \d+s in all_reduce of Float\[2\] at job.py", text)
            assert "wait_for_go" in site.laptop.run("sh", "-c", text.rpartition("Next: ")[2]).stdout
            assert site.laptop.cli("eval", "rank=0,3", "secret", "--running") == "100  rank 0\n103  rank 3\n"
            assert not site.login.home.exists()
            assert "paused at job.py" in site.laptop.cli("pause", "rank=2")
            site.laptop.attach("rank=2", "c")
        elif case == "pause":
            site.laptop.cli("continue", "all")


@pytest.mark.parametrize(
    ("case", "verdict"), [("locks", "deadlock"), variant("io", "blocked"), variant("busy", "healthy")]
)
def test_one_odd_rank_beside_a_busy_one(site, case, verdict):
    source = f"alone({case!r} if os.environ['SLURM_PROCID'] == '1' else 'busy')"
    job = submit(site, hangs.write(site.login, hangs.ALONE, source), env=HOOK)
    hangs.is_up(job, times=2)
    suspects = [] if case == "busy" else [1]
    assert hangs.why(site.laptop, "--sample", "1")[:2] == (verdict, suspects)
    hangs.release(site.login)
    assert job.finish().count("is through") == 2


@pytest.mark.parametrize("frozen", ["n1", "n2"])
def test_a_node_that_does_not_answer_is_named_and_holds_up_nobody(site, frozen):
    job = submit(site, hangs.write(site.login, hangs.ALONE, "alone('io')"))
    hangs.is_up(job, times=2)
    (daemon,) = getattr(site, frozen).running("slurmd")
    daemon.send_signal(signal.SIGSTOP)
    try:
        terminal = site.laptop.terminal("raydbg", "stacks", "--deadline", "3")
        terminal.shows(f"waiting for {frozen} of job {job.id}")
        said = terminal.finish()
    finally:
        daemon.send_signal(signal.SIGCONT)
    assert f"<- rank {int(frozen == 'n1')}" in said
    assert f"Left out: {frozen} of job {job.id}: no answer in time" in said
    hangs.release(site.login)
    assert job.finish().count("io is through") == 2


def test_an_array_and_a_heterogeneous_job_go_by_the_ids_that_squeue_shows(site):
    site.laptop.cli("connect", "--ssh", "login")
    run = f"{sys.executable} {hangs.write(site.login, hangs.ALONE, 'alone(sys.argv[1])')}"
    array = site.sbatch("--array=0-1", "--output=array.out", "--open-mode=append", "--wrap", f"{run} io")
    script = f"#!/bin/sh\n#SBATCH -w n1\n#SBATCH hetjob\n#SBATCH -w n2\nsrun {run} io : {run} gil\n"
    mixed = site.sbatch(site.login.write(script, "mixed.sbatch"))
    hangs.is_up(hangs.Log(site.login.folder / "array.out"), times=2)
    hangs.is_up(mixed, times=2)
    listed = {row["id"]: row["processes"] for row in json.loads(site.laptop.cli("jobs", "--json"))}
    assert (listed[f"{array.id}_0"], listed[f"{array.id}_1"], sum(listed.values())) == (1, 1, 4)
    assert site.laptop.cli("stacks", f"job={array.id}_1").startswith("1 process\n")
    assert site.laptop.cli("stacks", f"job={array.id}").startswith("2 processes\n")
    tree = site.laptop.cli("stacks", f"job={mixed.id}")
    assert (tree.startswith("2 processes\n"), "holds the GIL" in tree) == (True, True)


@pytest.mark.ray
@pytest.mark.exhaustive
def test_ray_inside_a_slurm_job(site):
    source = """
        import ray
        class Holder:
            def __init__(self):
                self.secret = 42
        holders = [ray.remote(Holder).options(num_cpus=0, resources={f"node:{node}": 0.6}).remote() for node in NODES]
        ray.get([holder.__ray_ready__.remote() for holder in holders])
        hungry = ray.remote(lambda: "fed").options(name="hungry", num_cpus=ray.cluster_resources()["CPU"]).remote()
        say("up")
        wait_for_go()
        ray.cancel(hungry)
        say("through")
    """
    file = hangs.write(site.login, source.replace("NODES", repr([ADDRESSES["n1"], ADDRESSES["n2"]])))
    job = site.sbatch(
        DEPLOY / "slurm/ray.sbatch", "python", file, env={"RAY_START_OPTIONS": "--object-store-memory=100000000"}
    )
    site.laptop.cli("connect", "--ssh", "login")
    hangs.is_up(job)
    eventually(lambda: "hungry" in site.laptop.cli("stacks"), "Ray's tables to have the task")  # They lag by a second.
    verdict, _, text = hangs.why(site.laptop, "--sample", "1")
    assert verdict == "resources"
    assert text.startswith(f"Job {job.id} ")
    assert "no node may have that much" in text
    assert site.laptop.cli("eval", "Holder", "self.secret", "--running").startswith("42  2 tasks")
    hangs.release(site.login)
    assert "through" in job.finish()
