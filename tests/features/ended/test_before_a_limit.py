"""Snapshots before a limit, with no cluster. Those that need no torch run on each Python.

Slurm's variables and a slurm.conf stand in for a limit on memory here, and nothing enforces it. `test_on_slurm.py` has
the real one.
"""

import json
import time

import pytest

from tests.support import hangs
from tests.support.world import BIN, HOOK, eventually

from .support import copy_training, follow, saved, says, why

GROWS = """
    import numpy
    def grow(megabytes):
        for _ in range(megabytes // 10):
            cache.append(numpy.ones(1_250_000))
            time.sleep(0.05)
    cache, api_key = [], "sesame-1234-open"
"""


def limited(world, source, megabytes=800, **variables):
    conf = world.write("JobAcctGatherParams=UsePss,OverMemoryKill", "slurm.conf")
    variables = {"RAYDBG_WATCH": "1", "SLURM_CONF": str(conf), "SLURM_MEM_PER_NODE": str(megabytes), **variables}
    return world.job(hangs.write(world, GROWS + source), **variables)


def files(world):
    return sorted((world.home / "snapshots").glob("*.snapshot"))


def test_a_snapshot_is_renewed_as_the_job_grows_and_explains_the_kill(world):
    source = """
    grow(560)
    wait_for_go()
    grow(130)
    time.sleep(600)
    """
    job = limited(world, source)
    job.says("A snapshot is saved")
    (first,) = saved(world)
    hangs.release(world)
    eventually(lambda: [now["path"] != first["path"] for now in saved(world)] == [True])
    job.kill()
    assert job.finish(-9).count("\n") == 1
    (last,) = saved(world)
    assert (last["id"], last["cause"], last["bytes"] < 200_000) == (first["id"], "memory", True)
    assert b"sesame" not in files(world)[0].read_bytes()
    found = why(world)
    says(found, "no longer runs here.*when it was near its memory's limit", "`cache` holds", "grows by")
    assert "has no data of arrays" in follow(world, found, "up 9", "p cache[0].sum()")  # It may be inside numpy.


@pytest.mark.parametrize(
    ("ending", "status", "is_kept"),
    [
        ("pass", 0, False),
        ("raise SystemExit(0)", 0, False),
        ("sys.exit('no luck')", 1, True),
        ("import atexit; atexit.register(os.abort)", -6, True),
        ("raise OSError", 1, True),
    ],
)
def test_it_goes_only_if_the_job_ends_well(world, ending, status, is_kept):
    job = limited(world, f"\n    grow(600); wait_for_go(); cache.pop().resize(9); {ending}")
    job.says("A snapshot is saved")
    hangs.release(world)
    job.finish(status)
    assert ("memory" in [snapshot["cause"] for snapshot in saved(world)]) == is_kept


def test_a_job_can_resize_its_array_all_through(world):
    source = """
    def resize():
        array, number = numpy.zeros(1000), 0
        cache.append(b"x" * 600_000_000)
        while not is_free():
            number += 1
            array.resize(1000 + number % 50)
    resize()
    """
    job = limited(world, source)
    job.says("A snapshot is saved")
    hangs.release(world)
    job.finish()


def test_a_task_that_ends_well_leaves_the_snapshots_of_its_arrays_others(world):
    source = "\n    wait_for_go() if os.environ['SLURM_JOB_ID'] == '9' else time.sleep(600)"
    variables = {"SLURM_ARRAY_JOB_ID": "7", "SLURMD_NODENAME": "n1", "ENVIRONMENT": "BATCH", "PATH": ""}
    variables["SLURM_JOB_END_TIME"] = str(int(time.time()) + 40)
    stuck, healthy = (
        limited(world, source, 9000, SLURM_JOB_ID=str(8 + task), SLURM_ARRAY_TASK_ID=str(task), **variables)
        for task in range(2)
    )
    stuck.says("A snapshot is saved")
    healthy.says("A snapshot is saved")
    hangs.release(world)
    healthy.finish()
    assert [snapshot["pid"] for snapshot in saved(world)] == [stuck.pid]


@pytest.mark.parametrize("case", ["far from it", "not enforced", "no room to save"])
def test_nothing_is_written(world, case):
    megabytes = {"far from it": 4000, "not enforced": 800, "no room to save": 100}[case]
    variables = {"SLURM_CONF": "/nowhere"} if case == "not enforced" else {}
    source = f"\n    grow({0 if case == 'no room to save' else 600}); time.sleep(2)"
    assert limited(world, source, megabytes, **variables).finish() == ""
    assert [path for path in world.home.rglob("*") if not path.is_dir()] == []


def test_what_workers_share_counts_once_where_slurm_goes_by_pss(world):
    source = """
    import multiprocessing
    data = b"x" * 200_000_000
    workers = [multiprocessing.get_context("fork").Process(target=time.sleep, args=(3,)) for _ in range(4)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    """
    assert limited(world, source).finish() == ""


def test_of_many_ranks_at_the_time_limit_a_few_are_kept_with_the_odd_one(world):
    """Slurm's variable gives the end, as in a container that has no squeue."""
    source = """
        def stuck():
            time.sleep(600)
        def step():
            while not is_free():
                time.sleep(0.17)
                time.sleep(0.17)
        stuck() if os.environ["RANK"] == "13" else step()
    """
    file = hangs.write(world, source)
    variables = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "ENVIRONMENT": "BATCH", "RAYDBG_WATCH": "1", "PATH": ""}
    variables["SLURM_JOB_END_TIME"] = str(int(time.time()) + 40)
    ranks = [world.job(file, RANK=str(rank), **variables) for rank in range(16)]
    ranks[13].says("A snapshot is saved")
    eventually(lambda: len(files(world)) > 1)
    for rank in ranks:
        rank.kill()
        rank.wait()
    assert len(files(world)) <= 3 + 2  # On a crowded machine, a running rank may seem to stand still on either line.
    found = why(world, "job=7", env={"PATH": str(BIN)})
    says(found, "Rank 13, on \\S+ stood still in stuck")


@pytest.mark.torch
@pytest.mark.parametrize(("threads", "has_ours"), [("1", False), ("2", True)])
def test_the_resting_thread_runs_only_beside_others(world, threads, has_ours):
    source = """
        import glob, torch
        torch.ones(500, 500) @ torch.ones(500, 500)
        import wave
        print([open(name).read().strip() for name in glob.glob("/proc/self/task/*/comm")].count("raydbg#"))
    """
    variables = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads)
    assert world.job(source, **variables).finish() == f"{int(has_ours)}\n"


@pytest.mark.torch
def test_torchrun_tells_of_a_rank_that_a_signal_has_killed(world):
    world.job("1 / 0", "older.py").finish(1)
    command = "torchrun", "--nproc-per-node=2", copy_training(world), "sigkill"
    variables = {"GLOO_SOCKET_IFNAME": "lo", "RAYDBG_NOTIFY": "cat >> alerts"}
    world.start(*command, env=HOOK | variables).finish(1)
    found = why(world)
    says(found, "has failed", "Rank 1, on \\S+ went first: it was killed by SIGKILL")
    assert [suspect["rank"] for suspect in found["suspects"]] == [1]
    opened = world.start("raydbg", "open", "-c", "where")
    opened.wait()
    assert "ZeroDivisionError" not in opened.output
    assert [json.loads(line)["event"] for line in (world.folder / "alerts").read_text().splitlines()] == ["crash"]
