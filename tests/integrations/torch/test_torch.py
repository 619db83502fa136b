"""torch.distributed with gloo, under torchrun and Ray Train."""

import json
import re

import pytest

from tests.support import inside
from tests.support.world import HOOK, ROOT, eventually, free_port, line_of

pytestmark = pytest.mark.torch
EXAMPLES = ROOT / "examples"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def torchrun(world, ranks, file, **variables):
    options = ("--nproc-per-node", ranks, "--master-addr", "127.0.0.1", "--master-port", free_port())
    return world.start("torchrun", *options, file, env={**HOOK, **LOOPBACK, **variables})


@pytest.mark.exhaustive
def test_one_eval_finds_the_nan_among_32_ranks(world, broker):
    # Forked from one process: 32 imports of torch would take minutes on a small machine.
    job = world.job(
        f"""
        import os, runpy, torch.distributed
        for rank in range(32):
            if os.fork() == 0:
                os.environ.update(RANK=str(rank), WORLD_SIZE="32", MASTER_ADDR="127.0.0.1", MASTER_PORT="{free_port()}")
                runpy.run_path({str(EXAMPLES / "nan_rank.py")!r}, run_name="__main__")
                os._exit(0)
        assert not any(os.wait()[1] for _ in range(32))
    """,
        **LOOPBACK,
    )
    world.ls(wait=32)
    assert world.cli("eval", "all", "loss.item()") == "0.5  ranks 0-18,20-31\nnan  rank 19\n"
    assert "Tensor shape=(4,) dtype=torch.float32 device=cpu min=0.5 max=0.5 nan=1 inf=0" in world.attach(
        "rank=19", "info batch", "loss.fill_(0.5)"
    )
    world.cli("continue", "all")
    assert job.finish().count("mean loss 0.5") == 32


def test_two_ranks_step_over_a_collective_and_one_outstays_the_time_out(world, broker):
    job = torchrun(
        world,
        2,
        world.write("""
        import datetime, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        group = dist.new_group(timeout=datetime.timedelta(seconds=3))
        value = torch.ones(1)
        breakpoint()
        dist.all_reduce(value, group=group)
        dist.all_reduce(value, group=group)
        dist.breakpoint(rank=1)
        print(f"sum {value.item()}")
        dist.destroy_process_group()
    """),
    )
    world.ls(wait=2)
    assert world.cli("attach", "all", "--group", "-cn", "-cn", "-cp value.item()").endswith("[ranks 0-1]\n2.0\n")
    world.cli("continue", "rank=0")
    world.attach("rank=1", "time.sleep(7)", "c")
    assert [(entry["rank"], entry["line"]) for entry in world.ls(wait=1)] == [(1, 8)]
    terminal = world.terminal("raydbg", "attach")
    terminal.shows("time out in about")
    terminal.enter("n")
    terminal.shows("job.py(9)")
    terminal.enter("c")
    assert job.finish().count("sum 4.0") == 2


@pytest.mark.exhaustive
def test_stacks_shows_the_rank_that_skipped_a_barrier(world, broker):
    example = EXAMPLES / "skipped_barrier.py"
    job = torchrun(world, 3, example, RAYDBG_WATCH="1")
    world.ls("rank=0-2", "--running", wait=3)
    wanted = rf"main  skipped_barrier.py:{line_of(example, 'dist.barrier')}  <- ranks 0-1\n.*barrier.*\n"
    wanted += rf".*main  skipped_barrier.py:{line_of(example, 'ready=')}  <- rank 2\n.*wait_for_data"
    eventually(lambda: re.search(wanted, world.cli("stacks", "rank=0-2")), lambda: world.cli("stacks", "rank=0-2"))
    world.cli("pause", "rank=2")
    world.attach("rank=2", "ready = True", "c")
    assert job.finish().count("is through") == 3


def test_pause_all_then_continue_all_leaves_a_healthy_job_running(world, broker):
    file = world.write("""
        import os, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        print("up")
        while dist.get_rank() == 0 and not os.path.exists("go"):
            time.sleep(0.01)
        dist.all_reduce(torch.ones(1))
        print("through")
        dist.destroy_process_group()
    """)
    job = torchrun(world, 2, file, RAYDBG_WATCH="1")
    eventually(lambda: job.output.count("up") == 2 and "all_reduce" in world.cli("stacks", "rank=1"))
    assert "left alone, as the launcher (torchrun)" in world.cli("pause", "all", status=1)
    assert {entry["rank"]: entry["state"] for entry in world.ls()} == {0: "paused", 1: "pausing"}
    world.cli("continue", "all")
    (world.folder / "go").touch()
    assert job.finish().count("through") == 2


