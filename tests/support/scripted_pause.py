"""A client whose one broker is a script in this process, reached over a socket pair."""

import socket

from raydbg.client.api import Client
from raydbg.client.core.routes.finder import BrokerHandle
from raydbg.common.errors import Unreachable
from raydbg.protocol import messages as m
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.mux import Mux
from raydbg.transport.reactor import Link
from raydbg.transport.sockets import BufferedSocket

ENTRY = Entry("k3x9bqd", "train")


class ScriptedPause:
    """Stands in for the client's route, the broker and a pause that echoes each command."""

    def __init__(self):
        self.client = Client(records_only=True)
        self.client._finder = self
        self.attaches, self.ran = [], []
        self.accepted = None
        self.refusal = None  # The fault that answers the next attaches.
        self.route_problem = None  # The hop at which the next scans fail.
        self.cut_at = None  # "arrival" or "answer": where the link breaks during the next command.
        self._links = []

    def cut(self):
        with self.client.reactor:
            for link in self._links:
                link.close("cut")

    def scan(self):
        if self.route_problem:
            raise Unreachable("the route fails", self.route_problem)
        with self.client.reactor:
            if not self._links or self._links[0].closed:
                muxes = Mux(dialler=True), Mux(dialler=False)
                muxes[1].on_request = self._on_request
                ends = map(BufferedSocket, socket.socketpair())
                self._links = [Link(self.client.reactor, end, mux, 60, 3) for end, mux in zip(ends, muxes)]
            return [BrokerHandle(m.Welcome("scripted"), self._links[0].mux)], []

    def close(self):
        pass

    def _on_request(self, stream, request):
        if not isinstance(request, m.Attach):
            return  # The client waits for ever.
        self.attaches.append(request)
        if self.refusal:
            stream.close(self.refusal)
            return
        self.stream = stream
        stream.on_change = self._on_change
        stream.send(m.Attached(ENTRY, self.accepted))
        self.accepted = self.accepted or 0
        self._answer(request.seen)

    def _on_change(self):
        message = self.stream.receive()
        if isinstance(message, m.Detach):
            self.stream.close()
        elif isinstance(message, m.Command):
            cut_at, self.cut_at = self.cut_at, None
            if cut_at != "arrival":
                self.ran.append(message.line)
                self.accepted = message.seq
            if cut_at:
                self.cut()
            else:
                self._answer(len(self.ran) - 1)

    def _answer(self, seen):
        for serial, line in enumerate(self.ran[seen:], seen + 1):
            self.stream.send(m.Output(f"ran {line}\n", serial=serial))
        self.stream.send(m.Prompt("(Pdb) ", after=self.accepted))
