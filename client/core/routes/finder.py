"""What every kind of route gives a client: handles on the brokers that it can reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Callable, NamedTuple, Protocol

from ....protocol.messages import Problem, Request, Welcome
from ....protocol.mux import Mux, Stream

if TYPE_CHECKING:
    from ....protocol.node_agent import NodeRequest, Survey

# A client notices a silent link within 20 seconds.
PING_SECONDS = 5.0
MISSED_PINGS = 3
# Trying again cannot fix a failure at these hops, and repeated logins count as intrusion at some sites.
FINAL_HOPS = ("token", "version", "login", "remote")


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


class FarEnd(Protocol):
    """A host at which a route ends."""

    name: str  # Empty if the route has no other.

    def start_node_agents(self, survey: Survey, deliver: Callable[[bytes], None]) -> RunningAgents:
        """`deliver` gets the agents' packed reports, on any thread. Raises RaydbgError where none can start."""


class Finder(Protocol):
    def scan(self) -> tuple[list[BrokerHandle], list[Problem]]:
        """Link up with every broker in reach. Blocks, without the reactor's lock."""

    def far_ends(self) -> tuple[Sequence[FarEnd], list[Problem]]:
        """The far ends that answer, and what is wrong with the rest. Raises Unreachable if none answers."""

    def close(self) -> None: ...
