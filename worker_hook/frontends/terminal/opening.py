"""Opens a terminal's session on a pause."""

from __future__ import annotations

from ....protocol.messages import Attach
from ....protocol.mux import Stream
from ...core.pausing.pause import Pause
from ...core.process.process_debugger import ProcessDebugger
from ...integrations.ray import stepping
from .console import Console


def attach(debugger: ProcessDebugger, pause: Pause, stream: Stream, request: Attach) -> None:
    _console(debugger, pause).attach(stream, request)


def observe(debugger: ProcessDebugger, pause: Pause, stream: Stream, request: Attach) -> None:
    _console(debugger, pause).observe(stream, request)


def _console(debugger: ProcessDebugger, pause: Pause) -> Console:
    """A pause keeps its console, as a listener, from one session to the next."""
    console = next((listener for listener in pause.listeners if isinstance(listener, Console)), None)
    if console is None:
        console = Console(pause, debugger.reactor, stepping)
        pause.listen(console)
    return console
