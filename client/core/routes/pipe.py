"""The near end of a pipe: reaches brokers through `raydbg pipe`, run by ssh or any other command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

from ....common.errors import Unreachable
from ....protocol.codec import Chunk
from ....protocol.messages import Brokers, Problem, Request
from ....protocol.mux import Mux, Stream
from ....protocol.version import describe_mismatch
from ....transport.reactor import Link, Reactor
from ....transport.sockets import BufferedSocket
from .finder import MISSED_PINGS, PING_SECONDS, BrokerHandle, RunningAgents
from .prefix import Prefix
from .stdio import Command

if TYPE_CHECKING:
    from ....protocol.node_agent import NodeRequest, Survey

_LOGIN_SECONDS = 180.0
_NOT_FOUND = ("not found", "no such file", "unknown command")


class Pipe:
    """`name` is empty if the route has no other pipe."""

    def __init__(self, reactor: Reactor, prefix: Prefix, name: str = "", start_seconds: float = _LOGIN_SECONDS) -> None:
        self.name = name
        self.prefix = prefix
        self._reactor = reactor
        self._start_seconds = start_seconds
        self._command: Command | None = None
        self._mux: Mux | None = None

    @property
    def is_open(self) -> bool:
        return self._mux is not None and self._mux.fault is None

    def open(self) -> None:
        """Raises Unreachable."""
        self.close()
        options = ["--encrypt"] if "srun" in self.prefix.text else []
        command = self._command = Command(self.prefix.command("pipe", *options))
        if not command.answers(self._start_seconds):
            error = self._explain(command)
            self.close()
            raise error
        with self._reactor:
            self._mux = Mux(dialler=True)
            Link(self._reactor, BufferedSocket(command.sock), self._mux, PING_SECONDS, MISSED_PINGS)

    def ask(self, request: Request) -> Stream:
        """Send a request that the far end answers itself, with no broker."""
        assert self._mux is not None
        with self._reactor:
            return self._mux.open(request)

    def read_scan(self, stream: Stream) -> tuple[list[BrokerHandle], list[Problem]]:
        """Wait for the answer to a `Scan`."""
        assert self._mux is not None
        with self._reactor:
            while (found := stream.receive()) is None and not stream.closed:
                self._reactor.wait(lambda: stream.readable, drive=False)
        if not isinstance(found, Brokers):
            return [], [Problem("pipe", f"`{self.prefix}` broke off")]
        return [BrokerHandle(welcome, self._mux) for welcome in found.brokers], found.problems

    def start_node_agents(self, survey: Survey, deliver: Callable[[bytes], None]) -> RunningAgents:
        with self._reactor:
            return _RemoteAgents(self._reactor, self.ask(survey), deliver)

    def close(self) -> None:
        command, self._command = self._command, None
        if command is not None:
            command.stop()

    def _explain(self, command: Command) -> Unreachable:
        route, said = self.prefix, command.last_words
        program = (route.remote_command or "raydbg").split()[0].rpartition("/")[2]
        if command.other_version is not None:
            return Unreachable(describe_mismatch(f"raydbg beyond `{route}`", command.other_version), "version")
        if command.status == 127 or (program in said and any(phrase in said.lower() for phrase in _NOT_FOUND)):
            fix = "install it there, or give its path with --remote-command '~/venv/bin/raydbg'"
            return Unreachable(f"`{route}` does not find {route.remote_command or 'raydbg'} ({said}); {fix}", "remote")
        if "permission denied" in said.lower() or "verification failed" in said.lower():
            return Unreachable(f"`{route}` was refused ({said}); make that command work by itself first", "login")
        how = "did not start raydbg in time" if command.status is None else f"ended with status {command.status}"
        return Unreachable(f"`{route}` {how} ({said}); check that `{route} raydbg --version` works", "pipe")


class _RemoteAgents:
    """The far end's dispatcher, at the other end of a stream."""

    def __init__(self, reactor: Reactor, stream: Stream, deliver: Callable[[bytes], None]) -> None:
        self._reactor, self._stream, self._deliver = reactor, stream, deliver
        stream.on_change = self._take
        self._take()

    def ask(self, node_request: NodeRequest) -> None:
        with self._reactor:
            self._stream.send(node_request)

    def close(self) -> None:
        with self._reactor:
            self._stream.close()

    def _take(self) -> None:
        from ....protocol import node_agent

        while (message := self._stream.receive()) is not None:
            if isinstance(message, Chunk):
                self._deliver(bytes(message.data))
        if (fault := self._stream.fault) is not None:
            self._deliver(node_agent.pack(node_agent.NodeReport("", "", failure=fault.text)))
