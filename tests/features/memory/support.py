"""Starts the jobs of `jobs/`, and asks for their memory."""

import json
import shutil
import sys

from tests.support.world import HOOK

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def start(world, file, **variables):
    script = shutil.copy(file, world.folder / "job.py")  # The file's own name could give the cause away.
    job = world.start(sys.executable, script, env={**HOOK, **ONE_THREAD, **variables})
    job.says("ready")
    return job


def memory(world, *arguments, sample="3s"):
    found = json.loads(world.cli("memory", "--json", "--sample", sample, *arguments))
    print(found["text"])
    return found["text"], found["processes"]


def row_of(process, path):
    (row,) = [holder for holder in process["holders"] if holder["path"] == path]
    return row
