"""Answers an `attach`: decides who gets the pause, and opens a session of the kind that was asked for."""

from __future__ import annotations

from ....common.errors import ErrorCode
from ....protocol import messages as m
from ....protocol.mux import Stream, refuse
from ...runtime import registry
from .process_debugger import ProcessDebugger


def serve(debugger: ProcessDebugger, stream: Stream, request: m.Attach) -> None:
    pause = debugger.find(request.id)
    opener = _opener_of(request.mode)
    if pause is None:
        if request.id == debugger.id:
            stream.close(m.Fault(ErrorCode.REFUSED, f"it is running; stop it first with: raydbg pause {debugger.id}"))
        else:
            stream.close(m.Fault(ErrorCode.GONE, "the pause is gone"))
    elif opener is None:
        refuse(stream, request)
    elif request.mode == "observe" or pause.session is None:
        registry.load(opener)(debugger, pause, stream, request)
    elif request.steal or (request.client and request.client == pause.session.client):
        pause.session.give_up(pause, m.Fault(ErrorCode.STOLEN, f"{request.who} took this pause over"))
        serve(debugger, stream, request)
    else:
        who = pause.session.who

        def decide(is_present: bool) -> None:
            if is_present:
                text = f"{who} is attached to {request.id}; watch with --observe, or take over with --steal"
                stream.close(m.Fault(ErrorCode.HELD, text))
            elif not stream.closed:
                debugger.on_request(stream, request)

        pause.session.check_presence(decide)


def _opener_of(mode: str) -> str | None:
    """The path of the function that opens a session in this mode, if a front end has one."""
    for feature in registry.features.values():
        if mode in feature.sessions:
            return feature.sessions[mode]
    return None
