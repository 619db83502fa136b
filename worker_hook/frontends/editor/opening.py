"""Opens an editor's session on a pause. If that fails, the terminal still works."""

from __future__ import annotations

from ....common.errors import ErrorCode
from ....protocol.messages import Attach, Fault
from ....protocol.mux import Stream
from ...core.pausing.pause import Pause
from ...core.process.process_debugger import ProcessDebugger
from ...runtime import guard


def attach(debugger: ProcessDebugger, pause: Pause, stream: Stream, request: Attach) -> None:
    with guard.Contained("cannot serve an editor"):
        from .armed_editors import ArmedEditors
        from .requests import AnsweringSession

        AnsweringSession(debugger, debugger.armed().kind(ArmedEditors), pause, stream, request)
        return
    stream.close(Fault(ErrorCode.REFUSED, "the editor back end failed in the job; use: raydbg attach"))
