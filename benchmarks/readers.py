"""What a coding agent's call costs over the same one of `Client`, and how large and slow a report of many ranks is."""

import asyncio
import dataclasses
import os
import time
from unittest import mock

from mcp import Client, StdioServerParameters

from raydbg.client.features.report import contents, writing
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.stacks import Frame, Thread
from tests.support import browser
from tests.support.world import BIN

from .measure import Samples, milliseconds, new_world

ROUNDS, RANKS = 21, 1000
JOB = """
    import numpy as np
    def step(depth, batch):
        weights = {f"layer_{number}": np.ones((64, 64)) * number for number in range(50)}
        return step(depth - 1, batch) if depth else LAST
    step(20, np.arange(4096.0))
"""


async def calls(world, samples):
    world.job(JOB.replace("LAST", "1 / depth")).finish(1)
    world.cli("broker", "start", "--detach", "--host", "127.0.0.1")
    world.job(world.write(JOB.replace("LAST", "breakpoint()"), "paused.py"))
    client = world.client()
    targets = {"a snapshot": client.snapshots()[0].entry.id, "a pause": client.ls(wait=1, timeout=60)[0].id}
    server = StdioServerParameters(command=str(BIN / "raydbg"), args=["mcp"], env=world.env)
    async with Client(server) as agent:
        for _ in range(ROUNDS):
            for kind, target in targets.items():
                for tool, more in (("frames", {}), ("variable", {"path": "batch"})):
                    began = time.perf_counter()
                    assert not (await agent.call_tool(tool, {"target": target, **more})).is_error
                    samples.add(f"`{tool}` of {kind}", "MCP", "ms", (time.perf_counter() - began) * 1000)
                    direct = milliseconds(getattr(client, tool), target, *more.values())
                    samples.add(f"`{tool}` of {kind}", "Client", "ms", direct)
    world.cli("broker", "stop")
    return dataclasses.asdict(client.frames(targets["a snapshot"], in_full=True))


def report(world, samples, process):
    """Three real processes in full. The ranks are made up, and stand in 50 places, each under 100 frames."""
    sightings = []
    for rank in range(RANKS):
        entry = Entry(f"r{rank}", "train.py", "running", rank=rank, world=RANKS, process=f"r{rank}", job="7")
        stack = [Frame(f"/project/module{depth}.py", rank % 50, "call") for depth in range(100)]
        sightings += contents.seen_live([entry], [Thread("MainThread", False, stack)], None)
    gathered = contents.Contents("7", "blocked", "The ranks wait.", [process] * 3)
    gathered.add_sightings(sightings, [sightings[19].entries[0]])
    size = writing.write(gathered, world.folder / "report.html").bytes
    samples.add(f"A report of {RANKS} simulated ranks: its size", "raydbg", "MB", size / 1e6)
    files = {"raydbg": world.folder / "report.html", "an empty page": world.write("<p>", "empty.html")}
    with browser.new_page() as page:

        def show(file):
            page.goto(file.as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

        for _ in range(7):
            for who, file in files.items():
                samples.add(
                    f"A report of {RANKS} simulated ranks: until it is drawn", who, "ms", milliseconds(show, file)
                )


def run():
    samples = Samples()
    with new_world() as world, mock.patch.dict(os.environ, RAYDBG_HOME=world.env["RAYDBG_HOME"]):
        report(world, samples, asyncio.run(calls(world, samples)))
    samples.record()
