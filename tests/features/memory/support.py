"""Starts the jobs of `jobs/`, and asks for their memory."""

import json
import shutil
import sys

from tests.support.world import HOOK

ONE_THREAD = {"OMP_NUM_THREADS": "1"}
# Grows by 10 MB a second, however busy the machine is, and ends by itself.
LEAK = """
def leak(kept):
    began = time.monotonic()
    say("up")
    for step in range(6000):
        kept.append(b"x" * 200_000)
        time.sleep(max(0, began + step / 50 - time.monotonic()))
"""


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
