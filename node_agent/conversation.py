"""A node agent's main loop: list the processes, answer each request, and exit as soon as nobody listens."""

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

_IDLE_SECONDS = 600.0  # In case the end of the input never arrives.
_writing = threading.Lock()


class _Channel:
    """This node agent's end of the connection to the dispatcher. Inside a Slurm step it is encrypted."""

    def __init__(self) -> None:
        self.sender = os.urandom(6).hex()
        self.own: Cipher | None = None  # Known to the dispatcher and this node agent alone.

    def encrypt_for(self, public_key: str) -> None:
        from ..protocol.cipher import KeyPair

        keys = KeyPair()
        self.sender = keys.public
        self.own = keys.cipher_with(public_key)

    def decrypted(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Decrypt the requests. Their key is sent once this agent has reported, so a request may arrive before it."""
        from ..protocol.cipher import Cipher

        assert self.own is not None
        key_prefix = node_agent.KEY_FOR + self.sender.encode() + b" "
        shared = None
        waiting = []
        for line in lines:
            if line.startswith(key_prefix):
                shared = Cipher(self.own.decrypt(line.removeprefix(key_prefix)))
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
    if _channel.own:
        data = _channel.own.encrypt(data)
    with _writing:
        for line in node_agent.to_lines(_channel.sender, data):
            os.write(1, line)  # Each line in one piece, since a child may write to the same pipe.


def node_name(agent_options: AgentOptions) -> str:
    return (os.environ.get("SLURMD_NODENAME") if agent_options.slurm_jobs else None) or socket.gethostname()


def serve(agent_options: AgentOptions, agent: Agent) -> None:
    node_requests: queue.SimpleQueue[NodeRequest] = queue.SimpleQueue()
    if agent_options.public_key:
        _channel.encrypt_for(agent_options.public_key)

    def listen() -> None:
        # A Ray driver gets its requests in clear, from the node agent that started it.
        is_encrypted = agent_options.public_key and not agent_options.ray_address
        try:
            lines = _channel.decrypted(sys.stdin.buffer) if is_encrypted else sys.stdin.buffer
            for line in lines:
                if isinstance(node_request := decode(line), NodeRequest):
                    node_requests.put(node_request)
        finally:
            os._exit(0)  # Even in the middle of an answer.

    threading.Thread(target=listen, daemon=True).start()
    try:
        agent.begin()
        while True:
            agent.answer(node_requests.get(timeout=_IDLE_SECONDS))
    except (queue.Empty, BrokenPipeError):
        pass
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0][:300]
        send(NodeReport(agent_options.agent_group, agent.node, failure=f"{type(error).__name__}: {first_line}"))
    os._exit(0)
