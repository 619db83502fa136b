"""Saving a crashed frame and opening it, beside coredumpy and pydumpling; and what the worst values cost."""

import shutil
import sys

from raydbg.worker_hook.core.inspection.credentials import Credentials
from tests.support.world import HOOK

from .measure import Samples, milliseconds, new_world, number_after

ROUNDS, SLOW_ROUNDS = 7, 3
# Each tool is timed from the raise until its file is whole. That includes loading raydbg's writer, but not the peers'.
CRASH = """
    import atexit, re, sys, time, torch
    tool, scale = sys.argv[1], int(sys.argv[2])
    def megabytes(name):
        return int(re.search(rf"{name}:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000
    def report():
        print("took", time.perf_counter() - began, "extra", megabytes("VmHWM") - before)
    def step():
        global began, before
        model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(24 * scale)])
        tensor = torch.randn(25_000 * scale, 1000)
        items = list(range(1_000_000 * scale))
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")
        before, began = megabytes("VmRSS"), time.perf_counter()
        raise ValueError(len(items), tensor.shape, len(model))
    if tool == "raydbg":
        atexit.register(report)
        step()
    peer = __import__(tool)
    try:
        step()
    except ValueError as error:
        frame = error.__traceback__.tb_next.tb_frame
        if tool == "coredumpy":
            peer.dump(frame, path="crash.dump")
        else:
            peer.save_dumping("crash.dump")
    report()
"""
# Each value is made by a job that then fails, once with the hook and once without.
WORST = {
    "a table of long texts": "pd.DataFrame({n: pd.Series(['word ' * 200] * 10_000) for n in range(40)})",
    "a table with a long index": "pd.DataFrame({'n': 1}, index=[f'{n}.jpg' for n in range(2_000_000)])",
    "a table of 5,000 columns": "pd.DataFrame(np.ones((2000, 5000)))",
    "1 GB of shared memory, unused": "np.frombuffer(mmap.mmap(-1, 1 << 30), 'f4')",
    "a column of a wide array": "np.ones((400_000, 100), 'c16')[:, ::50]",
    "an array of long strings": "np.full((40, 500), 'x' * 2000)",
    "texts with emoji": "[['\\U0001f600' * 190 + str(n) for n in range(10_000)] for _ in range(5)]",
    "long texts": "['\\U0001f600 key=a ' * 50_000 + str(n) for n in range(50)]",
    "many objects": "[[types.SimpleNamespace(a=[n], b={n: str(n)}) for n in range(2000)] for _ in range(50)]",
    "many tensors": "[[torch.ones(3000) for _ in range(1000)] for _ in range(10)]",
    "a script of 1 MB": "0\n    " + "\n    ".join(f"def f{n}(a): return [a, {n}, 'txt', a + 1]" for n in range(21_000)),
    "a script of 200 kB": "0\n    " + "\n    ".join(f"def f{n}(a): return [a, {n}, 'a', a + 1]" for n in range(4500)),
}
HOLDING = """
    import atexit, mmap, re, types, numpy as np, pandas as pd, torch
    def megabytes(name):
        return int(re.search(rf"{name}:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000
    value = VALUE
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = megabytes("VmRSS")
    atexit.register(lambda: print("extra", megabytes("VmHWM") - before))
    1 / 0
"""
# Texts in which a scan finds the start of a credential again and again.
REPEATED = ("key=", "password: a ", "://a:", "curl ", "-----BEGIN ", "eyJ", "an ordinary sentence. ")
OPEN = {
    "raydbg": ("raydbg", "open"),
    "coredumpy": (sys.executable, "-m", "coredumpy", "load", "crash.dump"),
    "pydumpling": (sys.executable, "-m", "pydumpling", "--debug", "crash.dump"),
}


def run():
    samples = Samples()
    with new_world() as world:
        world.write(CRASH)
        for turn in range(ROUNDS):
            for tool, scale in (("raydbg", 1), ("raydbg", 10), ("pydumpling", 1), ("coredumpy", 1)):
                if tool != "coredumpy" or turn < SLOW_ROUNDS:
                    once(world, samples, tool, scale)
        for kind, value in WORST.items():
            for who, variables in (("raydbg", HOOK), ("no hook", {})):
                log = world.start(sys.executable, world.write(HOLDING.replace("VALUE", value)), env=variables).finish(1)
                samples.add(f"Extra memory at a failure with {kind}", who, "MB", number_after("extra", log))
    for size in (100_000, 1_000_000):
        slowest = max(milliseconds(Credentials().masked, (text * size)[:size]) for text in REPEATED)
        samples.add("The slowest scan for credentials", f"{size:,} characters", "ms", slowest)
    samples.record()


def once(world, samples, tool, scale):
    who = tool if scale == 1 else f"{tool}, {scale} times the data"
    job = world.start(sys.executable, "job.py", tool, scale, env=HOOK if tool == "raydbg" else {})
    job.wait()
    (file,) = world.home.glob("snapshots/*") if tool == "raydbg" else [world.folder / "crash.dump"]
    samples.add("Saving a crashed frame", who, "s", number_after("took", job.output))
    samples.add("Its extra memory", who, "MB", number_after("extra", job.output))
    samples.add("Its file", who, "MB", file.stat().st_size / 1e6)

    def first_answer(question, expected):
        assert expected in world.run(*OPEN[tool], input=f"{question}\nq\n").stdout

    # pydumpling keeps the first 100 items, and no tensor.
    length = str(100 if tool == "pydumpling" else 1_000_000 * scale)
    samples.add("From opening it to len(items)", who, "ms", milliseconds(first_answer, "p len(items)", f"{length}\n"))
    if tool == "raydbg":
        samples.add(
            "From opening it to a row of the tensor", who, "ms", milliseconds(first_answer, "tensor[3][:2]", "([")
        )
        as_list = milliseconds(first_answer, "tensor[3][:2].tolist()", "[")
        samples.add("From opening it to that row's tolist(), which needs no torch", who, "ms", as_list)
        shutil.rmtree(file.parent)
    else:
        file.unlink()
