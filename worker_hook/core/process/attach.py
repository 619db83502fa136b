"""Answers an `attach`: decides who gets the pause, and opens a session of the kind that was asked for."""

from __future__ import annotations

from ....common.errors import ErrorCode
from ....protocol import messages as m
from ....protocol.mux import Stream, refuse
from ...runtime import registry
from ..pausing.pause import Pause
from .process_debugger import ProcessDebugger


def serve(debugger: ProcessDebugger, stream: Stream, request: m.Attach) -> None:
    pause = debugger.find(request.id)
    if pause is None:
        running = request.id == debugger.id
        mend = f"it is running; stop it first with: raydbg pause {debugger.id}"
        stream.close(m.Fault(ErrorCode.REFUSED, mend) if running else m.Fault(ErrorCode.GONE, "the pause is gone"))
    elif request.mode == "observe" or pause.session is None:
        _open(debugger, pause, stream, request)
    elif request.steal or (request.client and request.client == pause.session.client):
        pause.session.give_up(pause, m.Fault(ErrorCode.STOLEN, f"{request.who} took this pause over"))
        serve(debugger, stream, request)
    else:
        who = pause.session.who

        def decide(there: bool) -> None:
            if there:
                text = f"{who} is attached to {request.id}; watch with --observe, or take over with --steal"
                stream.close(m.Fault(ErrorCode.HELD, text))
            elif not stream.closed:
                debugger.on_request(stream, request)

        pause.session.check_presence(decide)


def _open(debugger: ProcessDebugger, pause: Pause, stream: Stream, request: m.Attach) -> None:
    for feature in registry.features.values():
        if request.mode in feature.sessions:
            registry.load(feature.sessions[request.mode])(debugger, pause, stream, request)
            return
    refuse(stream, request)
