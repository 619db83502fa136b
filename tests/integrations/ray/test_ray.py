"""Pausing, attaching and snapshots in tasks and actors, on real Ray."""

import re
import sys

import pytest

from tests.support import snapshots
from tests.support.world import line_of, variant

pytestmark = pytest.mark.ray


def test_tasks_and_actors_pause_with_only_the_variable_set(on_ray):
    job = on_ray.job("""
        import ray

        @ray.remote
        def task(value):
            breakpoint()  # in task
            return value

        @ray.remote
        class Plain:
            def call(self, value):
                ray.util.pdb.set_trace()  # in Plain.call
                return value

        @ray.remote
        class Async:
            async def call(self, value):
                breakpoint()  # in Async.call
                return value

        @ray.remote(max_concurrency=2)
        class Threaded:
            def call(self, value):
                __import__("pdb").set_trace()  # in Threaded.call
                return value

        actors = [Plain.remote(), Async.remote(), *[Threaded.remote()] * 2]
        results = ray.get([task.remote(1), *(actor.call.remote(n) for n, actor in enumerate(actors, 2))])
        breakpoint()  # in <module>
        print("results", results)
    """)
    entries = on_ray.ls(wait=5)
    assert sorted(entry["name"] for entry in entries) == [
        "Async.call",
        "Plain.call",
        "Threaded.call",
        "Threaded.call",
        "task",
    ]
    assert len({entry["labels"]["ray.task_id"] for entry in entries}) == 5
    client = on_ray.client()
    for entry in entries:
        assert entry["line"] == line_of(on_ray.folder / "job.py", f"# in {entry['name']}")
        assert {"ray.job_id", "ray.node_id"} <= entry["labels"].keys()
        assert ("ray.actor_id" in entry["labels"], entry["rank"]) == (entry["name"] != "task", None)
        session = client.attach(entry["labels"]["ray.task_id"])
        assert session.run("w").count("job.py(") == session.run("w").count(".py(") == 1
        session.run("value *= 10")
        session.run("c")
        assert session.ended.text == f"{entry['name']} has finished"
    (driver,) = on_ray.ls(wait=1)
    assert (driver["pid"], driver["function"]) == (job.pid, "<module>")
    on_ray.attach("all", "results.append(60)", "c")
    assert "results [10, 20, 30, 40, 50, 60]" in job.finish()


def test_errors_reach_the_caller_as_they_do_without_the_hook(on_ray):
    job = on_ray.job("""
        import ray
        @ray.remote
        class Async:
            async def call(self):
                raise KeyError
        actor = Async.remote()
        try:
            ray.get(actor.call.remote())
        except KeyError:
            print("the actor lives:", ray.get(actor.__ray_ready__.remote()))
    """)
    assert "the actor lives: True" in job.finish()


def test_eight_tasks_pause_and_each_attach_reaches_its_own(on_ray):
    job = on_ray.job("""
        import ray
        @ray.remote
        def work(number):
            breakpoint()
            return number
        print("results", ray.get([work.options(name=f"work{n}").remote(n) for n in range(8)]))
    """)
    on_ray.ls(wait=8)
    assert "8 pauses, holding 8 CPUs" in on_ray.cli("ls")
    for number in (5, 0, 7, 2, 1, 6, 3, 4):
        assert f"\n{number}\n" in on_ray.attach(f"work{number}", "p number", f"number += {number}00", "c")
    assert f"results {[n * 101 for n in range(8)]}" in job.finish()


def test_a_step_off_a_task_never_stops_in_the_workers_next_one(on_ray):
    job = on_ray.job("""
        import os, ray
        @ray.remote(num_cpus=8)
        def work(first):
            if first:
                breakpoint()
            return os.getpid()
        print("same worker", len(set(ray.get([work.remote(n == 0) for n in range(3)]))) == 1)
    """)
    assert "work has finished" in on_ray.cli("attach", "-c", "b 4", "-c", "s", "-c", "s", "-c", "s", "-c", "p 1")
    assert "same worker True" in job.finish()


@pytest.mark.parametrize("method", ["fork", variant("spawn")])
def test_a_child_of_a_task_finds_the_broker_with_no_shared_home(on_ray, method):
    on_ray.write("def child():\n    breakpoint()", "helper.py")
    job = on_ray.job(f"""
        import multiprocessing, ray
        ray.init(runtime_env={{"env_vars": {{"PYTHONPATH": {str(on_ray.folder)!r}}}}})
        @ray.remote
        def parent():
            import helper, os
            os.environ["RAYDBG_HOME"] = {str(on_ray.folder / "elsewhere")!r}
            process = multiprocessing.get_context({method!r}).Process(target=helper.child)
            process.start()
            process.join()
            return process.exitcode
        breakpoint()
        print("child ended with", ray.get(parent.remote()))
    """)
    on_ray.cli("attach", "-c", "c")
    on_ray.ls("child", wait=1)
    on_ray.cli("continue", "child")
    assert "child ended with 0" in job.finish()


def test_pdb_in_a_tune_trainable_under_raydbg_run(on_ray):
    file = on_ray.write("""
        import os, pdb
        from ray import tune
        def trainable(config):
            score = config["x"] * 2
            pdb.set_trace()
            return {"score": score}
        where = tune.RunConfig(storage_path=os.getcwd(), verbose=0)
        grid = tune.Tuner(trainable, param_space={"x": 20}, run_config=where).fit()
        print("best", grid[0].metrics["score"])
    """)
    terminal = on_ray.terminal("raydbg", "run", sys.executable, file)
    terminal.enter("p score + 2")
    terminal.shows("\n42\n")
    assert on_ray.ls()[0]["labels"]["tune.trial_id"]
    terminal.enter("score = 7")
    terminal.enter("c")
    assert "best 7" in terminal.finish()


def test_many_tasks_that_fail_on_one_line_leave_a_few_snapshots_if_the_driver_lacks_the_hook(on_ray):
    source = """
        import ray
        ray.init(runtime_env={"env_vars": {"PYTHONBREAKPOINT": "raydbg.set_trace"}})
        @ray.remote(num_cpus=2)
        def fails(number):
            raise ValueError(number)
        @ray.remote(num_cpus=2)
        def downstream(result):
            pass
        ray.wait([fails.remote(0)])
        ray.wait([downstream.remote(fails.remote(number)) for number in range(1, 300)], num_returns=299)
        print("job", ray.get_runtime_context().get_job_id())
        raise RuntimeError("the driver's own")
    """
    job = re.search(r"(?m)^job (\w+)", on_ray.start(sys.executable, on_ray.write(source)).finish(1))[1]
    rows = snapshots.listed(on_ray, f"job={job}")
    assert [row["name"] for row in rows] in [["fails"] * kept for kept in (1, 2, 3)]
    assert snapshots.ask(on_ray, "p number", which=f"fails,job={job}") == ["0"]


def test_a_tune_function_that_fails_is_saved_and_keeps_its_traceback(on_ray):
    source = """
        from ray import tune
        def trial(config):
            1 / config["divisor"]
        print("error:", tune.Tuner(trial, param_space={"divisor": 0}).fit().errors[0])
    """
    said = on_ray.job(source).finish().partition("error:")[2]
    assert ("ZeroDivisionError" in said, "worker_hook" in said) == (True, False)
    assert snapshots.ask(on_ray, "p config", which="function=trial") == ["{'divisor': 0}"]
