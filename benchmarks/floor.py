"""pdb on a bare loopback socket, with no TLS and no broker: what no debugger can beat."""

import socket
import sys

from tests.support.world import free_port

from .measure import milliseconds
from .typist import Typist

WHO = "bare pdb"
SERVER = """
    import pdb, socket, sys
    server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print("ready")
    sock = server.accept()[0]
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    pdb.Pdb(stdin=sock.makefile("r"), stdout=sock.makefile("w")).set_trace()
    pass
"""
CLIENT = """
    import os, select, socket, sys
    sock = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    while True:
        for ready in select.select([0, sock], [], [])[0]:
            if ready is sock:
                os.write(1, sock.recv(4096))
            else:
                sock.sendall(os.read(0, 4096))
"""


def serve(world):
    port = free_port()
    world.start(sys.executable, world.write(SERVER, "bare.py"), port).says("ready")
    return port


def prompt(world):
    client = world.write(CLIENT, "bare_client.py")
    port = serve(world)
    return Typist([sys.executable, client, port], world.env)


def at_terminal(world, samples):
    typist = prompt(world)
    typist.measure(samples, WHO)
    typist.close()


def from_python(world, samples):
    """Time commands to bare pdb and through raydbg.Client, in turns."""

    def ask(line):
        sock.sendall(line.encode())
        while not sock.recv(4096).endswith(b"(Pdb) "):
            pass

    world.job("breakpoint()", name="plain.py").says("Attach with")
    with (
        socket.create_connection(("127.0.0.1", serve(world))) as sock,
        world.client(address=world.address()).attach("plain.py") as session,
    ):
        ask("")
        for who, run in (("raydbg", session.run), (WHO, ask)):
            for line in (f"p {number}\n" for number in range(500)):
                samples.add("A later command, from Python", who, "ms", milliseconds(run, line))
        session.run("c")
