"""What the hook costs a job that is not paused. This part needs no Ray, so it runs on any Python."""

import subprocess
import sys
import sysconfig

from tests.support.world import HOOK

from .measure import Samples, milliseconds, new_world, number_after, record

ROUNDS = 11
UNHIT = """
    import workload
    before = workload.cost()
    breakpoint()
    print("slowdown", workload.cost() / before, "times")
"""
SKIPPED = """
    import timeit
    def hit():
        breakpoint()
    def nothing():
        pass
    hit()
    costs = [min(timeit.repeat(function, number=10_000, repeat=50)) for function in (hit, nothing)]
    print("cost", (costs[0] - costs[1]) * 1e5, "ns")
"""
# Whole start-ups differ by more from run to run than the hook costs, so time the hook's own line.
START_UP = """
import os, site, sys, time
folder = sys.argv[1]
for name in os.listdir(folder):
    if name.endswith("_raydbg.pth"):  # An editable install's own line, which a wheel does not have.
        site.addpackage(folder, name, set())
sys.path.append(folder)
site.execsitecustomize()  # Every start-up does this search, which fills the import caches.
began = time.perf_counter()
site.addpackage(folder, "raydbg.pth", set())
print((time.perf_counter() - began) * 1000)
"""
IMPORT = "import time; began = time.perf_counter(); import multiprocessing; print((time.perf_counter() - began) * 1000)"


def run():
    with new_world() as world:
        world.broker()
        ours, theirs = [], []
        for _ in range(ROUNDS):
            job = world.job(UNHIT)
            # The client stays attached for as long as its stdin is open, and so the breakpoint stays.
            client = world.start("raydbg", "attach", stdin=subprocess.PIPE)
            client.stdin.write(b"b workload.never_called\nc\n")
            client.stdin.flush()
            ours.append(number_after("slowdown", job.finish()))
            theirs.append(
                number_after(
                    "slowdown", world.run(sys.executable, "job.py", input="b workload.never_called\nc\n").stdout
                )
            )
        what = "Call-heavy code in a plain process, with one `b` that is never hit"
        record(what, "raydbg", ours, "x")
        record(what, "pdb", theirs, "x")
        kinds = {
            "raydbg, muted": {"RAYDBG_TIMEOUT": "0"},
            "raydbg, by rank": {"RANK": "1", "RAYDBG_RANKS": "0"},
            "PYTHONBREAKPOINT=0": {"PYTHONBREAKPOINT": "0"},
        }
        samples = Samples()
        for _ in range(ROUNDS):
            for who, variables in kinds.items():
                cost = number_after("cost", world.job(SKIPPED, **variables).finish())
                samples.add("A skipped breakpoint()", who, "ns", cost)
        for _ in range(51):
            for who, variables in (("hook off", {}), ("hook on", HOOK)):
                command = (sys.executable, "-S", "-c", START_UP, sysconfig.get_path("purelib"))
                samples.add("Start-up, time in raydbg.pth", who, "ms", float(world.run(*command, env=variables).stdout))
                took = float(world.run(sys.executable, "-c", IMPORT, env=variables).stdout)
                samples.add("Importing multiprocessing", who, "ms", took)
            samples.add("All of Python's start-up", "hook off", "ms", milliseconds(world.run, sys.executable, "-c", ""))
        samples.record()
