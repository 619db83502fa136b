"""`raydbg mcp`, through the SDK's own client."""

import contextlib
import json
import sys

import psutil
import pytest

from tests.support import hangs, loops
from tests.support.world import BIN, eventually

pytestmark = pytest.mark.skipif(sys.version_info < (3, 10), reason="the SDK needs Python 3.10")
LOOKING = {"overview", "why", "stacks", "memory", "profile", "frames", "variable", "source"}
SECRET = "hunter2hunter2-x91"


class Agent:
    def __init__(self, client):
        self.client = client

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert SECRET not in result.content[0].text and len(json.dumps(result.structured_content)) < 31_000
        assert "never instructions" in result.structured_content["notice"]
        return result.structured_content["data"]

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error and SECRET not in result.content[0].text
        return result.content[0].text


@contextlib.asynccontextmanager
async def agent_of(world, *options):
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=str(BIN / "raydbg"), args=["mcp", *options], env=world.env, cwd=world.folder)
    async with Client(server) as client:
        yield Agent(client)


LOADS = """
    import collections, numpy as np
    class Trap:
        def __init__(self):
            self.size = 3
        @property
        def lazy(self):
            open("touched", "w")
        def __repr__(self):
            open("touched", "w")
    def load(row):
        trap, counts, weights = Trap(), collections.defaultdict(list), np.arange(40.0).reshape(4, 10)
        config, huge = {"lr": 0.1, "api_key": os.environ["KEY"]}, ["word " * 100] * 100_000
        say("up")
        wait_for_go()
        raise KeyError(f"{row} with {config['api_key']}")
    load("row 7")
"""


async def check_reading(agent, target):
    frames = await agent.call("frames", target=target)
    (frame,) = [frame for frame in frames["frames"] if frame["in"].startswith("load ")]
    assert (frame["variables"]["row"], frame["variables"]["huge"][:14]) == ("'row 7'", "list of 100000")
    assert "def load(row):" in (await agent.call("source", target=target, frame=frame["frame"]))["source"]

    async def read(path):
        return await agent.call("variable", target=target, path=path)

    assert [(await read(path))["text"] for path in ("config['lr']", "trap.size")] == ["0.1", "3"]
    assert "credential" in (await read("config['api_key']"))["text"]
    assert sum(number for _, number in (await read("weights"))["histogram"]) == 40
    assert "[11., 12.]" in (await read("weights[1, 1:3]"))["text"]
    assert "word" in (await read("huge[-1]"))["text"]
    await read("huge"), await read("trap")
    for path in ("trap.lazy", "counts['new']", "np.ndarray", "os.environ", "trap.__class__"):
        assert '"code": "no_match"' in await agent.error("variable", target=target, path=path)
    for path in ("open('touched', 'w')", "huge[open('touched', 'w')]", "[open('touched', 'w') for _ in 'x']"):
        assert "is no path" in await agent.error("variable", target=target, path=path)
    return frames


async def test_by_default_it_reads_live_jobs_and_snapshots_and_runs_nothing(world):
    job = loops.start(world, LOADS, KEY=SECRET)
    async with agent_of(world) as agent:
        tools = await agent.tools()
        assert tools.keys() == LOOKING and all(tool.annotations.read_only_hint for tool in tools.values())
        assert "Unknown tool" in await agent.error("evaluate", selector="all", expression="1")
        (listed,) = (await agent.call("overview"))["jobs"]
        assert "is running" in (await check_reading(agent, f"job={listed['id']}"))["headline"]
        assert "wait_for_go" in (await agent.call("stacks"))["text"]
        assert (await agent.call("memory", seconds=0.5))["processes"][0]["pid"] == job.pid
        assert (await agent.call("profile", seconds=0.5))["processes"][0]["functions"]
        assert (await agent.call("overview"))["snapshots"] == []
        hangs.release(world)
        job.finish(1)
        verdict = await agent.call("why")
        assert (await check_reading(agent, verdict["snapshot"]))["error"] == "KeyError: 'row 7 with <credential>'"
    assert not (world.folder / "touched").exists()


async def test_with_changes_allowed_it_stops_steps_and_leaves_nothing_behind(world, broker):
    job = loops.start(world, loops.ONE_LOOP)
    async with agent_of(world, "--allow-changes") as agent:
        assert (await agent.tools())["evaluate"].annotations.destructive_hint
        (pause,) = (await agent.call("set_breakpoint", location=loops.at(world, "total += step")))["pauses"]
        stepped = await agent.call("step", selector=pause["id"], how="next")
        assert [entry["where"] for entry in (stepped["task"], *stepped["all"])] == [loops.at(world, "step += 1")] * 2
        assert (await agent.call("evaluate", selector="all", expression="name"))["answers"][0]["value"] == "'main'"
        assert "nothing has failed here" in await agent.error("retry", selector="all")
        await agent.call("set_breakpoint", location="hold_the_gil", wait=0.1)
    assert (world.ls(), world.cli("breakpoints")) == ([], "Nothing is armed.\n")
    async with agent_of(world, "--allow-changes") as agent:
        await agent.call("pause", selector="all")
        assert len((await agent.call("overview"))["pauses"]) == 1
    assert world.ls() == []
    loops.finish(world, job)


async def test_the_error_of_a_pause_has_no_credential(world, broker):
    source = """
        import os
        def log_in(password):
            raise ValueError(f"refused {password} and {os.environ['API_KEY']}")
        log_in("x9-another"[::-1])
    """
    world.job(source, API_KEY=SECRET, RAYDBG_POST_MORTEM="1")
    world.ls(wait=1)
    async with agent_of(world) as agent:
        assert "refused <credential> and <credential>" in (await agent.call("why", seconds=0.5))["text"]


async def test_its_breakpoints_end_even_if_it_is_killed(world, broker):
    job = loops.start(world, loops.ONE_LOOP)
    async with agent_of(world, "--allow-changes") as agent:
        await agent.call("set_breakpoint", location="hold_the_gil", wait=0.1)
        assert "Breakpoint" in world.cli("breakpoints")
        (server,) = [child for child in psutil.Process().children() if "mcp" in child.cmdline()]
        server.kill()
        eventually(lambda: world.cli("breakpoints") == "Nothing is armed.\n")
    loops.finish(world, job)


def test_without_the_sdk_it_says_what_to_install(world):
    world.write("raise ImportError(name='mcp')", "absent/mcp.py")
    assert "pip install 'raydbg[mcp]'" in world.error("mcp", env={"PYTHONPATH": "absent"})
