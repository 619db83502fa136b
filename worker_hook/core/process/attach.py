"""Answers an `attach`: decides who gets the pause, and opens a session of the kind that was asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...protocol import messages as m
from ...protocol.mux import Stream, refuse
from ..core.pausing.pause import Pause
from ..core.process.process_debugger import ProcessDebugger
from ..integrations.ray import stepping
from ..runtime import guard

if TYPE_CHECKING:
    from ..frontends.terminal.console import Console


def serve(debugger: ProcessDebugger, stream: Stream, request: m.Attach) -> None:
    pause = debugger.find(request.id)
    if pause is None:
        running = request.id == debugger.id
        mend = f"it is running; stop it first with: raydbg pause {debugger.id}"
        stream.close(m.Fault(m.REFUSED, mend) if running else m.Fault(m.GONE, "the pause is gone"))
    elif request.mode == "observe":
        _console(debugger, pause).observe(stream, request)
    elif request.mode not in ("terminal", "editor"):
        refuse(stream, request)
    elif pause.session is None:
        _open(debugger, pause, stream, request)
    elif request.steal or (request.client and request.client == pause.session.client):
        pause.session.give_up(pause, m.Fault(m.STOLEN, f"{request.who} took this pause over"))
        serve(debugger, stream, request)
    else:
        who = pause.session.who

        def decide(there: bool) -> None:
            if there:
                text = f"{who} is attached to {request.id}; watch with --observe, or take over with --steal"
                stream.close(m.Fault(m.HELD, text))
            elif not stream.closed:
                debugger.on_request(stream, request)

        pause.session.check_presence(decide)


def _open(debugger: ProcessDebugger, pause: Pause, stream: Stream, request: m.Attach) -> None:
    if request.mode == "terminal":
        _console(debugger, pause).attach(stream, request)
        return
    with guard.Contained("cannot serve an editor"):
        from ..frontends.editor.requests import AnsweringSession

        AnsweringSession(debugger, debugger.armed().editors, pause, stream, request)
        return
    stream.close(m.Fault(m.REFUSED, "the editor back end failed in the job; use: raydbg attach"))


def _console(debugger: ProcessDebugger, pause: Pause) -> Console:
    """A pause keeps its console, as a listener, from one session to the next."""
    from ..frontends.terminal.console import Console

    console = next((each for each in pause.listeners if isinstance(each, Console)), None)
    if console is None:
        console = Console(pause, debugger.reactor, stepping)
        pause.listen(console)
    return console
