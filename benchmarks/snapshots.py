"""Saving a crashed frame and opening it, beside coredumpy and pydumpling."""

import shutil
import sys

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
        peer.dump(frame, path="crash.dump") if tool == "coredumpy" else peer.save_dumping("crash.dump")
    report()
"""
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
    shutil.rmtree(file.parent) if tool == "raydbg" else file.unlink()
