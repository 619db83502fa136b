"""An error that the job handles leaves nothing behind. One that ends the job leaves the task's own snapshot."""

import sys

import pytest

from tests.support.snapshots import ask, listed, members_of
from tests.support.world import HOOK, eventually

POOLS = {
    "fork": "multiprocessing.get_context('fork').Pool(1).apply(work, [what])",
    "spawn": "multiprocessing.get_context('spawn').Pool(1).apply(work, [what])",
    "futures": "concurrent.futures.ProcessPoolExecutor(1).submit(work, what).result()",
    "joblib": "__import__('joblib').Parallel(2)([(work, [what], {})])",
}
IN_A_POOL = """
    import concurrent.futures, multiprocessing, sys, numpy as np
    def work(what):
        batch = np.arange(4.0)
        raise ValueError(what)
    def call(what):
        CALL
    if __name__ == "__main__":
        try:
            call("routine")
        except ValueError as error:
            assert (vars(error), error.args) == ({}, ("routine",))
        for what in sys.argv[1:]:
            call(what)
"""


@pytest.mark.parametrize("call", POOLS.values(), ids=POOLS)
def test_a_pools_error_is_saved_only_if_the_job_dies_of_it(world, call):
    file = world.write(IN_A_POOL.replace("CALL", call))
    assert "raydbg" not in world.job(file).finish()
    assert listed(world) == []
    world.start(sys.executable, file, "fatal", env=HOOK).finish(1)
    assert ask(world, "p what, batch.sum().item()") == ["('fatal', 6.0)"]
    (listing,) = ask(world, "list")
    assert ("raise ValueError(what)" in listing, "had changed" in listing) == (True, False)


def test_the_last_of_many_errors_on_one_line_is_the_one_that_is_saved(world):
    world.job("""
        import multiprocessing, time
        def work(attempt):
            raise ValueError
        pool = multiprocessing.get_context("fork").Pool(1)
        for attempt in range(4):
            try:
                pool.apply(work, [attempt])
            except ValueError:
                if attempt == 3:
                    raise
    """).finish(1)
    assert [row["function"] for row in listed(world)] == ["work", "get"]
    assert ask(world, "p attempt") == ["3"]


def test_a_crash_while_a_tasks_error_is_handled_comes_first(world):
    world.job("""
        import multiprocessing
        def fall_back():
            return {}["no such key"]
        try:
            multiprocessing.get_context("fork").Pool(1).apply(int, ["n/a"])
        except ValueError:
            fall_back()
    """).finish(1)
    assert listed(world)[0]["function"] == "fall_back"


def test_no_credential_travels_with_an_error_or_stays_in_its_source(world):
    world.job("""
        import multiprocessing, pickle
        def connect(password):
            raise ValueError
        def work():
            connect("hunter2-of-mine")
        try:
            multiprocessing.get_context("fork").Pool(1).apply(work)
        except ValueError as error:
            assert b"hunter2" not in error.__cause__._raydbg_capture
            raise
    """).finish(1)
    first = listed(world)[0]
    assert (first["function"], b"hunter2-of-mine" in b"".join(members_of(first["path"]).values())) == ("connect", False)


def test_a_child_that_the_job_outlives_does_not_hide_the_jobs_own_crash(world):
    world.job("""
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(target=lambda: 1 / 0)
        child.start(), child.join()
        what = "the parent's"
        raise ValueError
    """).finish(1)
    assert (len(listed(world)), ask(world, "p what")) == (2, ['"the parent\'s"'])


