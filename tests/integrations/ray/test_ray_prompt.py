"""Post-mortem, true source and stepping across tasks, on real Ray."""

import re
import sys

import pytest

from tests.support.world import HOOK, TIMEOUT, line_of, variant

pytestmark = pytest.mark.ray


def continue_each(world, job):
    """Continue every pause until the job ends, and give the errors that paused."""
    client, errors = world.client(), []
    while job.poll() is None:
        if client.scan():
            for entry in client.ls():
                errors.append((entry.function, entry.exception))
                client.resume(entry.id)
        client.wait(lambda: job.poll() is not None, 0.2)
    job.finish()
    return errors


def test_each_error_pauses_once_and_reaches_the_caller_unchanged(on_ray):
    job = on_ray.job(
        """
        import os, time, ray
        @ray.remote(max_retries=2, retry_exceptions=True)
        def task():
            raise ValueError("in task")
        @ray.remote
        def downstream(refs):
            return ray.get(refs)
        @ray.remote
        def generator():
            yield 1
            raise KeyError("in generator")
        @ray.remote
        class Plain:
            def method(self):
                raise OSError("in method")
        @ray.remote
        class Async:
            async def coroutine(self):
                raise TypeError("in coroutine")
        @ray.remote
        def slow(flag):
            open(flag, "w").close()
            while True:
                time.sleep(0.01)
        cancelled = slow.remote(os.path.abspath("started"))
        while not os.path.exists("started"):
            time.sleep(0.01)
        ray.cancel(cancelled)
        actors = Plain.remote(), Async.remote()
        for ref in (cancelled, downstream.remote([task.remote()]), list(generator.remote())[-1],
                    actors[0].method.remote(), actors[1].coroutine.remote()):
            try:
                ray.get(ref)
            except Exception as error:
                print("caught", type(error).__name__)
    """,
        RAYDBG_POST_MORTEM="1",
    )
    assert sorted(continue_each(on_ray, job)) == [
        ("coroutine", "TypeError: in coroutine"),
        ("generator", "KeyError: 'in generator'"),
        ("method", "OSError: in method"),
        ("task", "ValueError: in task"),
    ]
    kinds = [f"RayTaskError({kind}Error)" for kind in ("Value", "Key", "OS", "Type")]
    assert re.findall(r"caught (\S+)", job.output)[1:] == kinds


TRAIN = """
    from ray import train
    from ray.train.{module}data_parallel_trainer import DataParallelTrainer
    where = train.RunConfig(storage_path=os.getcwd())
    DataParallelTrainer(loop, scaling_config=train.ScalingConfig(num_workers=1), run_config=where).fit()
"""
TUNE = """
    from ray import tune
    where = tune.RunConfig(storage_path=os.getcwd(), failure_config=tune.FailureConfig(max_failures=1))
    raise tune.Tuner(loop, run_config=where).fit().errors[0]
"""


@pytest.mark.parametrize(
    ("launch", "v2"),
    [
        (TUNE, "0"),
        pytest.param(TRAIN.format(module=""), "0", marks=pytest.mark.exhaustive),
        (TRAIN.format(module="v2.api."), "1"),
    ],
    ids=["tune", "v1", "v2"],
)
def test_training_functions(on_ray, launch, v2):
    source = "import os\ndef loop(config):\n    raise ValueError('diverged')\ntry:" + launch
    source += "except Exception as error:\n    print('caught', 'diverged' in f'{error} {error.__cause__}')"
    job = on_ray.job(source, RAYDBG_POST_MORTEM="1", RAY_TRAIN_V2_ENABLED=v2)
    assert continue_each(on_ray, job) == [("loop", "ValueError: diverged")]
    assert "caught True" in job.output


SOURCE = """
import os, ray
@ray.remote
def work(refs):
    marker = "as it ran"
    breakpoint()
    return marker
"""


@pytest.mark.parametrize("origin", ["script", "notebook"])
def test_source_that_is_not_on_the_worker(on_ray, origin):
    call = "ray.get(work.remote([ray.put(42)]))"
    if origin == "script":
        job = on_ray.job(f"{SOURCE}ray.put(work._function)\nos.unlink(__file__)\n{call}")
    else:
        cells = "import IPython; shell = IPython.InteractiveShell.instance(); "
        cells += f"shell.run_cell({SOURCE!r}); shell.run_cell({call!r})"
        job = on_ray.start(sys.executable, "-c", cells, env=HOOK)
    client = on_ray.client()
    session = client.attach(client.ls(wait=1, timeout=TIMEOUT)[0])
    shown = [session.run(command) for command in ("l", "ll", "w")]
    assert ['marker = "as it ran"' in text for text in shown] == [True, True, False]
    assert "***" not in "".join(shown)
    assert "-> breakpoint()" in shown[2]
    assert session.run("'ray' in globals(), ray.get(refs[0])") == "(False, 42)\n"
    session.run("c")
    job.finish()


@pytest.mark.parametrize(
    "callee", ["task", "Plain.remote().method", "Async.remote().method", variant("Threaded.remote().method")]
)
def test_remote_steps_in_and_get_steps_out(on_ray, callee):
    job = on_ray.job(f"""
        import ray
        @ray.remote
        def task(value):
            return value  # in task
        @ray.remote
        class Plain:
            def method(self, value):
                return value  # in Plain
        @ray.remote
        class Async:
            async def method(self, value):
                return value  # in Async
        @ray.remote(max_concurrency=3)
        class Threaded:
            def method(self, value):
                return value  # in Threaded
        ray.init()
        actor = {callee.removesuffix(".method")}
        callee = actor{"" if callee == "task" else ".method"}
        if {callee.startswith(("Async", "Threaded"))}:  # `remote` waits only so long for these to start.
            ray.get(actor.__ray_ready__.remote())
        breakpoint()
        ref = callee.remote(1)
        first = ray.get(ref)
        print("results", first, ray.get(ref), ray.get(callee.remote(2)), ray.get(task.remote(3)))
    """)
    commands = ("remote", "value += 10", "get", "n", "first += 100", "c")
    said = on_ray.script("attach", *(f"-c{command}" for command in commands))
    lines = [line_of(on_ray.folder / "job.py", text) for text in (f"# in {callee.partition('.')[0]}", "first = ")]
    assert re.findall(r"job\.py\((\d+)\)", said)[1:3] == [str(line) for line in lines]
    assert "results 111 11 2 3" in job.finish()
