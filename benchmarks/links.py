"""Round trips on a slow link, and `save` beside bare TLS."""

import contextlib
import queue
import socket
import ssl
import sys
import threading
import time

from tests.support.network import Network
from tests.support.world import free_port

from .measure import milliseconds, new_world, record

ROUND_TRIP = 0.1
GIGABYTE = 10**9
SENDER = """
    import socket, sys
    from raydbg.broker import identity
    server = identity.load().tls_context().wrap_socket(socket.create_server(("127.0.0.1", int(sys.argv[1]))), True)
    print("ready")
    piece = bytes(250_000)
    while True:
        with server.accept()[0] as sock:
            for _ in range(4000):
                sock.sendall(piece)
"""


class SlowNetwork(Network):
    sent = 0

    def _copy(self, source, sink, pair):
        line = queue.SimpleQueue()

        def deliver():
            with contextlib.suppress(OSError):
                while (item := line.get())[1]:
                    time.sleep(max(0, item[0] - time.monotonic()))
                    sink.sendall(item[1])

        threading.Thread(target=deliver, daemon=True).start()
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if source is pair[0]:
                    self.sent += 1
                line.put((time.monotonic() + ROUND_TRIP / 2, data))
        line.put((0, b""))


def round_trips(world, port):
    world.job("breakpoint()\nwhile True:\n    pass", name="loop.py")
    with contextlib.closing(SlowNetwork(port)) as network:
        address = network.through(world.address())
        with world.client(address=address).attach() as session:
            for line in ("p 1", "n"):
                trips = [milliseconds(session.run, line) / 1000 / ROUND_TRIP for _ in range(10)]
                record("Round trips on a link of 100 ms", f"`{line}`", trips, "")
        terminal = world.terminal("raydbg", "attach", "--address", address)
        terminal.prompts()
        packets = []
        for count in range(1, 21):
            before = network.sent
            terminal.type("x")
            terminal.prompts("x" * count)
            packets.append(network.sent - before)
        record("Round trips on a link of 100 ms", "a keystroke", packets, "")


def bare_tls(world, port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        context.wrap_socket(socket.create_connection(("127.0.0.1", port))) as sock,
        open(world.folder / "out", "wb") as out,
    ):
        while data := sock.recv(1 << 18):
            out.write(data)


def run():
    with new_world() as world:
        port, sender = free_port(), free_port()
        world.broker("--port", port)
        round_trips(world, port)
        world.start(sys.executable, world.write(SENDER, "sender.py"), sender).says("ready")
        job = world.job(f"import numpy\nbig = numpy.ones({GIGABYTE}, 'u1')\nbreakpoint()")
        job.says("Attach with")
        session = world.client(address=world.address()).attach("job.py")
        peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        before = int(session.run(peak))
        out = world.folder / "out"
        rates = {"raydbg": [], "bare TLS": []}
        for _ in range(7):
            for who, action in (
                ("raydbg", lambda: session.run(f"save big {out}")),
                ("bare TLS", lambda: bare_tls(world, sender)),
            ):
                rates[who].append(GIGABYTE / 1e3 / milliseconds(action))
                assert out.stat().st_size >= GIGABYTE
                out.unlink()
        for who, samples in rates.items():
            record("1 GB to a file", who, samples, "MB/s")
        record("1 GB to a file", "raydbg over bare TLS", [ours / bare for ours, bare in zip(*rates.values())], "x")
        record(
            "1 GB to a file", "raydbg, the job's added peak memory", [(int(session.run(peak)) - before) / 1000], "MB"
        )
