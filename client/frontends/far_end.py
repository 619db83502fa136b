"""`raydbg pipe`: the far end of a pipe. It holds the links, so no token ever leaves the cluster."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from ...common.errors import ErrorCode, RaydbgError, Unreachable
from ...protocol import armed as armed  # Only a request that is known here can be passed on.
from ...protocol import messages as m
from ...protocol.address import Endpoint
from ...protocol.codec import Chunk
from ...protocol.features.ended import ListRecords
from ...protocol.features.snapshots import FetchSnapshot, ListSnapshots
from ...protocol.mux import Mux, Stream
from ...protocol.node_agent import NodeRequest, Survey
from ...protocol.version import describe_mismatch
from ...transport.reactor import Link, Reactor
from ...transport.sockets import BufferedSocket
from ..core.routes import route, slurm, stdio
from ..core.routes.direct import DirectFinder
from ..core.routes.finder import BrokerHandle
from ..features.snapshots import far_snapshots

# A near end that is asleep gets two minutes; then this process leaves the login node.
_PING_SECONDS = 30.0
_MISSED_PINGS = 3


def serve(to: Endpoint | None, *, encrypt: bool = False) -> None:
    if slurm.is_spare_task():
        return
    if os.isatty(0):
        import tty

        tty.setraw(0)
    if to is None:
        _Hub().serve(_own_stdio(encrypt=encrypt or "SLURM_STEP_ID" in os.environ))
    else:
        _copy(to)


def _own_stdio(*, encrypt: bool = False) -> socket.socket:
    # Not sys.stdin: the interpreter could not shut down while a thread holds that buffer's lock.
    source, sink = open(0, "rb", closefd=False), open(1, "wb", closefd=False)  # noqa: SIM115
    return stdio.bridge(source, sink, on_other_version=_refuse_version, offers_key=encrypt)


def _refuse_version(version: int) -> None:
    print(describe_mismatch("the client", version), file=sys.stderr, flush=True)


def _copy(to: Endpoint) -> None:
    try:
        broker = socket.create_connection(to, 5)
    except OSError as error:
        raise Unreachable(f"no broker answers at {to} on {socket.gethostname()} ({error})") from None
    broker.settimeout(None)
    broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    near, done = _own_stdio(), threading.Event()

    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        done.set()

    for pair in ((near, broker), (broker, near)):
        threading.Thread(target=copy, args=pair, daemon=True).start()
    done.wait()


class _Hub:
    def __init__(self) -> None:
        self._reactor = Reactor()
        self._finder = DirectFinder(self._reactor, route.clients_address())
        self._finder.is_beside_jobs = True
        self._brokers: dict[str, BrokerHandle] = {}
        self._scanning = threading.Lock()
        self._work_queue = ThreadPoolExecutor(1)  # Calls to node agents, in order, and without the reactor's lock.

    def serve(self, near: socket.socket) -> None:
        mux = Mux(dialler=False)
        mux.on_request = self._on_request
        with self._reactor:
            link = Link(self._reactor, BufferedSocket(near), mux, _PING_SECONDS, _MISSED_PINGS)
            self._reactor.wait(lambda: link.closed)
        self._finder.close()
        self._work_queue.shutdown()

    def _on_request(self, stream: Stream, request: m.Request) -> None:
        if isinstance(request, m.Scan):
            threading.Thread(target=self._scan, args=(stream,), daemon=True).start()
        elif isinstance(request, Survey):
            self._survey(stream, request)
        elif isinstance(request, (ListSnapshots, FetchSnapshot)):
            threading.Thread(target=far_snapshots.serve, args=(self._reactor, stream, request), daemon=True).start()
        elif isinstance(request, ListRecords):
            threading.Thread(target=self._list_records, args=(stream, request.job), daemon=True).start()
        elif request.broker in self._brokers:
            self._brokers[request.broker].mux.relay(stream, request)
        else:
            stream.close(m.Fault(ErrorCode.LINK_LOST, "the link to the broker broke"))

    def _survey(self, stream: Stream, survey: Survey) -> None:
        def deliver(packed: bytes) -> None:
            with self._reactor:
                stream.send(Chunk(packed))

        def take() -> None:
            while (message := stream.receive()) is not None:
                if isinstance(message, NodeRequest):
                    self._work_queue.submit(agents.ask, message)
            if stream.closed:
                self._work_queue.submit(agents.close)

        try:
            agents = self._finder.start_node_agents(survey, deliver)
            stream.on_change = take
        except RaydbgError as error:
            stream.close(m.Fault(ErrorCode.REFUSED, str(error)))

    def _list_records(self, stream: Stream, job: str) -> None:
        from ..features.ended import far_records

        try:
            records = far_records.gather(job)
            with self._reactor:
                stream.send(records)
        finally:
            with self._reactor:
                stream.close()

    def _scan(self, stream: Stream) -> None:
        with self._scanning:
            try:
                brokers, problems = self._finder.scan()
            except RaydbgError as error:
                brokers, problems = [], [m.Problem("record", f"on {socket.gethostname()}, {error}")]
            with self._reactor:
                self._brokers = {broker.welcome.broker: broker for broker in brokers}
                stream.send(m.Brokers([broker.welcome for broker in brokers], problems))
                stream.close()
