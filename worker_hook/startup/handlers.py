"""Which function serves each kind of request. Each loads its code at its first request."""

from __future__ import annotations

from ...protocol import messages as m
from ...protocol.mux import Stream
from ..core.process.process_debugger import Agent, Handlers


def _attach(agent: Agent, stream: Stream, request: m.Attach) -> None:
    from . import attach

    attach.serve(agent, stream, request)


def _call(agent: Agent, stream: Stream, request: m.Call) -> None:
    from ..core.process import operations

    operations.serve(agent, stream, request)


HANDLERS: Handlers = {m.Attach: _attach, m.Call: _call}
