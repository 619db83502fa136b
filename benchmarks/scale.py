"""Many pauses at once: 200 real processes, then simulated workers, flat and as a tree of brokers."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from raydbg.worker_hook.core.link import broker_link
from tests.support import inside
from tests.support.world import free_port

from .measure import Samples, cpu_seconds, milliseconds, new_world, record

REAL, FLAT, TREE = "real", "simulated, flat", "simulated, tree"
FORKS = """
    import os
    {preload}
    for rank in range({count}):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            loss = float("nan") if rank == 19 else 0.5
            breakpoint()
            os._exit(0)
    os.wait()
"""
LEAVES = 10
ROUNDS = 7


def simulate(world, address, *arguments):
    variables = {"RAYDBG_ADDRESS": address, "PYTHONPATH": str(Path(__file__).parent.parent)}
    world.start(sys.executable, "-m", "benchmarks.simulated", *arguments, env=variables)


def memory(process):
    return psutil.Process(process.pid).memory_info().rss


def start_workers(world, shape, count):
    if shape == REAL:
        world.job(FORKS.format(preload=inside.PRELOAD, count=count))
    elif shape == FLAT:
        simulate(world, world.address("worker"), 0, count)
    else:
        uplink = world.address("uplink")
        for leaf in range(LEAVES):
            own = {"RAYDBG_HOME": str(world.folder / f"leaf{leaf}")}
            world.broker("--uplink", uplink, env=own)
            address = world.cli("broker", "address", "--role", "worker", env=own).strip()
            simulate(world, address, leaf * count // LEAVES, count // LEAVES)


def commands(world, broker, count, who):
    def evaluate():
        assert world.cli("eval", "all", "loss") == f"0.5  ranks 0-18,20-{count - 1}\nnan  rank 19\n"

    def listing():
        assert f"({count})" in world.cli("ls")

    for name, command in (("`raydbg ls`", listing), ("`raydbg eval all`", evaluate)):
        before = cpu_seconds(broker)
        record(name, who, [milliseconds(command) for _ in range(ROUNDS)], "ms")
        record(f"{name}, top broker's CPU time", who, [(cpu_seconds(broker) - before) / ROUNDS * 1000], "ms")


def idle(broker, who):
    """Measure the idle broker. A direct link pings once after it has spoken; a link through a proxy keeps pinging."""
    for state in ("every link pings", "direct links rest"):
        before = cpu_seconds(broker)
        time.sleep(broker_link.PING_SECONDS)
        record(
            f"Idle top broker's CPU, {state}",
            who,
            [(cpu_seconds(broker) - before) / broker_link.PING_SECONDS * 100],
            "%",
        )


def responsiveness(world, client, who):
    world.job("breakpoint()", name="one.py").says("Attach with")
    with client.attach("one.py") as session, ThreadPoolExecutor(1) as pool:
        load = pool.submit(lambda: [(world.cli("ls"), world.cli("eval", "train_step", "loss")) for _ in range(3)])
        times = []
        while not load.done():
            times.append(milliseconds(session.run, "p 1"))
            time.sleep(0.01)
        load.result()
        record("A session's command during `ls` and `eval all`", who, times, "ms")
        record("The slowest such command", who, [max(times)], "ms")
        session.run("c")


def restart(world, client, broker, port, count, who):
    samples = Samples()
    for _ in range(3 if who != f"10,000 {FLAT}" else 1):
        broker.kill()
        broker.wait()
        began = time.perf_counter()
        broker = world.broker("--port", port)
        client.ls(wait=count, timeout=300)
        samples.add("All back after the top broker is killed", who, "s", time.perf_counter() - began)
        samples.add("The new broker's CPU time for that", who, "s", cpu_seconds(broker))
    samples.record()


def measure(shape, count):
    who = f"{count:,} {shape}"
    with new_world() as world:
        port = free_port()
        broker = world.broker("--port", port)
        client = world.client(address=world.address())
        empty = memory(broker)
        start_workers(world, shape, count)
        client.ls(wait=count, timeout=300)
        commands(world, broker, count, who)
        record("Top broker's memory for each pause", who, [(memory(broker) - empty) / count / 1000], "KB")
        if count == 10_000:
            responsiveness(world, client, who)
            idle(broker, who)
        restart(world, client, broker, port, count, who)


def run():
    measure(REAL, 200)
    for shape in (FLAT, TREE):
        for count in (1000, 10_000):
            measure(shape, count)
