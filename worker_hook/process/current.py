"""This process's one agent: made at its first use, told of the exit, and left behind at a fork.

Ray's workers import this module to ask whether there is an agent, so it loads the agent's code only to make one.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from ..support import threads
from ..support.fork import PerProcess

if TYPE_CHECKING:
    from ...protocol.address import Address
    from .agent import Agent


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.agent: Agent | None = None
        self.parents_broker: Address | None = None

    def hand_down(self, childs: _Slot) -> None:
        """The child shares the parent's socket and has none of its threads, so it keeps only the address."""
        childs.parents_broker = self.parents_broker if self.agent is None else self.agent.abandon()


_slot = PerProcess(_Slot, _Slot.hand_down)


def existing_agent() -> Agent | None:
    return _slot.value.agent


def agent() -> Agent:
    from .agent import Agent
    from .handlers import HANDLERS

    slot = _slot.value
    with slot.lock:
        if slot.agent is None:
            slot.agent = Agent(HANDLERS, slot.parents_broker)
            threads.at_exit(slot.agent.on_exit)
        return slot.agent
