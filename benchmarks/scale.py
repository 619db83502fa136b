"""Many pauses at once: 200 real processes, then simulated workers, flat and as a tree of brokers."""

import sys
import threading
import time
from pathlib import Path

import psutil

from raydbg.worker_hook import link
from tests.support.world import free_port

from .measure import milliseconds, new_world, record

REAL = """
    import os
    import raydbg.worker_hook.agent, raydbg.worker_hook.entry
    for rank in range({count}):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            loss = float("nan") if rank == 19 else 0.5
            breakpoint()
            os._exit(0)
    os.wait()
"""
LEAVES = 10


def simulate(world, address, first, count):
    variables = {"RAYDBG_ADDRESS": address, "PYTHONPATH": str(Path(__file__).parent.parent)}
    world.start(sys.executable, "-m", "benchmarks.simulated", first, count, env=variables)


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def measure(shape, count):
    who = f"{count:,} {shape}"
    with new_world() as world:
        port = free_port()
        broker = world.broker("--port", port)
        client = world.client(address=world.address())
        empty = psutil.Process(broker.pid).memory_info().rss
        if shape == "real":
            world.job(REAL.format(count=count))
        elif shape == "simulated, flat":
            simulate(world, world.address("worker"), 0, count)
        else:
            uplink = world.address("uplink")
            for leaf in range(LEAVES):
                own = {"RAYDBG_HOME": str(world.folder / f"leaf{leaf}")}
                world.broker("--uplink", uplink, env=own)
                address = world.cli("broker", "address", "--role", "worker", env=own).strip()
                simulate(world, address, leaf * count // LEAVES, count // LEAVES)
        client.ls(wait=count, timeout=300)
        process = psutil.Process(broker.pid)
        record("Top broker's memory for each pause", who, [(process.memory_info().rss - empty) / count / 1000], "KB")
        record("`raydbg ls`", who, [milliseconds(lambda: world.cli("ls")) for _ in range(5)], "ms")

        def evaluate():
            assert world.cli("eval", "all", "loss") == f"0.5  ranks 0-18,20-{count - 1}\nnan  rank 19\n"

        before = cpu_seconds(broker)
        record("`raydbg eval all`", who, [milliseconds(evaluate) for _ in range(5)], "ms")
        record("Top broker's CPU time for one `eval all`", who, [(cpu_seconds(broker) - before) / 5 * 1000], "ms")
        if count == 10_000:
            process.cpu_percent()
            time.sleep(link.PING_SECONDS)  # One whole round of pings.
            record("Idle top broker's CPU", who, [process.cpu_percent()], "%")
            responsiveness(world, client, who)
        broker.kill()
        broker.wait()

        def restart():
            world.broker("--port", port)
            client.ls(wait=count, timeout=300)

        record("All back after the top broker is killed", who, [milliseconds(restart) / 1000], "s")
        record("Top broker's CPU time for that", who, [cpu_seconds(world.processes[-1])], "s")


def responsiveness(world, client, who):
    job = world.job("breakpoint()", name="one.py")
    job.says("Attach with")
    with client.attach("one.py") as session:
        load = threading.Thread(target=lambda: (world.cli("ls"), world.cli("eval", "train_step", "loss")))
        load.start()
        times = []
        while load.is_alive():
            times.append(milliseconds(lambda: session.run("p 1")))
            time.sleep(0.01)
        record("Slowest command of a session during `ls` and `eval`", who, [max(times)], "ms")
        session.run("c")


def run():
    measure("real", 200)
    for shape in ("simulated, flat", "simulated, tree"):
        for count in (1000, 10_000):
            measure(shape, count)
