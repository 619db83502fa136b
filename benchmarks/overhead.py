"""What the hook costs a job that is not paused. This part needs no Ray, so it runs on any Python."""

import subprocess
import sys
import sysconfig

from tests.support.world import HOOK

from .measure import milliseconds, new_world, number_after, record

PYTHON = f"Python {sys.version_info[0]}.{sys.version_info[1]}"
ROUNDS = 11
UNHIT = """
    import time
    def never():
        return None
    def leaf(n):
        return n
    def seconds():
        times = []
        for _ in range(40):
            began = time.process_time()
            for n in range(10_000):
                leaf(n)
            times.append(time.process_time() - began)
        return min(times)
    before = seconds()
    breakpoint()
    print("slowdown", seconds() / before, "times")
"""
SKIPPED = """
    import timeit
    def hit():
        breakpoint()
    def nothing():
        pass
    hit()
    costs = [min(timeit.repeat(each, number=10_000, repeat=50)) for each in (hit, nothing)]
    print("cost", (costs[0] - costs[1]) * 1e5, "ns")
"""
# Whole start-ups differ by more from run to run than the hook costs, so time the hook's own line.
START_UP = """
import os, site, sys, time
folder = sys.argv[1]
for name in sorted(os.listdir(folder)):
    if name.endswith("raydbg.pth"):
        began = time.perf_counter()
        site.addpackage(folder, name, set())
print((time.perf_counter() - began) * 1000)
"""


def run():
    with new_world() as world:
        world.broker()
        ours, theirs = [], []
        for _ in range(ROUNDS):
            job = world.job(UNHIT)
            world.cli("attach", "-c", "b 3", "-c", "c")
            ours.append(number_after("slowdown", job.finish()))
            theirs.append(number_after("slowdown", world.run(sys.executable, "job.py", input="b 3\nc\n").stdout))
        what = f"Call-heavy code with one breakpoint that is never hit, {PYTHON}"
        record(what, "raydbg", ours, "x")
        record(what, "pdb", theirs, "x")
        kinds = {
            "raydbg, muted": {"RAYDBG_TIMEOUT": "0"},
            "raydbg, by rank": {"RANK": "1", "RAYDBG_RANKS": "0"},
            "PYTHONBREAKPOINT=0": {"PYTHONBREAKPOINT": "0"},
        }
        for who, variables in kinds.items():
            costs = [number_after("cost", world.job(SKIPPED, **variables).finish()) for _ in range(ROUNDS)]
            record(f"A skipped breakpoint(), {PYTHON}", who, costs, "ns")
        for who, variables in (("hook off", {}), ("hook on", HOOK)):
            command = (sys.executable, "-S", "-c", START_UP, sysconfig.get_path("purelib"))
            added = [float(world.run(*command, env=variables).stdout) for _ in range(30)]
            record(f"Start-up, time in raydbg.pth, {PYTHON}", who, added, "ms")
        whole = [milliseconds(lambda: subprocess.run([sys.executable, "-c", ""], env=world.env)) for _ in range(30)]
        record(f"Start-up, time in raydbg.pth, {PYTHON}", "all of Python's start-up", whole, "ms")
