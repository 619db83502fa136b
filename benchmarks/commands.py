"""How long `raydbg ls` takes beside Python's own start, and a first pause on a Ray cluster that has no broker yet."""

import os
import sys
import time

from tests.support.cluster import Cluster
from tests.support.world import TIMEOUT, eventually

from .measure import Samples, milliseconds, new_world, number_after

ROUNDS = 31
FIRST_PAUSES = 5
FLOORS = {"python -c pass": "pass", "the same with ssl and json": "import json, ssl"}
TASK = """
    import time, ray
    ray.init()
    @ray.remote
    def work():
        time.sleep(2)  # By then Ray has started its spare workers.
        with open("{folder}/reached", "w") as out:
            out.write(f"reached {{time.time()}}")
        breakpoint()
    ray.get(work.remote())
"""
# The broker is an actor too, so it cannot start faster than this one.
EMPTY_ACTOR = """
    import time, ray
    ray.init()
    time.sleep(2)
    began = time.time()
    actor = ray.remote(type("Empty", (), {"ping": lambda self: 0})).options(runtime_env={"env_vars": {"OWN": "1"}})
    ray.get(actor.remote().ping.remote())
    print("took", time.time() - began, "s")
"""


def listing(samples):
    with new_world() as world:
        world.broker()
        for _ in range(3):
            world.job("breakpoint()").says("Attach with")
        for _ in range(ROUNDS):
            ours = milliseconds(world.cli, "ls")
            samples.add("`raydbg ls` with three pauses", "raydbg", "ms", ours)
            for who, code in FLOORS.items():
                floor = milliseconds(world.run, sys.executable, "-c", code)
                samples.add("`raydbg ls` with three pauses", who, "ms", floor)
                samples.add("`raydbg ls` with three pauses", f"over {who}", "x", ours / floor)


def first_pause(samples):
    with new_world() as world:
        Cluster(world, "--num-cpus=2", "--include-dashboard=false")
        os.environ["RAYDBG_HOME"] = str(world.home)  # For the clients in this process.
        for _ in range(FIRST_PAUSES):
            for who in ("no broker yet", "a broker runs"):
                job = world.job(TASK.format(folder=world.folder))
                client = world.client()
                eventually(lambda client=client: client.scan())
                client.ls(wait=1, timeout=TIMEOUT)
                took = time.time() - number_after("reached", (world.folder / "reached").read_text())
                samples.add("A first pause on Ray, until it is listed", who, "s", took)
                client.resume("all")
                job.finish()
            world.cli("broker", "stop")
            took = number_after("took", world.run(sys.executable, world.write(EMPTY_ACTOR)).stdout)
            samples.add("A first pause on Ray, until it is listed", "an empty actor's start", "s", took)
        del os.environ["RAYDBG_HOME"]


def run():
    samples = Samples()
    listing(samples)
    first_pause(samples)
    samples.record()
