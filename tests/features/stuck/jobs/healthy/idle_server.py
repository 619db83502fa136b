"""An asyncio inference server has answered its warm-up request and is idle, with its batcher waiting on a queue."""

import asyncio


async def run_batcher(requests):
    while True:
        text, reply = await requests.get()
        reply.set_result(await asyncio.to_thread(len, text))


async def warm_up(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"hello\n")
    await reader.readline()
    writer.close()
    await writer.wait_closed()


async def main():
    requests = asyncio.Queue()

    async def handle_client(reader, writer):
        while text := await reader.readline():
            reply = asyncio.get_running_loop().create_future()
            await requests.put((text, reply))
            writer.write(b"%d\n" % await reply)
            await writer.drain()
        writer.close()

    batcher = asyncio.create_task(run_batcher(requests))
    async with await asyncio.start_server(handle_client, "127.0.0.1", 0) as server:
        await warm_up(server.sockets[0].getsockname()[1])
        print("ready", flush=True)
        await asyncio.gather(server.serve_forever(), batcher)


if __name__ == "__main__":
    asyncio.run(main())
