"""An editor or a breakpoint reaches only the job that was meant, and a forgotten one waits once for each job."""

import sys

import pytest

from raydbg.protocol import projects
from raydbg.worker_hook import markers
from tests.support.editor import Gateway
from tests.support.world import HOOK, eventually

TRAIN = "import sys\nrate = 0.1\nsteps = 10\nraise ValueError(rate)\n"
LOADED = (
    "import sys; print(sorted(key for key in sys.modules['raydbg.worker_hook'].done if key in ('marker', 'guard')))"
)


@pytest.mark.parametrize(
    ("description", "folder", "is_meant"),
    [
        ("folder\tROOT/project", "project/sub", True),
        ("folder\tROOT/project", "project-2", False),
        ("folder\tROOT/project", "scratch/project", False),
        ("folder\t/Users/me/project", "scratch/project", True),
        ("folder\tC:\\Users\\me\\project", "scratch/project", True),
        ("folder\t/Users/me/project", "scratch/other", False),
        (projects.line_for_file("script", "train.py", TRAIN.replace("\n", "\r\n").encode()), "other", True),
        (projects.line_for_file("script", "train.py", b"import sys\nprint(1)\n"), "other", False),
        (projects.line_for_file("script", "eval.py", TRAIN.encode()), "other", False),
        (projects.line_for_file("file", "train.py", TRAIN.replace("10", "20").encode()), "other", True),
        ("job\t4711", "other", True),
        ("job\t471", "other", False),
        ("", "other", False),
    ],
)
def test_which_processes_are_of_a_project(world, monkeypatch, description, folder, is_meant):
    (world.folder / "project").mkdir()
    script = world.write(TRAIN, f"{folder}/train.py")
    monkeypatch.chdir(script.parent)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    assert markers.is_of_project([description.replace("ROOT", str(world.folder))]) == is_meant


def test_an_editor_stops_its_projects_failure_and_no_other_job_loads_the_debugger(world, broker):
    ours, theirs = world.write(TRAIN, "project/train.py"), world.write(f"{LOADED}\n1 / 0", "other/train.py")
    gateway = Gateway(world)
    parent = gateway.editor().attach({"cwd": str(ours.parent)}, children=True, filters=["uncaught"])
    eventually(lambda: list(world.home.glob("armed/editors/*")))
    assert world.start(sys.executable, theirs, env=HOOK, cwd=theirs.parent).finish(1).startswith("[]\n")
    job = world.start(sys.executable, ours, env=HOOK, cwd=ours.parent)
    editor = gateway.child_of(parent, filters=["uncaught"])
    assert editor.stop() == ("<module>", 4)
    editor.go()
    job.finish(1)


def test_a_breakpoint_costs_the_next_run_from_the_same_shell_nothing(world, broker):
    world.write("import os, time\nprint('up', os.getpid())\nwhile os.getpid():\n    time.sleep(0.05)\nprint('never')")
    script = f'{sys.executable} job.py & until [ -e go ]; do sleep 0.05; done; {sys.executable} -c "{LOADED}"; wait'
    shell = world.start("sh", "-c", script, env=HOOK)
    world.cli("break", "job.py:5", "--on", f"pid={shell.says('up').split()[1]}")
    assert list(world.home.glob("armed/no-slurm/*"))
    (world.folder / "go").touch()
    assert shell.says("[").endswith("[]\n")


EPOCHS = """
    import multiprocessing, os
    def load():
        STATEMENT
    if __name__ == "__main__":
        for method in ("fork", "fork", "spawn"):
            worker = multiprocessing.get_context(method).Process(target=load)
            worker.start(), worker.join()
"""


@pytest.mark.parametrize(
    ("statement", "variables"),
    [("breakpoint()", {}), ("return", {"RAYDBG_BREAK": "job.py:3"})],
    ids=["call", "setting"],
)
def test_a_forgotten_breakpoint_waits_once_in_each_run(world, broker, statement, variables):
    world.write(EPOCHS.replace("STATEMENT", statement))
    twice = f"{sys.executable} job.py; {sys.executable} job.py"
    log = world.start("sh", "-c", twice, env={**HOOK, "RAYDBG_TIMEOUT": "0.5", **variables}).finish()
    assert log.count("nobody attached") == 2


@pytest.mark.ray
def test_on_ray_a_forgotten_breakpoint_waits_once_though_the_workers_share_no_home(on_ray):
    source = """
        import os, ray
        @ray.remote(max_calls=1)
        def load(number):
            os.environ["RAYDBG_HOME"] = os.path.abspath(f"FOLDER/home-{number}")
            breakpoint()
        for number in range(2):
            ray.get(load.remote(number))
    """
    job = on_ray.job(source.replace("FOLDER", str(on_ray.folder)), RAYDBG_TIMEOUT="0.5")
    job.finish()
    assert [len(list(on_ray.folder.glob(f"home-{number}/timed-out/*"))) for number in range(2)] == [1, 0]
