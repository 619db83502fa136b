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
    with contextlib.suppress(OSError), descriptors.new_socket(socket.AF_UNIX) as scout:
        scout.settimeout(_SECONDS)
        is_connected = not scout.connect_ex(wake_socket.name("/proc/self", os.getpid()))
        # Anyone on the node can listen under that name.
        if is_connected and wake_socket.peer_of(scout)[1] == os.geteuid() and (line := wake_socket.read_line(scout)):
            scout.sendall(_answer(line) + b"\n")


def _answer(line: bytes) -> bytes:
    from ....protocol import codec
    from ....protocol.armed import LATECOMERS
    from ....protocol.messages import Call, Group
    from . import questions

    call = codec.build(Call, codec.load_object(line))
    if call.op == LATECOMERS:
        from . import new_process

        value, error = new_process.follow_sign(), None
    else:
        value, error = _link(call.deadline) if call.op == "link" else questions.answer(call, _pauses)
    return codec.to_json(Group(value, error)).encode()


def _pauses() -> list[Pause]:
    agent = current.existing_agent()
    return [] if agent is None else agent.pauses()


def _link(seconds: float) -> tuple[str | None, str | None]:
    """The value is the id under which the broker lists this process."""
    agent = current.agent()
    agent.watch(delay=0.0, seconds=seconds + _LINKED_SECONDS)
    agent.await_first_dial(seconds)
    if agent.link.up:
        return agent.id, None
    with agent.reactor:
        agent.rest()
    return None, f"it reached no broker: {agent.link_problem or 'none answered in time'}"
