"""`raydbg memory` on the jobs of `jobs/`: planted leaks, and healthy jobs that could be taken for one.

A job prints `ready` once it is under way. `HOLDER` is the path that must be named. `MUST_SAY` is a pattern.
"""

# ruff: noqa: F811

import ast
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import hangs
from tests.support.cluster import scratch_for_ray
from tests.support.site import built_site, site  # noqa: F401
from tests.support.world import HOOK

from .support import ONE_THREAD, memory, start

JOBS = Path(__file__).parent / "jobs"
IN_CI = {"history", "kept_graphs", "forked_workers", "tracebacks", "arrow_queue", "swings", "replay_buffer"}
IN_A_RAY_TASK = """
    import os, runpy, ray
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100_000_000)
    def run(file):
        runpy.run_path(file, run_name="__main__")
    ray.get(ray.remote(run).remote(os.path.abspath("leak.py")))
"""


def cases_in(folder):
    for file in sorted((JOBS / folder).glob("*.py")):
        marks = [] if file.stem in IN_CI else [pytest.mark.exhaustive]
        marks += [pytest.mark.torch] if "import torch" in file.read_text() else []
        yield pytest.param(file, id=file.stem, marks=marks)


def constant(file, name):
    assignments = [node for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign)]
    return next((ast.literal_eval(node.value) for node in assignments if ast.unparse(node.targets[0]) == name), None)


def check_leak(asker, file):
    text, processes = memory(asker)
    holder = constant(file, "HOLDER")
    findings = text.partition("\n\n")[0].splitlines()[1:]
    assert f"`{holder}`" in findings[0]
    assert re.search(constant(file, "MUST_SAY"), " ".join(findings))
    for process in processes:
        assert sum(row["bytes"] for row in process["holders"]) == process["pss"] or not process["holders"]
    _, command, selector, path, *options = shlex.split(text.partition("To look at it: ")[2])
    assert path == holder
    assert "<class" in asker.cli(command, selector, f"type({path})", *options)


@pytest.mark.parametrize("file", list(cases_in("leaks")))
def test_the_holder_of_a_leak_is_named_by_a_path_that_eval_takes(world, file):
    start(world, file)
    check_leak(world, file)


@pytest.mark.site
@pytest.mark.exhaustive
@pytest.mark.parametrize("file", list(cases_in("leaks")))
def test_and_from_the_laptop_into_slurm(site, file):
    site.laptop.cli("connect", "--ssh", "login")
    script = site.login.write(file.read_text(), "job.py")
    hangs.is_up(
        site.sbatch("--mem=4000", "--wrap", f"srun {sys.executable} {script}", env={**HOOK, **ONE_THREAD}), "ready"
    )
    check_leak(site.laptop, file)


@pytest.mark.ray
@pytest.mark.exhaustive
@pytest.mark.parametrize("file", list(cases_in("leaks")))
def test_and_in_a_ray_task(world, file):
    scratch_for_ray(world)
    world.write(file.read_text(), "leak.py")
    world.job(IN_A_RAY_TASK, **ONE_THREAD).says("ready")
    check_leak(world, file)


@pytest.mark.parametrize("file", list(cases_in("healthy")))
def test_a_healthy_job_is_not_accused(world, file):
    start(world, file)
    text, _ = memory(world)
    assert "running out" not in text
    assert re.search(constant(file, "MUST_SAY") or "shows no steady growth", text)
    assert hangs.why(world)[:2] == ("healthy", [])
