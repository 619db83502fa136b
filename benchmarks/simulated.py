"""Simulated workers: the real protocol on real TLS links, with no thread paused behind it.

Usage: python -m benchmarks.simulated FIRST_RANK COUNT [running], with the join string in RAYDBG_ADDRESS.
"""

import asyncio
import os
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from raydbg.common.errors import Unreachable
from raydbg.protocol import armed, fold
from raydbg.protocol import messages as m
from raydbg.protocol.codec import to_json
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.same_step import HOLD, READ_CLOCK, RELEASE, Clock
from raydbg.storage import home
from raydbg.transport.backoff import backoff
from raydbg.transport.dial import dial
from raydbg.worker_hook.core.link import broker_link
from raydbg.worker_hook.integrations import describe

DIALLERS = ThreadPoolExecutor(8)  # One process cannot dial for all at once; `storm.py` measures that.


async def worker(address, rank, world, is_running):
    loop = asyncio.get_running_loop()
    key = os.urandom(16).hex()
    labels = {"slurm.job_id": "7", "slurm.step_id": "0", "slurm.node": f"n{rank // 8}", "local_rank": str(rank % 8)}
    entry = Entry(
        describe.new_id(), "train_step", "paused", "breakpoint", f"n{rank // 8}", 1000 + rank, "MainThread", rank
    )
    vars(entry).update(file="/home/me/project/train.py", line=128, function="train_step", paused_at=time.time())
    vars(entry).update(labels=labels, job="7", process=key[:7])
    if is_running:
        vars(entry).update(state="running", reason="", process=entry.id, paused_at=None)

    def answer(stream, call):
        value = "nan" if rank == 19 else "0.5"
        if call.op in (armed.ARM.name, armed.REPORT.name, armed.DISARM.name):
            place = {"file": entry.file, "line": entry.line, "text": "loss.backward()", "digest": "0" * 16}
            item_ids = armed.ARM.read_argument(call.argument)
            value = to_json([armed.Report(item_id, armed.SET, **place) for item_id in item_ids])
        elif call.op in (READ_CLOCK.name, HOLD.name):
            value = to_json(Clock(world, {"0": 7 if call.op == READ_CLOCK.name else 8}))
        elif call.op == RELEASE.name:
            value = to_json(True)
        stream.send(m.Answers([fold.answer([entry], fold.Outcome(value))]))
        stream.close()

    def pump(readable):
        try:
            if readable:
                for data in connection.read():
                    mux.receive(data)
            for batch in mux.drain():
                connection.write(batch)
            connection.flush()
        except OSError:
            if not broken.done():
                broken.set_result(None)

    failures = 0
    while True:
        try:
            dialled = await loop.run_in_executor(DIALLERS, dial, address, key)
        except Unreachable:
            failures += 1
        else:
            connection, mux = dialled.connection, dialled.mux
            failures = 1
            broken = loop.create_future()
            mux.on_request = answer
            loop.add_reader(connection.sock.fileno(), pump, True)
            mux.send(m.Announce([entry], time.time()))
            while True:
                pump(False)
                done, _ = await asyncio.wait([broken], timeout=broker_link.PING_SECONDS)
                if done:
                    break
                if not (dialled.direct and mux.settled):
                    mux.ping()
            loop.remove_reader(connection.sock.fileno())
            connection.close()
        await asyncio.sleep(backoff(failures, broker_link.LONGEST_WAIT))


async def main(first, count, is_running):
    address = home.load_address(os.environ["RAYDBG_ADDRESS"])
    await asyncio.gather(*(worker(address, rank, first + count, is_running) for rank in range(first, first + count)))


def raise_file_limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


if __name__ == "__main__":
    raise_file_limit()
    asyncio.run(main(*map(int, sys.argv[1:3]), "running" in sys.argv))
