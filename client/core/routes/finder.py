"""What every kind of route gives a client: handles on the brokers that it can reach."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, NamedTuple, Protocol

from ....protocol.messages import Problem, Request, Welcome
from ....protocol.mux import Mux, Stream

if TYPE_CHECKING:
    from ....protocol.node_agent import NodeRequest, Survey

# A client notices a silent link within 20 seconds.
PING_SECONDS = 5.0
MISSED_PINGS = 3


class BrokerHandle(NamedTuple):
    welcome: Welcome
    mux: Mux

    def open(self, request: Request) -> Stream:
        """Open a stream to this broker. Call it under the reactor's lock."""
        request.broker = self.welcome.broker
        return self.mux.open(request)


class RunningAgents(Protocol):
    def ask(self, node_request: NodeRequest) -> None: ...
    def close(self) -> None: ...


class Finder(Protocol):
    def scan(self) -> tuple[list[BrokerHandle], list[Problem]]:
        """Link up with every broker in reach. Blocks, without the reactor's lock."""

    def start_node_agents(self, survey: Survey, deliver: Callable[[bytes], None]) -> RunningAgents:
        """`deliver` gets the agents' packed reports, on any thread. Raises RaydbgError where none can start."""

    def close(self) -> None: ...
