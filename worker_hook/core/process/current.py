"""This process's one agent: made at its first use, told of the exit, and left behind at a fork.

Ray's workers import this module to ask whether there is an agent, so it loads the agent's code only to make one.
"""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from ... import IS_POSIX
from ...runtime import guard, threads
from ...runtime.fork import PerProcess

if TYPE_CHECKING:
    from ....protocol.address import Address
    from ..armed.armed_items import Holder
    from .process_debugger import Agent


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.agent: Agent | None = None
        self.parents_broker: Address | None = None
        self.parents_points: Holder | None = None

    def hand_down(self, childs: _Slot) -> None:
        """The child shares the parent's socket and has none of its threads, so it keeps only the address and points."""
        childs.parents_broker = self.parents_broker if self.agent is None else self.agent.abandon()
        childs.parents_points = None if self.agent is None else self.agent.holder


_slot = PerProcess(_Slot, _Slot.hand_down)


def existing_agent() -> Agent | None:
    return _slot.value.agent


def agent() -> Agent:
    from ...startup.handlers import HANDLERS
    from .process_debugger import Agent

    slot = _slot.value
    with slot.lock:
        if slot.agent is None:
            slot.agent = Agent(HANDLERS, slot.parents_broker)
            threads.at_exit(slot.agent.on_exit)
        return slot.agent


def _inherit_points() -> None:
    parents, _slot.value.parents_points = _slot.value.parents_points, None
    if parents is not None and parents.holds_any:
        with guard.Contained("cannot keep the job's breakpoints in a child"):
            agent().points().take_over(parents)


if IS_POSIX:
    os.register_at_fork(after_in_child=_inherit_points)  # After the handler that gives each PerProcess its new value.