CLOCKS = """
    import os, time, warnings, torch, torch.distributed as dist
    from datetime import timedelta
    limit, c10d = timedelta(seconds=2), dist.distributed_c10d
    WATCHDOG.on_set_up = lambda change: None  # The watchdog would take the extra time away while nobody is paused.
    def run(rank, case, port):
        def be_late(*cases):
            if rank == 1 and case in cases:
                time.sleep(5)
        if case == "detail":
            dist.set_debug_level(dist.DebugLevel.DETAIL)
        be_late("before init")
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", limit, 2, rank)
        if case == "set_timeout":
            c10d._set_pg_timeout(limit)
        elif case == "the group's set_timeout":
            dist.group.WORLD.set_timeout(limit)
        be_late(*CASES[1:])
        x, store = torch.ones(1), c10d._get_default_store()
        if case == "new_group":
            dist.new_group(timeout=limit)
        elif case == "send":
            dist.send(x, 0) if rank else dist.recv(x, 1)
        elif case == "store":
            store.set("k", "v") if rank else store.get("k")
        elif case in ("monitored_barrier", "barrier"):
            getattr(dist, case)(timeout=limit)
        dist.all_reduce(x)
        dist.destroy_process_group()
    children = {}
    for case, port in zip(CASES, PORTS):
        for rank in range(2):
            if (pid := os.fork()) == 0:
                try:
                    run(rank, case, port)
                except Exception:
                    os._exit(1)
                os._exit(0)
            children[pid] = case
    print("failed:", sorted({case for pid, case in children.items() if os.waitpid(pid, 0)[1]}))
"""
CASES = [
    *("before init", "all_reduce", "new_group", "set_timeout", "the group's set_timeout"),
    *("send", "store", "monitored_barrier", "barrier", "detail"),
]


@pytest.mark.parametrize("grace", ["1h", "0"])
def test_every_kind_of_wait_for_a_late_rank_gets_the_extra_time(world, grace):
    source = CLOCKS.replace("CASES", repr(CASES)).replace("PORTS", repr([free_port() for _ in CASES]))
    source = source.replace("WATCHDOG", inside.module("raydbg.worker_hook.features.stuck.watchdog"))
    job = world.job(source, RAYDBG_PEER_GRACE=grace, **LOOPBACK)
    assert f"failed: {sorted(CASES) if grace == '0' else []}" in job.finish()


def test_spawned_ranks_come_from_torch_and_their_errors_pause(world, broker):
    source = """
        import torch.distributed as dist, torch.multiprocessing as mp
        def run(rank):
            dist.init_process_group("gloo", "file://FOLDER/store", rank=rank, world_size=2)
            breakpoint()
            1 / rank
        mp.start_processes(run, nprocs=2, start_method="fork")
    """
    one_task = {"SLURM_PROCID": "0", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    job = world.job(source.replace("FOLDER", str(world.folder)), RAYDBG_POST_MORTEM="1", **one_task, **LOOPBACK)
    assert sorted((entry["rank"], entry["world"]) for entry in world.ls(wait=2)) == [(0, 2), (1, 2)]
    world.cli("continue", "all")
    assert [(entry["rank"], entry["line"]) for entry in world.ls(wait=1)] == [(0, 5)]
    world.cli("continue", "all")
    job.finish(1)


def test_a_dataloader_worker(world, broker):
    job = world.job("""
        import torch.utils.data
        class Data:
            def __len__(self): return 1
            def __getitem__(self, index):
                breakpoint()
                return index
        loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork")
        print("batches", [batch.tolist() for batch in loader])
    """)
    assert world.ls(wait=1)[0]["pid"] != job.pid
    world.attach("__getitem__", "index = 42", "c")
    assert "batches [[42]]" in job.finish()


def test_the_sample_that_fails_in_a_dataloader_worker_is_what_opens(world):
    world.job("""
        import torch.utils.data
        class Data:
            def __len__(self): return 9
            def __getitem__(self, index):
                return 1 / (index - 7)
        list(torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork"))
    """).finish(1)
    assert world.script("open", "-c", "p index").endswith("\n7\n")


@pytest.mark.ray
@pytest.mark.exhaustive
def test_tune_lists_trial_and_rank_names_the_holder_and_resumes_after_a_stop(on_ray):
    job = on_ray.job(EXAMPLES / "tune_trials.py", **LOOPBACK)
    (first,) = on_ray.ls(wait=1)
    trial = first["labels"]["tune.trial_id"]
    assert (first["rank"], first["world"], f"trial {trial}" in on_ray.cli("ls")) == (1, 2, True)
    waiting, holding = on_ray.cli("stacks").partition("Waiting for resources on Ray:")[2].split("Held by:")
    assert re.search(r"placement group \w+: 7 CPU", waiting)
    assert re.search(rf"actor RayTrainWorker.*: 3 CPU .*paused as {first['id']}, trial {trial}", holding)
    terminal = on_ray.terminal("raydbg", "attach")
    terminal.prompts()
    (on_ray.folder / "stop").touch()
    assert "its process has ended" in terminal.finish(1).replace("\n", "")
    (second,) = on_ray.ls(wait=1)
    assert (second["rank"], second["labels"]["tune.trial_id"] != trial) == (1, True)
    assert json.loads(on_ray.cli("eval", "all", "loss", "--json"))[0]["value"] == "0.5"
    on_ray.cli("continue", "all")
    assert "losses: [1.0, 0.25]" in job.finish()


@pytest.mark.ray
@pytest.mark.exhaustive
def test_a_train_function_that_fails_is_saved_and_then_pauses_with_its_own_traceback(on_ray):
    source = """
        from ray.train import ScalingConfig
        from ray.train.torch import TorchTrainer
        def loop():
            step = 3
            1 / 0
        TorchTrainer(loop, scaling_config=ScalingConfig(num_workers=1)).fit()
    """
    job = on_ray.job(source, RAYDBG_POST_MORTEM="1", **LOOPBACK)
    assert [(entry["function"], entry["rank"]) for entry in on_ray.ls(wait=1)] == [("loop", 0)]
    on_ray.cli("continue", "all")
    assert "worker_hook" not in job.finish(1)
    assert on_ray.script("open", "-c", "p step").endswith("\n3\n")
