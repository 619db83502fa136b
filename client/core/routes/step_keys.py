"""The dispatcher's keys for the node agents of one Slurm step. srun gives every agent the same input."""

from __future__ import annotations

from ....protocol import node_agent
from ....protocol.cipher import Cipher, KeyPair


class StepKeys:
    def __init__(self) -> None:
        self._keys = KeyPair()
        self.public = self._keys.public
        self.for_requests = Cipher()
        self._of_agents: dict[str, Cipher] = {}  # By each one's public key.

    def decrypt(self, sender: str, data: bytes) -> tuple[bytes, bytes]:
        """An agent's packed report, and for a new agent the line that gives it the requests' key. Raises ValueError."""
        if (cipher := self._of_agents.get(sender)) is not None:
            return cipher.decrypt(data), b""
        cipher = self._of_agents[sender] = self._keys.cipher_with(sender)
        key = cipher.encrypt(self.for_requests.key)
        return cipher.decrypt(data), node_agent.KEY_FOR + sender.encode() + b" " + key
