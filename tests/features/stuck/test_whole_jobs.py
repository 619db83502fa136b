"""`why` on the jobs of `jobs/`: hangs that were rebuilt after public reports, and healthy jobs that only look stuck.

A job prints `ready` at most two seconds before it is in its final state, and says in constants what it needs:

    RANKS          how many copies to start, as torchrun would
    MUST_SAY       patterns that an explanation of the cause matches
    SUSPECT_RANKS  the ranks to blame; in a healthy job, those at work for which the others wait
"""

import ast
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.support import hangs
from tests.support.world import HOOK, free_port

JOBS = Path(__file__).parent / "jobs"
IN_CI = {"ddp_teardown", "ddp_validation", "ray_data_trainers", "ray_busy_actor", "asyncio_pipeline"}
TIMES_ASKED = int(os.environ.get("TIMES_ASKED", "1"))


def cases_in(folder):
    for file in sorted((JOBS / folder).glob("*.py")):
        source = file.read_text()
        marks = [] if file.stem in IN_CI else [pytest.mark.exhaustive]
        marks += [getattr(pytest.mark, name) for name in ("ray", "torch") if f"import {name}" in source]
        yield pytest.param(file, id=file.stem, marks=marks)


def constants_of(file):
    assignments = [node for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign)]
    wanted = ("RANKS", "MUST_SAY", "SUSPECT_RANKS", "IS_STARVED")
    values = {ast.unparse(node.targets[0]): node.value for node in assignments}
    return {name: ast.literal_eval(values[name]) for name in wanted if name in values}


def start(world, file):
    script = shutil.copy(file, world.folder / "job.py")  # The file's own name could give the cause away.
    common = {**HOOK, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    copies = [common]
    if size := constants_of(file).get("RANKS"):
        meeting = {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        copies = [{**common, **meeting, "RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(size)]
    for process in [world.start(sys.executable, script, env=variables) for variables in copies]:
        process.says("ready")
    time.sleep(2)


@pytest.mark.parametrize("file", list(cases_in("hangs")))
def test_the_cause_of_a_hang_is_named(world, file):
    start(world, file)
    verdict, suspects, text = hangs.why(world)
    wanted = constants_of(file)
    assert verdict not in ("healthy", "unknown", "straggler")
    assert [pattern for pattern in wanted["MUST_SAY"] if not re.search(pattern, text, re.I | re.S)] == []
    if "SUSPECT_RANKS" in wanted:
        assert set(suspects) == set(wanted["SUSPECT_RANKS"])
    assert len(text.splitlines()) <= 10


@pytest.mark.timeout(240 + 10 * TIMES_ASKED)
@pytest.mark.parametrize("file", list(cases_in("healthy")))
def test_a_healthy_job_is_not_accused(world, file):
    start(world, file)
    awaited = constants_of(file).get("SUSPECT_RANKS")
    wanted = ("straggler", awaited) if awaited else ("healthy", [])
    if constants_of(file).get("IS_STARVED"):
        wanted = ("starved", ["job.py"])
    for _ in range(TIMES_ASKED):
        verdict, suspects, _ = hangs.why(world)
        assert (verdict, suspects) == wanted
