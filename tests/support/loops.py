"""Jobs whose loops run until a test lets them go, for setting breakpoints in."""

import itertools
import sys
from pathlib import Path

import psutil

from . import hangs
from .world import HOOK, TIMEOUT, line_of

# Each step adds its own number, so a step that is lost or run twice shows in the total.
COUNTING = """
def count(name):
    total = step = 0
    while not is_free():
        # Add it up.
        total += step
        step += 1
        time.sleep(0.01)
    say(f"{name} is {'right' if total == sum(range(step)) else 'wrong'}")
"""
ONE_LOOP = COUNTING + "say('up')\ncount('main')\n"


def start(world, *parts, name="job.py", ups=1, **variables):
    job = world.start(sys.executable, hangs.write(world, *parts, name=name), env={**HOOK, **variables})
    hangs.is_up(job, times=ups)
    return job


def at(world, text, name="job.py"):
    """The location of the one line that has this text."""
    return f"{name}:{line_of(world.folder / name, text)}"


def first(lines, how_many):
    """The texts of a logpoint's next lines."""
    return [line.text for line in itertools.islice((line for line in lines if not line.is_note), how_many)]


def pauses(client, how_many=1):
    return client.ls(wait=how_many, timeout=TIMEOUT)


def finish(world, job):
    """Let the job end, check that it had no fault of ours and no wrong total, and return its output."""
    hangs.release(world)
    output = job.finish()
    assert not any(word in output for word in ("the job goes on", "Traceback", "is wrong")), output
    return output


def has_socket(job):
    return any(file.is_socket() for file in Path(f"/proc/{job.pid}/fd").iterdir())


def is_at_rest(job, threads=1):
    return psutil.Process(job.pid).num_threads() == threads and not has_socket(job)
