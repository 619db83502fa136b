"""Answers an `attach`: decides who gets the pause, and opens the session."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..protocol import messages as m
from ..protocol.mux import Stream, refuse
from . import guard

if TYPE_CHECKING:
    from .agent import Agent
    from .pause import Pause
    from .terminal.console import Console


def serve(agent: Agent, stream: Stream, request: m.Attach) -> None:
    pause = agent.find(request.id)
    if pause is None:
        running = request.id == agent.id
        mend = f"it is running; stop it first with: raydbg pause {agent.id}"
        stream.close(m.Fault(m.REFUSED, mend) if running else m.Fault(m.GONE, "the pause is gone"))
    elif request.mode == "observe":
        _console(pause).observe(stream, request)
    elif request.mode not in ("terminal", "editor"):
        refuse(stream, request)
    elif pause.holder is None:
        _open(pause, stream, request)
    elif request.steal or (request.client and request.client == pause.holder.client):
        pause.holder.give_up(pause, m.Fault(m.STOLEN, f"{request.who} took this pause over"))
        serve(agent, stream, request)
    else:
        who = pause.holder.who

        def decide(there: bool) -> None:
            if there:
                text = f"{who} is attached to {request.id}; watch with --observe, or take over with --steal"
                stream.close(m.Fault(m.HELD, text))
            elif not stream.closed:
                agent.on_request(stream, request)

        pause.holder.contest(decide)


def _open(pause: Pause, stream: Stream, request: m.Attach) -> None:
    if request.mode == "terminal":
        _console(pause).attach(stream, request)
        return
    with guard.Contained("cannot serve an editor"):
        from .editor.session import EditorSession

        EditorSession(pause, stream, request)
        return
    stream.close(m.Fault(m.REFUSED, "the editor back end failed in the job; use: raydbg attach"))


def _console(pause: Pause) -> Console:
    from .terminal.console import Console

    if pause.console is None:
        pause.console = Console(pause)
    return pause.console
