"""`raydbg why` on many ranks, its judgement of very many, and the cost of reading many coroutines."""

import sys

from tests.support import hangs
from tests.support.world import HOOK
from tests.unit.client.features.stuck import inputs

from .measure import Samples, milliseconds, new_world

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


def judgement(samples):
    """From the processes' folded answers to the text. One rank's loader is stuck, and the others wait."""

    def judge(processes):
        assert inputs.why(processes).suspects == [19, 19]

    for count in (2500, 5000, 10_000):
        call = inputs.unfinished("all_reduce", members=f"0-{count - 1}")
        waiting = inputs.in_collective("all_reduce")
        loading = inputs.on_a_lock(inputs.code("main", 20), inputs.library("multiprocessing/queues.py", "get"))
        processes = [inputs.rank(rank, waiting, calls=[call], world=count) for rank in range(count)]
        processes[19] = inputs.rank(19, loading, world=count)
        processes.append(inputs.child_of_rank(19, 1, inputs.reading()))
        for _ in range(ROUNDS):
            samples.add("The judgement of simulated ranks", f"{count} ranks", "ms", milliseconds(judge, processes))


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
    for part in (on_32_ranks, judgement, coroutines):
        samples = Samples()
        part(samples)
        samples.record()
