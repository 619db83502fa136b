"""What a process does when it is woken: it dials its node agent, answers one call, and hangs up."""

from __future__ import annotations

import contextlib
import os
import socket
from typing import TYPE_CHECKING, Any

from ...runtime import descriptors
from . import current, wake_socket

if TYPE_CHECKING:
    from ..pausing.pause import Pause
    from .handler import Context

_SECONDS = 10.0
_LINKED_SECONDS = 60.0  # Once a process has linked up for a client, that client's own request has this long to arrive.


def serve() -> None:
    with contextlib.suppress(OSError), descriptors.new_socket(socket.AF_UNIX) as agent:
        agent.settimeout(_SECONDS)
        is_connected = not agent.connect_ex(wake_socket.name("/proc/self", os.getpid()))
        # Anyone on the node can listen under that name.
        if not is_connected or wake_socket.peer_of(agent)[1] != os.geteuid():
            return
        if line := wake_socket.read_line(agent):
            agent.sendall(_answer(line))


def _answer(line: bytes) -> bytes:
    """Answer one call. A stray signal never gets here, and so loads none of these modules."""
    from ....common.errors import RaydbgError
    from ....protocol import fold, operations, wake_messages
    from . import handlers
    from .handler import Context, Handler

    try:
        call = wake_messages.read_call(line)
        own_handlers: list[Handler[Any, Any]] = [
            Handler(operations.LINK, _link),
            Handler(operations.NEW_PROCESSES, _follow_marker),
        ]
        handler = handlers.find(call.op, own_handlers)
    except RaydbgError as error:
        return wake_messages.write_outcome(fold.failure(str(error), error.code))
    stopped = next((pause for pause in _pauses() if pause.stop), None)
    return wake_messages.write_outcome(handler.answer(call, Context(call.deadline, stopped, _pauses)))


def _pauses() -> list[Pause]:
    debugger = current.existing_debugger()
    return [] if debugger is None else debugger.pauses()


def _link(join_strings: list[str], context: Context) -> str:
    from ....common.errors import ErrorCode, RaydbgError
    from ....protocol.address import parse_address

    debugger = current.debugger()
    debugger.link.offered = [parse_address(text) for text in join_strings]
    debugger.watch(delay=0.0, seconds=context.seconds + _LINKED_SECONDS)
    debugger.await_first_dial(context.seconds)
    if debugger.link.up:
        return debugger.id
    with debugger.reactor:
        debugger.unlist()
    raise RaydbgError(f"it reached no broker: {debugger.link_problem or 'none answered in time'}", ErrorCode.NO_BROKER)


def _follow_marker(jobs: list[str], context: Context) -> str:
    from .. import events
    from . import new_process

    events.may_have_missed_a_command()
    return new_process.follow_marker() or ""
