"""A coroutine puts Arrow tables into a queue faster than another takes them out."""

import asyncio

import pyarrow as pa

HOLDER = "queue._queue"
MUST_SAY = "deque of"


async def consume(queue):
    while True:
        await queue.get()
        await asyncio.sleep(0.2)


async def main():
    queue = asyncio.Queue()
    consumer = asyncio.create_task(consume(queue))
    print("ready", flush=True)
    for step in range(5000):
        await queue.put(pa.table({"step": pa.repeat(step, 25_000)}))
        await asyncio.sleep(0.02)
    consumer.cancel()


asyncio.run(main())
