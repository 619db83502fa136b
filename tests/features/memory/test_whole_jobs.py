"""`raydbg memory` on the jobs of `jobs/`: planted leaks, and healthy jobs that could be taken for one.

A job prints `ready` once it is under way. `HOLDER` is the path that must be named. `MUST_SAY` is a pattern.
"""

import ast
import re
from pathlib import Path

import pytest

from tests.support import hangs

from .support import memory, start

JOBS = Path(__file__).parent / "jobs"
IN_CI = {"history", "kept_graphs", "forked_workers", "tracebacks", "arrow_queue", "swings", "replay_buffer"}


def cases_in(folder):
    for file in sorted((JOBS / folder).glob("*.py")):
        marks = [] if file.stem in IN_CI else [pytest.mark.exhaustive]
        marks += [pytest.mark.torch] if "import torch" in file.read_text() else []
        yield pytest.param(file, id=file.stem, marks=marks)


def constant(file, name):
    assignments = [node for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign)]
    return next((ast.literal_eval(node.value) for node in assignments if ast.unparse(node.targets[0]) == name), None)


@pytest.mark.parametrize("file", list(cases_in("leaks")))
def test_the_holder_of_a_leak_is_named_by_a_path_that_eval_takes(world, file):
    start(world, file)
    text, processes = memory(world)
    holder = constant(file, "HOLDER")
    findings = text.partition("\n\n")[0].splitlines()[1:]
    assert f"`{holder}`" in findings[0]
    assert re.search(constant(file, "MUST_SAY"), " ".join(findings))
    for process in processes:
        assert sum(row["bytes"] for row in process["holders"]) == process["pss"]
    assert "<class" in world.cli("eval", f"pid={processes[0]['pid']}", f"type({holder})", "--running")


@pytest.mark.parametrize("file", list(cases_in("healthy")))
def test_a_healthy_job_is_not_accused(world, file):
    start(world, file)
    text, _ = memory(world)
    assert "running out" not in text
    assert re.search(constant(file, "MUST_SAY") or "shows no steady growth", text)
    assert hangs.why(world)[:2] == ("healthy", [])
