"""This process's one debugger: made at its first use, told of the exit, and left behind at a fork.

Ray's workers import this module to ask whether there is a debugger, so it loads the debugger's code only to make one.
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
    from ..armed.armed_items import ArmedItems
    from .process_debugger import ProcessDebugger


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.debugger: ProcessDebugger | None = None
        self.parents_broker: Address | None = None
        self.parents_items: ArmedItems | None = None

    def after_fork(self, childs_slot: _Slot) -> None:
        """Keep only the broker's address and the armed items: the child has the parent's socket, but no threads."""
        childs_slot.parents_broker = self.parents_broker if self.debugger is None else self.debugger.abandon()
        childs_slot.parents_items = None if self.debugger is None else self.debugger.armed_items


_slot = PerProcess(_Slot, _Slot.after_fork)


def existing_debugger() -> ProcessDebugger | None:
    return _slot.value.debugger


def debugger() -> ProcessDebugger:
    from .process_debugger import ProcessDebugger
    from .requests import HANDLERS

    slot = _slot.value
    with slot.lock:
        if slot.debugger is None:
            slot.debugger = ProcessDebugger(HANDLERS, slot.parents_broker)
            threads.at_exit(slot.debugger.on_exit)
        return slot.debugger


def _inherit_armed_items() -> None:
    parents_items, _slot.value.parents_items = _slot.value.parents_items, None
    if parents_items is not None and parents_items.holds_any:
        with guard.Contained("cannot keep the job's breakpoints in a child"):
            debugger().armed().take_over(parents_items)


if IS_POSIX:
    # This runs after the handler that gives each PerProcess its new value.
    os.register_at_fork(after_in_child=_inherit_armed_items)
