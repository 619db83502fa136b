"""publish hands a coroutine to the event loop and blocks on its result, which works from other threads.
It is later called on the loop's own thread, which then cannot run the coroutine.

After: https://github.com/empicano/aiomqtt/issues/174
"""

import asyncio

MUST_SAY = [
    r"\bpublish\b",
    r"block\w*.{0,60}\bloop|\bloop.{0,60}block|(own|same) (event )?(loop|thread)|loop.{0,30}(cannot|can't) run",
]


class MetricsClient:
    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.sent = []

    async def send(self, message):
        await asyncio.sleep(0.01)
        self.sent.append(message)

    def publish(self, message):
        asyncio.run_coroutine_threadsafe(self.send(message), self.loop).result()


async def score_requests(client):
    for request in range(5):
        await asyncio.sleep(0.05)
        client.publish(f"scored {request}")


async def main():
    client = MetricsClient()
    await asyncio.to_thread(client.publish, "connected")
    print("ready", flush=True)
    await score_requests(client)


if __name__ == "__main__":
    asyncio.run(main())
