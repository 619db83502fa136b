"""Coroutines that await are on no thread's stack. `stacks`, snapshots and `eval --running` still reach them."""

import json

import pytest

from tests.support import hangs, snapshots
from tests.support.world import eventually

JOB = """
    import asyncio
    async def tokens(prompt, ready):
        await ready.wait()
        yield prompt
    async def generate(prompt, ready):
        async for token in tokens(prompt, ready):
            return token
    async def fail():
        raise KeyError("unseen")
    async def main():
        ready = asyncio.Event()
        failed = asyncio.ensure_future(fail())
        answers = asyncio.gather(*(generate(prompt, ready) for prompt in range(50)))
        await asyncio.sleep(0)
        say("up")
        wait_for_go()  # The loop is blocked.
        ready.set()
        say(sum(await answers))
    asyncio.run(main())
"""


def test_coroutines_are_folded_and_followed_through_async_for(world):
    job = world.job(hangs.write(world, JOB))
    hangs.is_up(job)
    tree = world.cli("stacks", "--locals").partition("(coroutines)")[2]
    positions = [tree.index(text) for text in ("generate  job.py", "tokens  job.py", "(50 await here)")]
    assert positions == sorted(positions)
    (process,) = json.loads(world.cli("stacks", "--json"))["processes"]
    assert 50 in [thread["coroutines"] for thread in process["threads"]]
    assert world.cli("eval", "all", "len(asyncio.all_tasks())", "--running").split()[0] == "51"
    assert hangs.why(world, "--sample", "0.5")[0] == "blocked"

    world.cli("snapshot", "all")
    (threads,) = snapshots.ask(world, "tasks")
    assert "50 coroutines" in threads

    hangs.release(world)
    assert "1225\n" in job.finish()
    assert "Task exception was never retrieved" in job.output  # Looking has not silenced asyncio's own report.


@pytest.mark.ray
def test_an_async_actors_calls_have_their_name_arguments_and_age(on_ray):
    source = """
        import asyncio, ray
        @ray.remote
        class Model:
            async def generate(self, prompt):
                await asyncio.get_running_loop().create_future()
        model = Model.remote()
        ray.get(model.__ray_ready__.remote()), print("up")
        ray.get([model.generate.remote(prompt) for prompt in ("first", "second")])
    """
    on_ray.job(source).says("up")
    wanted = "the oldest serves the call generate(prompt='first'), which has run for"
    eventually(lambda: wanted in on_ray.cli("stacks"), lambda: on_ray.cli("stacks"))  # Ray's tables lag by a second.
    verdict, suspects, text = hangs.why(on_ray, "--sample", "1")
    assert (verdict, suspects) == ("blocked", ["Model"])
    assert "the call generate(prompt='first'), like 1 more, awaits the future" in text


def test_a_coroutine_can_be_read_while_it_runs(world):
    """The counter of a call that Python 3.11 fails to specialize passes through values that look like an `await`."""
    source = """
        import asyncio, functools
        from raydbg.worker_hook.core.inspection import coroutines
        look = functools.partial(coroutines.awaiting_in_users_code)
        async def numbers():
            for _ in range(3000):
                yield len(look())
        async def main():
            in_coroutine = 0
            for _ in range(3000):
                in_coroutine += len(look())
            in_generator = 0
            async for groups in numbers():
                in_generator += groups
            print(in_coroutine, in_generator)
        asyncio.run(main())
    """
    assert world.job(source).finish() == "3000 3000\n"
