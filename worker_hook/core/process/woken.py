"""What a process does when it is woken: it dials the scout on its node, answers one call, and hangs up."""

from __future__ import annotations

import contextlib
import os
import socket
from typing import TYPE_CHECKING

from ...runtime import descriptors
from . import current, wake_socket

if TYPE_CHECKING:
    from ..pausing.pause import Pause

_SECONDS = 10.0
_LINKED_SECONDS = 60.0  # Once it has linked up for a client, that client's own request has this long to arrive.


def serve() -> None:
    with contextlib.suppress(OSError), descriptors.new_socket(socket.AF_UNIX) as agent:
        agent.settimeout(_SECONDS)
        is_connected = not agent.connect_ex(wake_socket.name("/proc/self", os.getpid()))
        # Anyone on the node can listen under that name.
        if is_connected and wake_socket.peer_of(agent)[1] == os.geteuid() and (line := wake_socket.read_line(agent)):
            agent.sendall(_answer(line) + b"\n")


def _answer(line: bytes) -> bytes:
    from ....protocol import codec
    from ....protocol.armed import NEW_PROCESSES
    from ....protocol.messages import Call, Group
    from . import questions

    call = codec.build(Call, codec.load_object(line))
    if call.op == NEW_PROCESSES:
        from . import new_process

        value, error = new_process.follow_marker(), None
    else:
        value, error = _link(call.deadline) if call.op == "link" else questions.answer(call, _pauses)
    return codec.to_json(Group(value, error)).encode()


def _pauses() -> list[Pause]:
    debugger = current.existing_debugger()
    return [] if debugger is None else debugger.pauses()


def _link(seconds: float) -> tuple[str | None, str | None]:
    """The value is the id under which the broker lists this process."""
    debugger = current.debugger()
    debugger.watch(delay=0.0, seconds=seconds + _LINKED_SECONDS)
    debugger.await_first_dial(seconds)
    if debugger.link.up:
        return debugger.id, None
    with debugger.reactor:
        debugger.unlist()
    return None, f"it reached no broker: {debugger.link_problem or 'none answered in time'}"
