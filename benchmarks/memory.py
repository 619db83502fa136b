"""`raydbg memory` on a heap of 10 million objects, and on a leak of tensors, beside tracemalloc and memray."""

import json
import sys
import time

import memray

from tests.support import hangs
from tests.support.world import HOOK, eventually

from .measure import Samples, new_world, number_after

ROUNDS, SAMPLE_SECONDS = 5, 3
# Each record is five objects. The job says how much its process grew by them, and the longest gap between its steps.
HEAP = """
    import gc, psutil, tracemalloc
    gc.disable()
    before = psutil.Process().memory_info().rss
    records = [{"name": f"record {n}", "score": n / 7, "tokens": [n + 1000]} for n in range(2_000_000)]
    say(f"truth {psutil.Process().memory_info().rss - before}\\nup")
    if tracemalloc.is_tracing():
        began = time.monotonic()
        snapshot = tracemalloc.take_snapshot()
        say(f"stall {time.monotonic() - began}")
        say(f"size {snapshot.statistics('lineno')[0].size} took {time.monotonic() - began}")
    longest, last = 0, time.monotonic()
    while not is_free():
        time.sleep(0.001)
        longest, last = max(longest, time.monotonic() - last), time.monotonic()
    say(f"stall {longest}")
    os._exit(0)
"""
# 200 steps keep 200 MB of tensors.
TENSORS = """
    import torch, tracemalloc
    torch.set_num_threads(1)
    model, outputs = torch.nn.Sequential(*[torch.nn.Linear(16, 16) for _ in range(50)]), []
    began = time.monotonic()
    for _ in range(200):
        model(torch.ones(4, 16)).sum().backward()
        outputs.append(torch.ones(250_000))
    say(f"step {(time.monotonic() - began) / 200}")
    if tracemalloc.is_tracing():
        own = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
        say(f"size {sum(trace.size for trace in own.traces)}")
    say("up")
    wait_for_go()
"""


def size_of(world, variable):
    (process,) = json.loads(world.cli("memory", "--json", "--sample", SAMPLE_SECONDS))["processes"]
    return sum(row["bytes"] for row in process["holders"] if row["path"] == variable)


def peak_of(job):
    with open(f"/proc/{job.pid}/status") as status:
        return 1024 * number_after("VmHWM:", " ".join(status.read().split()))


def large_heap(samples):
    def add(who, *, seconds, stall, extra, size):
        samples.add("10 million objects: the answer, beyond any sample", who, "s", seconds)
        samples.add("10 million objects: the longest stall", who, "ms", 1000 * stall)
        samples.add("10 million objects: extra memory at the peak", who, "MB", extra / 1e6)
        samples.add("10 million objects: the size over the truth", who, "x", size / truth)

    for number in range(ROUNDS):
        with new_world() as world:
            job = world.job(hangs.write(world, HEAP))
            hangs.is_up(job)
            truth, undisturbed, began = number_after("truth", job.output), peak_of(job), time.monotonic()
            size = size_of(world, "records")
            seconds, extra = time.monotonic() - began - SAMPLE_SECONDS, peak_of(job) - undisturbed
            hangs.release(world)
            add("raydbg", seconds=seconds, stall=number_after("stall", job.finish()), extra=extra, size=size)
            if number == 0:  # It takes a minute.
                job = world.start(sys.executable, "-X", "tracemalloc", hangs.write(world, HEAP))
                eventually(lambda job=job: "took" in job.output, timeout=600)
                seconds, stall, size = (number_after(word, job.output) for word in ("took", "stall", "size"))
                add("tracemalloc", seconds=seconds, stall=stall, extra=peak_of(job) - undisturbed, size=size)


def kept_tensors(samples):
    ways = {
        "nothing": ([], {}),
        "raydbg": ([], HOOK),
        "tracemalloc": (["-X", "tracemalloc"], {}),
        "memray": (["-m", "memray", "run", "--quiet", "--output", "capture.bin"], {}),
    }
    for _ in range(ROUNDS):
        for who, (options, variables) in ways.items():
            with new_world() as world:
                job = world.start(sys.executable, *options, hangs.write(world, TENSORS), env=variables)
                hangs.is_up(job)
                samples.add("A small step while nobody asks", who, "ms", 1000 * number_after("step", job.output))
                if who != "nothing":
                    samples.add("200 MB of kept tensors: what it finds", who, "MB", found_by(who, world, job) / 1e6)


def found_by(who, world, job):
    if who == "raydbg":
        return size_of(world, "outputs")
    if who == "tracemalloc":
        return number_after("size", job.output)
    hangs.release(world)
    job.finish()
    records = memray.FileReader(world.folder / "capture.bin").get_high_watermark_allocation_records()
    return max(record.size for record in records)


def run():
    for part in (large_heap, kept_tensors):
        samples = Samples()
        part(samples)
        samples.record()
