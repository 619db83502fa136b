"""What keeps a broker serving when a whole job dials it, or sits idle on it."""

import contextlib
import select
import signal
import socket
import threading

import pytest

from raydbg.common import limits
from raydbg.common.errors import Unreachable
from raydbg.protocol import messages as m
from raydbg.protocol.address import parse_address
from raydbg.protocol.ls_entry import Entry
from raydbg.transport.dial import dial
from raydbg.transport.reactor import Link, Reactor
from tests.support.network import Network
from tests.support.world import TIMEOUT, eventually


@pytest.fixture
def network(world, broker):
    with contextlib.closing(Network(parse_address(world.address()).endpoints[0].port)) as made:
        yield made


def test_a_busy_broker_queues_only_the_diallers_that_it_can_serve_in_time(world, broker):
    endpoint = parse_address(world.address()).endpoints[0]
    broker.send_signal(signal.SIGSTOP)
    with contextlib.ExitStack() as stack:
        poll = select.poll()
        for _ in range(600):
            sock = stack.enter_context(socket.socket())
            sock.setblocking(False)
            sock.connect_ex(endpoint)
            poll.register(sock, select.POLLOUT)
        assert 0 < len(poll.poll(0)) < 300  # On loopback, a connection that finds room is up at once.
        broker.send_signal(signal.SIGCONT)
        eventually(lambda: len(poll.poll(0)) == 600, "the others to get in")


def test_a_host_that_takes_the_connection_gets_time_for_its_handshake(world, network):
    address = parse_address(network.through(world.address("worker")))
    network.open.clear()
    with pytest.raises(Unreachable, match="no reply"):
        dial(address, timeout=0.1)
    threading.Timer(1, network.open.set).start()
    dial(address, timeout=0.1, grace=TIMEOUT).connection.close()


@pytest.mark.parametrize("host", ["127.0.0.1", ""], ids=["IPv4", "every address"])
def test_a_link_knows_whether_a_proxy_is_on_its_way(world, host):
    world.broker("--host", host, "--advertise", "127.0.0.1")
    address = world.address("worker")
    with contextlib.closing(Network(parse_address(address).endpoints[0].port)) as network:
        links = [dial(parse_address(route)) for route in (address, network.through(address))]
        assert [link.direct for link in links] == [True, False]
    for link in links:
        link.connection.close()


@pytest.mark.parametrize("may_rest", [True, False])
def test_a_resting_link_pings_only_after_it_has_spoken(world, broker, may_rest):
    connection, mux, _, _ = dial(parse_address(world.address("worker")))
    reactor = Reactor()
    pings = []
    real_ping = mux.ping

    def counted_ping():
        pings.append(1)
        real_ping()

    mux.ping = counted_ping

    def pings_in_ten_beats():
        pings.clear()
        assert reactor.wait(lambda: pings and mux.settled, TIMEOUT)
        pings.clear()
        for _ in range(10):
            beat = threading.Event()
            reactor.call_later(0.01, beat.set)
            reactor.wait(beat.is_set)
        return len(pings)

    with contextlib.closing(connection), reactor:
        Link(reactor, connection, mux, 0.01, 10**6, may_rest=may_rest)
        first = pings_in_ten_beats()
        mux.send(m.Withdraw([]))
        assert (first == 0, pings_in_ten_beats() == 0) == (may_rest, may_rest)
    reactor.abandon()


def test_a_client_that_asks_and_never_reads_is_dropped(world, broker):
    def send(dialled):
        for batch in dialled.mux.drain():
            dialled.connection.write(batch)
        eventually(lambda: dialled.connection.flush() or not dialled.connection.unsent)

    worker, client = (dial(parse_address(world.address(role))) for role in ("worker", "client"))
    with contextlib.closing(worker.connection), contextlib.closing(client.connection):
        for number in range(200):
            worker.mux.send(m.Announce([Entry(f"k{number}", name="x" * 7000)], 0.0))
        send(worker)
        world.ls(wait=200)
        for _ in range(2 * limits.UNSENT_BYTES // limits.WINDOW_BYTES):
            client.mux.open(m.List())
        send(client)
        broker.says("reads no answers")
        assert len(world.ls()) == 200
