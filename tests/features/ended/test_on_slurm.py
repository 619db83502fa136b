"""Jobs that end in each way on Slurm, with its accounting and its real limits, explained from the laptop."""

import contextlib
import json
import shutil
import sys

import pytest

from tests.support import hangs
from tests.support.site import Site
from tests.support.world import HOOK, eventually, free_port

from .support import copy_training, follow, saved, says, states, why

pytestmark = pytest.mark.site
TWO_NODES = "--nodes=2", "--ntasks-per-node=1", "--mem=1500"
WATCHED = {**HOOK, "RAYDBG_WATCH": "1"}


@pytest.fixture(scope="module")
def built_site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("site"), with_accounting=True)) as made:
        yield made


@pytest.fixture
def site(built_site):
    built_site.laptop.cli("connect", "--ssh", "login")
    (built_site.login.folder / "alerts").write_text("")
    yield built_site
    built_site.reset()


def train(site, fault, *options, **variables):
    variables |= {"MASTER_ADDR": "n1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lan"}
    variables |= {"RAYDBG_NOTIFY": "cat >> alerts", "RAYDBG_DEBUG": "1"}
    return site.sbatch(
        *options, "--wrap", f"srun {sys.executable} {copy_training(site.login)} {fault}", env=HOOK | variables
    )


def alerts(site, job):
    found = map(json.loads, (site.login.folder / "alerts").read_text().splitlines())
    return [alert for alert in found if alert["job"] == job.id]


def stand_in(site, program, script):
    """Gives a PATH on which this script takes the place of one of Slurm's programs."""
    file = site.login.write(f"#!/bin/sh\n{script}\n", f"in-place-of-{program}/{program}")
    file.chmod(0o755)
    return f"{file.parent}:{site.variables['PATH']}"


def without_sacct(site):
    path = stand_in(site, "sacct", "echo Slurm accounting storage is disabled >&2; exit 1")
    return "--via", f"ssh login env PATH={path}"


def finish(site, job, state):
    output = job.finish(state)
    assert "the job goes on" not in output
    asked = "sacct", "--noheader", "--format=State%30", f"--jobs={job.id}"
    eventually(lambda: (said := site.login.run(*asked).stdout) and "ING" not in said, "the job's end in sacct")
    return output


@pytest.mark.torch
def test_a_crash_and_then_a_cancel_that_leaves_nothing(site):
    crashed = train(site, "crash", *TWO_NODES)
    finish(site, crashed, "FAILED")
    for selector in ([f"job={crashed.id}"], [], [crashed.id, *without_sacct(site)]):
        found = why(site.laptop, *selector)
        says(found, rf"Job {crashed.id} failed", r"Rank 1, on n2, failed first in load_batch \(train.py:\d+\)")
        says(found, "ValueError: batch 3 is empty", "Then rank 0, on n1, failed in train", "exit status 1")
        assert [suspect["rank"] for suspect in found["suspects"]] == [1]
    assert follow(site.laptop, why(site.laptop), "p step").endswith("3\n")
    (alert,) = alerts(site, crashed)
    assert (alert["event"], alert["next"]) == ("crash", f"raydbg why job={crashed.id}")
    assert "rank 1 of train.py, on n2, failed in load_batch (train.py:" in alert["text"]

    cancelled = site.sbatch("--wrap", "echo up; srun sleep 600", env=HOOK)
    cancelled.says("up")
    site.login.run("scancel", cancelled.id)
    finish(site, cancelled, "CANCELLED")
    says(why(site.laptop), f"Job {cancelled.id} was cancelled by root", "No snapshot was kept")
    says(why(site.laptop, *without_sacct(site)), f"Job {cancelled.id} was cancelled \\d")
    refusal = site.laptop.error("open", "-c", "p step")
    assert f"job {cancelled.id} has ended since the last snapshot (cancelled" in refusal
    assert f"in job {crashed.id}" in refusal
    assert f"raydbg why job={cancelled.id}" in site.laptop.error("open", f"job={cancelled.id}")
    assert states(site.laptop).items() >= {crashed.id: "failed", cancelled.id: "cancelled"}.items()
    assert site.laptop.cli("jobs", "--json").strip() == "[]"
    assert "Slurm knows no job 9999" in site.laptop.error("why", "job=9999")
    assert "nothing was kept of job 9999" in site.laptop.error("why", "job=9999", *without_sacct(site))


@pytest.mark.torch
def test_a_sigkill_of_one_rank(site):
    job = train(site, "sigkill", *TWO_NODES)
    finish(site, job, "FAILED")
    found = why(site.laptop, f"job={job.id}")
    says(found, "task 1, on n2, went first: it was killed by SIGKILL", "Then rank 0, on n1, failed", "exit status 137")
    assert ([suspect["rank"] for suspect in found["suspects"]], "memory" in found["text"]) == ([1], False)
    forgetful = "--via", f"ssh login env PATH={stand_in(site, 'squeue', 'true')}"
    says(why(site.laptop, f"job={job.id}", *forgetful), "task 1, on n2, went first", "9 or 137")


