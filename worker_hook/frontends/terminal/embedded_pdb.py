"""pdb.Pdb, cut loose from its own tracing, input loop and evaluation, which differ in each Python version.

What is left of it is what users know by heart: the commands for breakpoints, frames, listings and aliases.
"""

from __future__ import annotations

import linecache
import os
import pdb
import sys
import traceback
from types import FrameType
from typing import Any

from ...core.inspection import evaluate, frames, reloaded, reprs, source, time_limit
from ...core.pausing.pause import Pause
from ...core.tracing.stop import Cause
from ...cpython import variables
from ...integrations.cloudpickle import sent_code
from .front import Prompt
from .transcript import KEPT_CHARS


class EmbeddedPdb(pdb.Pdb):
    def __init__(self, pause: Pause, front: Prompt) -> None:
        try:
            super().__init__(nosigint=True)
        except ValueError:  # A .pdbrc that is not text.
            super().__init__(nosigint=True, readrc=False)
        self.pause = pause
        self.front = front
        self.dollars: dict[str, Any] = {}  # The `$name` variables.
        self.style = "plain"
        self.has_failed = False  # The last command.
        self.fatal: BaseException | None = None  # Meant for the job, but caught by one of pdb's commands.
        self.forget()

    @property
    def frame(self) -> FrameType:
        return self.stack[self.curindex][0]

    @property
    def curframe_locals(self) -> Any:
        return variables.read(self.frame)

    @curframe_locals.setter
    def curframe_locals(self, value: Any) -> None:
        pass

    def select(self, stack: list[tuple[FrameType, int]], index: int = -1) -> None:
        self.stack, self.curindex, self.lineno = list(stack), index % len(stack), None
        self.curframe = self.dollars["_frame"] = self.frame

    def message(self, msg: object, end: str = "\n") -> None:
        self.front.transcript.write(f"{msg}{end}", self.style)

    def error(self, msg: object) -> None:
        self.has_failed = True
        self.front.transcript.tell(f"*** {str(msg)[:10_000]}\n", "error")

    def warn(self, text: str) -> None:
        self.front.transcript.tell(f"*** {text}\n", "warning")

    def note(self, text: str) -> None:
        self.front.transcript.tell(f"{text}\n", "note")

    def show(self, value: object) -> None:
        self.message(reprs.bounded(value, 2 * KEPT_CHARS)[0])

    def brief(self, value: object, limit: int = 200) -> str:
        try:
            text, whole = reprs.bounded(value, limit)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or evaluate.must_propagate(error):
                raise
            return f"*** repr() failed: {error if isinstance(error, time_limit.TooSlow) else type(error).__name__} ***"
        return text if whole else f"{text}..."

    def value_of(self, expression: str) -> Any:
        return evaluate.run(self.frame, expression, self.dollars, expression=True)

    def report(self, error: BaseException) -> None:
        """Print the error in one line, as pdb does, with a traceback if it came from further in."""
        if evaluate.must_propagate(error):
            self.fatal = error
            return
        if isinstance(error, time_limit.TooSlow):
            self.error(f"The value's repr blocks or is slow: {error}. `print(repr(...))` has no time limit.")
            return
        entries = [entry for entry in frames.traceback_entries(error.__traceback__) if not frames.is_ours(entry[0])]
        if any(frames.is_users(frame) and frame.f_code.co_filename != evaluate.FILE for frame, _ in entries):
            self.front.transcript.tell(format_traceback(entries[-30:]), "traceback")
        try:
            text = time_limit.run(lambda: traceback.format_exception_only(type(error), error))
        except time_limit.TooSlow:
            text = [type(error).__name__]
        self.error((text[-1] if isinstance(error, SyntaxError) else "".join(text)).strip())

    def format_stack_entry(self, frame_lineno: tuple[FrameType, int], lprefix: str = ": ") -> str:
        frame, line = frame_lineno
        stop = self.pause.stop
        lines = source.of_frame(frame).lines
        text = f"{self.canonic(frames.file_of(frame))}({line}){frames.name_of(frame)}()"
        if stop is not None and stop.cause is Cause.RETURN and frame is stop.frame:
            text += f"->{self.brief(stop.returned, 60)}"
        return text + (lprefix + lines[line - 1].strip()[:500] if 0 < line <= len(lines) else "")

    def lookupmodule(self, filename: str) -> str | None:
        """Find a file by name. A file of the stack comes first, since it may not exist on this node."""
        for frame, _ in reversed(self.stack):
            file = frames.file_of(frame)
            if filename in (file, os.path.splitext(os.path.basename(file))[0]) or file.endswith(os.sep + filename):
                source.of_frame(frame)
                return file
        return super().lookupmodule(filename)

    def file_meant(self, filename: str) -> str:
        """The file that pdb means. pdb goes by `co_filename`, which says nothing of code that cloudpickle has sent."""
        file = self.canonic(frames.file_of(self.frame) if filename == sent_code.NO_FILE else filename)
        return file if file == self.canonic(self.frame.f_code.co_filename) else reloaded.latest(file)

    def checkline(self, filename: str, lineno: int, *arguments: Any) -> int:
        if not linecache.getlines(filename) and (lines := source.of_file(filename)):
            linecache.cache[filename] = (0, None, lines, filename)
        return super().checkline(filename, lineno, *arguments)

    def _getval(self, arg: str) -> Any:
        try:
            return self.value_of(arg)
        except BaseException as error:
            self.report(error)
            raise

    def _error_exc(self) -> None:
        error = sys.exc_info()[1]
        assert error is not None
        self.report(error)

    def set_convenience_variable(self, frame: FrameType, name: str, value: Any) -> None:
        self.dollars[name] = value  # pdb would put it among the job's globals.

    def _replace_convenience_variables(self, line: str) -> str:
        return line

    def _validate_file_mtime(self) -> None:
        """pdb would warn of a changed file by its time. `source.py` compares the code itself."""


def format_traceback(entries: list[tuple[FrameType, int]]) -> str:
    summaries = traceback.StackSummary()
    for frame, line in entries:
        source.of_frame(frame)
        summaries.append(traceback.FrameSummary(frames.file_of(frame), line, frame.f_code.co_name))
    return "Traceback (most recent call last):\n" + "".join(summaries.format())