READERS = {
    "a pipe": "subprocess.run(CHILD, stderr=subprocess.PIPE, text=True).stderr",
    "with stdout": "subprocess.run(CHILD, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout",
    "through a shell": "subprocess.getoutput(' '.join(CHILD) + '; true')",
    "a new session": "subprocess.run(CHILD, stderr=subprocess.PIPE, text=True, start_new_session=True).stderr",
    "a file": "(subprocess.run(CHILD, stderr=(file := tempfile.TemporaryFile('w+'))), file.seek(0), file.read())[2]",
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_no_note_lands_in_what_a_parent_reads_from_its_child(world, reader):
    world.write("breakpoint()\nassert False, 'a wrong answer'", "child.py")
    source = f"import subprocess, sys, tempfile\nCHILD = [sys.executable, 'child.py']\nprint({reader}.strip())"
    log = world.job(source, RAYDBG_TIMEOUT="0").finish()
    assert (log.splitlines()[-1], "raydbg:" in log) == ("AssertionError: a wrong answer", False)
    assert sorted(row["cause"] for row in listed(world)) == ["exception", "pause"]


def test_a_child_that_writes_to_the_jobs_log_still_has_its_note(world):
    world.write("1 / 0", "child.py")
    assert "raydbg open" in world.job("import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])").finish()


@pytest.mark.torch
def test_a_loader_saves_only_the_sample_that_ends_the_job(world):
    world.job("""
        import torch.utils.data
        class Data:
            def __len__(self): return 9
            def __getitem__(self, index):
                sample = torch.full((2,), float(index))
                assert index % 3 < 2
        samples = iter(torch.utils.data.DataLoader(Data(), None, num_workers=1, multiprocessing_context="fork"))
        for step in range(9):
            try:
                next(samples)
            except AssertionError:
                if step > 4:
                    raise
    """).finish(1)
    assert [row["function"] for row in listed(world)] == ["__getitem__", "reraise"]
    assert ask(world, "p sample.tolist()") == ["[5.0, 5.0]"]


@pytest.mark.torch
@pytest.mark.parametrize("ending", ["raise ValueError", "os._exit(3)"])
def test_spawn_neither_saves_nor_pauses_for_its_ranks_end(world, broker, ending):
    source = f"""
        import os, torch.multiprocessing as mp
        def run(rank):
            os.environ["RAYDBG_TIMEOUT"] = "0"
            {ending}
        mp.start_processes(run, start_method="fork")
    """
    world.job(source, RAYDBG_POST_MORTEM="1").finish(1)
    assert [row["function"] for row in listed(world)] == (["run"] if "raise" in ending else [])


@pytest.mark.torch
def test_a_torchrun_that_is_cancelled_neither_saves_nor_pauses(world, broker):
    file = world.write("import time\nprint('up')\ntime.sleep(100)")
    job = world.start("torchrun", "--nproc-per-node", 1, file, env={**HOOK, "RAYDBG_POST_MORTEM": "1"})
    job.says("up")
    job.terminate()
    eventually(lambda: job.poll() is not None or world.ls())
    assert (job.poll(), listed(world)) == (1, [])


@pytest.mark.ray
def test_on_ray_only_the_error_that_ends_the_job_is_saved_through_retries_and_other_tasks(on_ray):
    job = on_ray.job("""
        import ray
        @ray.remote
        class Replica:
            async def answer(self, key):
                return {}[key]
        @ray.remote(max_retries=2, retry_exceptions=True)
        def inner(what):
            raise FloatingPointError(what)
        @ray.remote
        def outer():
            return ray.get(inner.remote("fatal"))
        try:
            ray.get(Replica.remote().answer.remote("routine"))
        except KeyError:
            pass
        ray.get(outer.remote())
    """)
    job.finish(1)
    (row,) = listed(on_ray)
    assert (row["name"], row["function"], row["pid"] != job.pid) == ("inner", "inner", True)
    assert ask(on_ray, "p what") == ["'fatal'"]


@pytest.mark.ray
def test_on_ray_the_task_that_ends_a_job_is_saved_though_only_its_runtime_env_has_the_hook(on_ray):
    source = """
        import ray
        @ray.remote(runtime_env={"env_vars": {"PYTHONBREAKPOINT": "raydbg.set_trace"}})
        def divide(by):
            return 1 / by
        ray.get(divide.remote(0))
    """
    on_ray.start(sys.executable, on_ray.write(source)).finish(1)
    assert ask(on_ray, "p by") == ["0"]