@pytest.mark.torch
def test_a_kill_for_lack_of_memory(site):
    job = train(site, "leak", *TWO_NODES)
    assert "exceeded memory limit" in finish(site, job, "FAILED")
    found = why(site.laptop, f"job={job.id}")
    says(found, "ran out of memory", "From rank 1, on n2", "`replay_buffer` holds", "the largest task took 1.[5-9] GB")
    assert "replay_buffer" in follow(site.laptop, found, "memory")
    assert "was near its memory's limit" in site.laptop.script("open", "-c", "where")
    (snapshot,) = [snapshot for snapshot in saved(site.laptop) if snapshot["cause"] == "memory"]
    assert (snapshot["rank"], snapshot["bytes"] < 1_000_000) == (1, True)
    assert [alert["event"] for alert in alerts(site, job)].count("memory") == 1


@pytest.mark.torch
def test_time_limits(site):
    """Slurm's shortest limit is a minute, so these jobs run side by side."""
    counting = stand_in(site, "squeue", f'echo $SLURM_JOB_ID "$@" >> asked; exec {shutil.which("squeue")} "$@"')
    stalled = train(site, "stall", "--time=1", "--nodes=2", "--ntasks-per-node=2", "--mem=2000", PATH=counting)
    script = hangs.write(site.login, "say('up'); wait_for_go()")
    in_time, extended = (
        site.sbatch("--time=1", "--wrap", f"srun {sys.executable} {script}", env=WATCHED) for _ in "ab"
    )
    extended.says("up")
    site.login.run("scontrol", "update", f"jobid={extended.id}", "timelimit=20")
    in_time.says("A snapshot is saved")
    assert [snapshot["cause"] for snapshot in saved(site.laptop, f"job={in_time.id}")] == ["time_limit"]
    hangs.release(site.login)
    finish(site, in_time, "COMPLETED")
    assert finish(site, extended, "COMPLETED") == "up\n"
    assert saved(site.laptop, f"job={in_time.id},{extended.id}") == []
    says(why(site.laptop, f"job={in_time.id}"), "ended with status 0")

    finish(site, stalled, "TIMEOUT")
    found = why(site.laptop, f"job={stalled.id}")
    says(
        found,
        r"reached its time limit \(1m\)",
        "Rank 3, on n2, stood still in read_shard",
        "waited in a collective in train",
    )
    assert [suspect["rank"] for suspect in found["suspects"]] == [3]
    assert follow(site.laptop, found, "up", "p step").endswith("3\n")
    assert len(saved(site.laptop, f"job={stalled.id}")) == 2
    assert [alert["event"] for alert in alerts(site, stalled)] == ["time_limit"]
    assert 1 <= len((site.login.folder / "asked").read_text().splitlines()) <= 6  # Ranks 0 and 1, three times each.


def test_jobs_that_are_pending_or_requeued_and_an_array(site):
    held = site.sbatch("--hold", "--wrap", "true")
    array = site.sbatch("--array=0-2", "--wrap", "exit $((SLURM_ARRAY_TASK_ID == 1))")
    later = site.sbatch("--array=0-20%2", "--begin=now+2hours", "--wrap", "true")
    dependent = site.sbatch(f"--dependency=afterok:{held.id}", "--wrap", "true")
    script = site.login.write("step = 7\nraise OSError('the disk is full')")
    requeued = site.sbatch("--wrap", f"{sys.executable} {script}; scontrol requeue $SLURM_JOB_ID; sleep 99", env=HOOK)
    says(why(site.laptop, f"job={held.id}", verdict="pending"), "you have held it")
    says(why(site.laptop, f"job={later.id}_3", verdict="pending"), "start time has not come", "to start in (2h|1h59m)")
    eventually(lambda: "(Dependency)" in site.login.run("squeue", f"--jobs={dependent.id}").stdout)
    says(why(site.laptop, f"job={dependent.id}", verdict="pending"), "waits for another job", f"afterok:{held.id}")
    eventually(lambda: "OSError" in requeued.output and requeued.state == "PENDING")
    for route in ((), without_sacct(site)):
        found = why(site.laptop, f"job={requeued.id}", *route, verdict="pending")
        says(found, "requeued 1 time", "Its last attempt", "OSError: the disk is full")
    assert follow(site.laptop, why(site.laptop, f"job={requeued.id}", verdict="pending"), "p step").endswith("7\n")
    eventually(lambda: "ING" not in array.state)
    says(why(site.laptop, f"job={array.id}"), "2 completed, 1 failed", f"Job {array.id}_1 failed", "exit status 1")
    assert states(site.laptop)[held.id] == "pending"


def test_a_node_that_fails(site):
    job = site.sbatch("--nodelist=n2", "--no-requeue", "--wrap", "srun sh -c 'echo up; sleep 600'")
    job.says("up")
    site.login.run("scontrol", "update", "nodename=n2", "state=down", "reason=broken fan")
    try:
        finish(site, job, "NODE_FAIL")
        says(why(site.laptop, f"job={job.id}"), r"lost the node n2 \(broken fan\)")
    finally:
        site.login.run("scontrol", "update", "nodename=n2", "state=resume")
        eventually(lambda: site.login.run("sinfo", "-h", "--format=%T %D").stdout == "idle 2\n")
