"""`raydbg why` on many ranks, on very many simulated ones, and the cost of reading many coroutines."""

import resource
import sys

from tests.support import hangs
from tests.support.world import HOOK

from .measure import Samples, milliseconds, new_world
from .stuck import on_simulated_slurm

ROUNDS = 5
RANKS = """
    for rank in range(32):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="32")
            say("up")
            wait_for_go() if rank == 19 else read_the_gate()
    os.wait()
"""
COROUTINES = """
    import asyncio
    async def tokens(ready):
        await ready.wait()
        yield
    async def generate(ready):
        async for _ in tokens(ready):
            pass
    async def main():
        ready = asyncio.Event()
        answers = asyncio.gather(*(generate(ready) for _ in range(int(sys.argv[1]))))
        await asyncio.sleep(0)
        say("up")
        await answers
    asyncio.run(main())
"""


def on_32_ranks(samples):
    def why(world):
        assert "is blocked" in world.cli("why")

    for _ in range(ROUNDS):
        for who, variables in {"hook on": HOOK, "no hook": {}}.items():
            with new_world() as world:
                hangs.is_up(world.start(sys.executable, hangs.write(world, RANKS), env=variables), times=32)
                for turn in ("first", "later"):
                    took = milliseconds(why, world)
                    samples.add("`raydbg why` on 32 ranks, with its sample of 3 s", f"{who}, {turn}", "ms", took)


def at_scale(samples):
    """One process stands in for all the node agents. It shares the cores, and takes no time to sample."""
    for count in (10_000, 30_000, 100_000):
        with new_world() as world:
            variables = on_simulated_slurm(world, count)

            def why(world=world, variables=variables):
                said = world.cli("why", "job=7", "--via", "env", "--deadline", "60s", env=variables)
                assert "Rank 19 has not arrived" in said

            for _ in range(3):
                samples.add("`raydbg why`, simulated node agents", f"{count} ranks", "s", milliseconds(why) / 1000)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000  # It is the largest so far.
            samples.add("The same: the largest process", f"{count} ranks", "MB", peak)


def coroutines(samples):
    for count in (2, 10_000):
        with new_world() as world:
            hangs.is_up(world.start(sys.executable, hangs.write(world, COROUTINES), count, env=HOOK))

            def stacks(world=world, count=count):
                assert f"({count:,} await here)" in world.cli("stacks")

            stacks()
            for _ in range(ROUNDS):
                samples.add("`raydbg stacks` of one process", f"{count} coroutines", "ms", milliseconds(stacks))
                took = milliseconds(world.cli, "why")
                samples.add("`raydbg why` of one process, with its sample of 3 s", f"{count} coroutines", "ms", took)


def run():
    for part in (at_scale, on_32_ranks, coroutines):
        samples = Samples()
        part(samples)
        samples.record()
