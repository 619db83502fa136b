"""Gathers a process's answers to one call from a broker."""

from __future__ import annotations

from ....common.errors import CUT_SHORT, ErrorCode
from ....protocol import fold
from ....protocol import messages as m
from ....protocol.fold import Outcome
from ....protocol.ls_entry import Entry
from ....protocol.mux import Stream
from ..pausing.pause import Pause
from .process_debugger import ProcessDebugger


class Reply:
    """A reply takes one answer for each entry, and sends them all when the last has come, or at the deadline."""

    def __init__(self, debugger: ProcessDebugger, stream: Stream, call: m.Call, entries: list[Entry]) -> None:
        self.debugger = debugger
        self.call = call
        self.evaluating: set[Pause] = set()  # These are interrupted at the deadline.
        self._stream = stream
        self._groups: list[m.Group] = []
        self._unanswered = {entry.id: entry for entry in entries}
        self._timer = debugger.reactor.call_later(call.deadline, self._give_up)
        if not entries:
            self._finish()

    def awaits(self, entry: Entry) -> bool:
        return entry.id in self._unanswered

    def succeed(self, entry: Entry, text: str) -> None:
        self.answer(entry, Outcome(text))

    def fail(self, entry: Entry, text: str, code: ErrorCode = ErrorCode.FAILED) -> None:
        self.answer(entry, fold.failure(text, code))

    def answer(self, entry: Entry, outcome: Outcome) -> None:
        """Record an entry's answer, from any thread, with or without the lock. Only its first answer counts."""
        with self.debugger.reactor:
            if self._unanswered.pop(entry.id, None) is not None:
                self._groups.append(fold.answer([entry], outcome))
                if not self._unanswered:
                    self._finish()

    def _finish(self) -> None:
        self._timer.cancel()
        self._stream.send(m.Answers(fold.fold(self._groups)))
        self._stream.close()

    def _give_up(self) -> None:
        interrupted = [pause for pause in list(self.evaluating) if pause.expressions.interrupt()]
        for entry in list(self._unanswered.values()):
            asked_pause = self.debugger.find(entry.id)
            busy = None if asked_pause is None or asked_pause in self.evaluating else asked_pause.expressions.busy_with
            if asked_pause in interrupted:
                self.fail(entry, CUT_SHORT, ErrorCode.NO_ANSWER)
            elif busy:
                self.fail(entry, f"it is still busy with: {busy}")
            else:
                self.fail(entry, "no answer before the deadline", ErrorCode.NO_ANSWER)
