"""What a resting hook costs whole jobs: their time, and the peak of all their processes' memory together."""

import contextlib
import subprocess
import time

import psutil

from tests.support import workloads
from tests.support.world import HOOK

from .measure import Samples, new_world, number_after

ROUNDS = 7
HANDLED_ERRORS = """
    import multiprocessing, time
    def parse(text):
        return int(text)
    def cost_of(pool):
        before = pool.apply(time.process_time)
        pool.apply_async(parse, ["n/a"]).wait()
        return 1000 * (pool.apply(time.process_time) - before)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print("first", cost_of(pool), "later", sum(cost_of(pool) for _ in range(500)) / 500)
"""


def megabytes_of(job):
    """The memory of the job and its children. Shared pages count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e6


def measure(world, name, variables):
    began = time.perf_counter()
    job = workloads.start(world, name, variables)
    peak = 0.0
    while job.poll() is None:
        peak = max(peak, megabytes_of(job))
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(0.2)
    seconds = time.perf_counter() - began
    job.finish(workloads.STATUS_OF[name])
    return seconds, peak


def run():
    samples = Samples()
    with new_world() as world:
        for number in range(ROUNDS):
            turns = [("hook off", {}), ("hook on", HOOK)]
            if number % 2 == 0:
                turns.reverse()
            for name in workloads.STATUS_OF:
                for who, variables in turns:
                    seconds, peak = measure(world, name, variables)
                    samples.add(f"Workload {name}, time", who, "s", seconds)
                    samples.add(f"Workload {name}, peak memory", who, "MB", peak)
            for who, variables in turns:
                log = world.job(HANDLED_ERRORS, **{"PYTHONBREAKPOINT": "0", **variables}).finish()
                for which in ("first", "later"):
                    samples.add(f"CPU time of a pool's handled error, {which}", who, "ms", number_after(which, log))
    samples.record()
