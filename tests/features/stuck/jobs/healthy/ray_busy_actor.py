"""The driver waits for an actor that waits for a computing simulator actor.
A task is pending too, and will run when the actors give their CPUs back.
"""

import random
import time

import ray


@ray.remote(num_cpus=1)
class Simulator:
    def roll_out(self, seconds):
        deadline = time.monotonic() + seconds
        position = 0.0
        while time.monotonic() < deadline:
            position += sum(random.gauss(0, 1) for _ in range(10_000))
        return position


@ray.remote(num_cpus=1)
class Coordinator:
    def collect(self, simulator, seconds):
        return ray.get(simulator.roll_out.remote(seconds))


@ray.remote(num_cpus=1)
def write_summary():
    return "summary written"


def main():
    ray.init(num_cpus=2, include_dashboard=False)
    simulator, coordinator = Simulator.remote(), Coordinator.remote()
    ray.get(coordinator.collect.remote(simulator, 0.01))
    result = coordinator.collect.remote(simulator, 600)
    summary = write_summary.remote()
    print("ready", flush=True)
    print(ray.get(result))
    ray.kill(simulator)
    ray.kill(coordinator)
    print(ray.get(summary))


if __name__ == "__main__":
    main()
