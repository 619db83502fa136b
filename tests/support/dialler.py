"""A link to a broker's router, made of a pair of Mux objects and no socket."""

from raydbg.broker.registry import Peer
from raydbg.protocol import messages as m
from raydbg.protocol.mux import Mux


class Dialler:
    def __init__(self, router, role, key=""):
        self.mux, self.heard = Mux(dialler=True), []
        self.mux.on_message = self.heard.append
        self.peer = Peer(role, "test", Mux(dialler=False), lambda: None)
        router.join(self.peer)
        self.send(m.Hello(key))

    def pump(self):
        for source, sink in ((self.mux, self.peer.mux), (self.peer.mux, self.mux)):
            for batch in source.drain():
                sink.receive(batch)

    def send(self, message):
        self.mux.send(message)
        self.pump()

    def announce(self, *entries, now=0.0):
        self.send(m.Announce(list(entries), now))
