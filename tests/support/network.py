"""A TCP proxy in front of a broker, which a test can stall and cut."""

import contextlib
import re
import socket
import threading


class Network:
    def __init__(self, port):
        self.open = threading.Event()
        self.open.set()
        self.pairs = []
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        threading.Thread(target=self._accept, daemon=True).start()

    def through(self, address):
        return re.sub(r"@[^#]+#", f"@127.0.0.1:{self._listener.getsockname()[1]}#", address)

    def cut(self, pairs=None):
        """Drop the connections, as a NAT that has forgotten them does. What was in flight is lost."""
        for pair in list(self.pairs if pairs is None else pairs):
            with contextlib.suppress(ValueError):
                self.pairs.remove(pair)
            for sock in pair:
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)
                sock.close()

    def close(self):
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        self.open.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    pair = near, socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                self.pairs.append(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=(*ends, pair), daemon=True).start()

    def _copy(self, source, sink, pair):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self.open.wait()
                sink.sendall(data)
        self.cut([pair])
