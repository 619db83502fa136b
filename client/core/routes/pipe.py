"""The near end of a pipe: reaches brokers through `raydbg pipe`, run by ssh or any other command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

from ....common.errors import Unreachable
from ....protocol.codec import Chunk
from ....protocol.messages import Brokers, Problem, Request, Scan
from ....protocol.mux import Mux, Stream
from ....protocol.version import describe_mismatch
from ....transport.reactor import Link, Reactor
from ....transport.sockets import BufferedSocket
from .finder import MISSED_PINGS, PING_SECONDS, BrokerHandle, RunningAgents
from .route import Route
from .stdio import Command

if TYPE_CHECKING:
    from ....protocol.node_agent import NodeRequest, Survey

_LOGIN_SECONDS = 180.0
_NOT_FOUND = ("not found", "no such file", "unknown command")


class PipeFinder:
    def __init__(self, reactor: Reactor, route: Route) -> None:
        self._reactor = reactor
        self._route = route
        self._command: Command | None = None
        self._mux: Mux | None = None

    def scan(self) -> tuple[list[BrokerHandle], list[Problem]]:
        """Raises Unreachable if the pipe itself fails: a refused login must not be tried over and over."""
        mux = self._live_mux()
        answers = []

        def answered() -> bool:
            answers.append(stream.receive())
            return answers[-1] is not None or stream.closed

        with self._reactor:
            stream = mux.open(Scan())
            self._reactor.wait(answered, drive=False)
        if not isinstance(found := answers[-1], Brokers):
            return [], [Problem("pipe", f"`{self._route}` broke off")]
        return [BrokerHandle(welcome, mux) for welcome in found.brokers], found.problems

    def start_node_agents(self, survey: Survey, deliver: Callable[[bytes], None]) -> RunningAgents:
        mux = self._live_mux()
        with self._reactor:
            return _RemoteAgents(self._reactor, mux.open(survey), deliver)

    def ask_far_end(self, request: Request) -> Stream:
        mux = self._live_mux()
        with self._reactor:
            return mux.open(request)

    def close(self) -> None:
        if self._command is not None:
            self._command.stop()
            self._command = None

    def _live_mux(self) -> Mux:
        return self._mux if self._mux is not None and self._mux.fault is None else self._open()

    def _open(self) -> Mux:
        self.close()
        options = ["--encrypt"] if "srun" in self._route.via else []
        command = Command(self._route.command("pipe", *options))
        if not command.answers(_LOGIN_SECONDS):
            error = self._explain(command)
            command.stop()
            raise error
        with self._reactor:
            self._command, self._mux = command, Mux(dialler=True)
            Link(self._reactor, BufferedSocket(command.sock), self._mux, PING_SECONDS, MISSED_PINGS)
        return self._mux

    def _explain(self, command: Command) -> Unreachable:
        route, said = self._route, command.last_words
        program = (route.remote_command or "raydbg").split()[0].rpartition("/")[2]
        if command.other_version is not None:
            return Unreachable(describe_mismatch(f"raydbg beyond `{route}`", command.other_version), "version")
        if command.status == 127 or (program in said and any(phrase in said.lower() for phrase in _NOT_FOUND)):
            fix = "give its path there with --remote-command '~/venv/bin/raydbg'"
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
