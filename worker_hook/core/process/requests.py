"""Which function serves each kind of request. Each loads its code at its first request."""

from __future__ import annotations

from ....protocol import messages as m
from ....protocol.mux import Stream
from .process_debugger import Handlers, ProcessDebugger


def _attach(debugger: ProcessDebugger, stream: Stream, request: m.Attach) -> None:
    from . import attach

    attach.serve(debugger, stream, request)


def _call(debugger: ProcessDebugger, stream: Stream, request: m.Call) -> None:
    from . import operations

    operations.serve(debugger, stream, request)


HANDLERS: Handlers = {m.Attach: _attach, m.Call: _call}
