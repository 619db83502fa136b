"""10,000 diallers at once, as after a restart. Each replays one recorded TLS hello, so only the broker works."""

import asyncio
import contextlib
import socket
import ssl
import time

from raydbg.transport import tls_connect
from raydbg.transport.backoff import backoff
from raydbg.transport.dial import TIMEOUT_SECONDS
from raydbg.worker_hook.core.link import broker_link
from tests.support.world import free_port

from .measure import cpu_seconds, new_world, record
from .simulated import raise_file_limit

COUNT = 10_000
GIVE_UP_SECONDS = 180


def tls_hello():
    context, outgoing = tls_connect._context_for_pins(), ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="raydbg").do_handshake()
    return outgoing.read()


async def until_answered(port, hello):
    loop = asyncio.get_running_loop()

    async def answered(sock):
        """Send the hello and await a reply, with a worker's two time-outs: to connect, and for the handshake."""
        sock.setblocking(False)
        await asyncio.wait_for(loop.sock_connect(sock, ("127.0.0.1", port)), TIMEOUT_SECONDS)
        await loop.sock_sendall(sock, hello)
        return await asyncio.wait_for(loop.sock_recv(sock, 4096), TIMEOUT_SECONDS)

    for failures in range(1, GIVE_UP_SECONDS):
        with socket.socket() as sock, contextlib.suppress(OSError, asyncio.TimeoutError):
            if await answered(sock):
                return True
        await asyncio.sleep(backoff(failures, broker_link.LONGEST_WAIT))
    return False


async def storm(port):
    hello = tls_hello()
    answers = asyncio.gather(*(until_answered(port, hello) for _ in range(COUNT)))
    assert all(await asyncio.wait_for(answers, GIVE_UP_SECONDS))


def run():
    raise_file_limit()
    with new_world() as world:
        port = free_port()
        broker = world.broker("--port", port)
        began, before = time.perf_counter(), cpu_seconds(broker)
        asyncio.run(storm(port))
        what = f"{COUNT:,} TLS hellos at once"
        record(what, "until all are answered", [time.perf_counter() - began], "s")
        record(what, "the broker's CPU time", [cpu_seconds(broker) - before], "s")
