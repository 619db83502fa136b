"""A scout's life: list, answer each inquiry, and end as soon as nobody listens."""

from __future__ import annotations

import os
import queue
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

from ..protocol import node_agent
from ..protocol.codec import decode
from ..protocol.node_agent import AgentOptions, NodeReport, NodeRequest

if TYPE_CHECKING:
    from ..protocol.cipher import Cipher

_IDLE_SECONDS = 600.0  # In case the end of its input never arrives.
_writing = threading.Lock()


class _Channel:
    """This scout's end. Inside a Slurm step it is encrypted."""

    def __init__(self) -> None:
        self.sender = os.urandom(6).hex()
        self.own: Cipher | None = None  # Known to the dispatcher and this scout alone.

    def encrypt_for(self, public_key: str) -> None:
        from ..protocol.cipher import KeyPair

        keys = KeyPair()
        self.sender, self.own = keys.public, keys.cipher_with(public_key)

    def decrypted(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """The key to the inquiries comes once the dispatcher has heard from this scout, perhaps after the first."""
        from ..protocol.cipher import Cipher

        assert self.own is not None
        start, shared, waiting = node_agent.KEY_FOR + self.sender.encode() + b" ", None, []
        for line in lines:
            if line.startswith(start):
                shared = Cipher(self.own.decrypt(line.removeprefix(start)))
            elif not line.startswith(node_agent.KEY_FOR):
                waiting.append(line)
            while shared is not None and waiting:
                yield shared.decrypt(waiting.pop(0))


_channel = _Channel()


class Agent(Protocol):
    node: str

    def begin(self) -> None: ...
    def answer(self, node_request: NodeRequest) -> None: ...


def send(report: NodeReport) -> None:
    data = node_agent.pack(report)
    with _writing:
        for line in node_agent.to_lines(_channel.sender, _channel.own.encrypt(data) if _channel.own else data):
            os.write(1, line)  # Each line in one piece, since a child may write to the same pipe.


def node_name(agent_options: AgentOptions) -> str:
    return (os.environ.get("SLURMD_NODENAME") if agent_options.slurm_jobs else None) or socket.gethostname()


def hold(agent_options: AgentOptions, agent: Agent) -> None:
    node_requests: queue.SimpleQueue[NodeRequest] = queue.SimpleQueue()
    if agent_options.public_key:
        _channel.encrypt_for(agent_options.public_key)

    def listen() -> None:
        is_encrypted = (
            agent_options.public_key and not agent_options.ray_address
        )  # That party hears from the scout beside it.
        try:
            for line in _channel.decrypted(sys.stdin.buffer) if is_encrypted else sys.stdin.buffer:
                if isinstance(node_request := decode(line), NodeRequest):
                    node_requests.put(node_request)
        finally:
            os._exit(0)  # Whatever it is in the middle of.

    threading.Thread(target=listen, daemon=True).start()
    try:
        agent.begin()
        while True:
            agent.answer(node_requests.get(timeout=_IDLE_SECONDS))
    except (queue.Empty, BrokenPipeError):
        pass
    except Exception as error:
        said = str(error).strip().partition("\n")[0][:300]
        send(NodeReport(agent_options.agent_group, agent.node, failure=f"{type(error).__name__}: {said}"))
    os._exit(0)
