"""One prompt on one pause. A command is never run twice, nor dropped in silence."""

from __future__ import annotations

import math
import time
from collections import deque

from ....common import commands, limits
from ....common.errors import BadInput, ErrorCode, RaydbgError
from ....protocol import messages as m
from ....protocol.codec import Chunk, Message
from ....protocol.ls_entry import Entry
from ..brokers.broker_set import BrokerSet
from .download import Download
from .reconnect import ReconnectingStream

_COMPLETION_SECONDS = 3.0


class Session:
    """A prompt on a pause. A script needs only `run`; a user interface calls `send`, then `event` until a Prompt.

    One thread at a time may use it, except for `interrupt` and `complete`.
    """

    def __init__(self, client: BrokerSet, entry: Entry, request: m.Attach) -> None:
        self.banner = ""  # What the pause showed on attaching.
        self.prompt: m.Prompt | None = None  # None while a command or the task runs.
        self.running = False
        self.ended: m.Ended | None = None
        self.download: Download | None = None
        self.measurements: m.Measurements | None = None  # Of the last `info`, for a group's prompt.
        self._brokers = client
        self._seq = self._completion = 0
        self._completing = 0  # How many threads are in `complete`. What arrives meanwhile is theirs to take.
        self._unfinished: m.Command | None = None
        self._events: deque[Message] = deque()
        self._said_reconnecting = False
        self._stream = ReconnectingStream(
            client, entry.id, request, on_break=self._on_break, on_reconnect=self._on_reconnect
        )
        self.entry = self._stream.attached.entry

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, line: str, timeout: float | None = None) -> str:
        """Run a command, and give what it prints up to the next prompt or the task's end."""
        self.send(line)
        return self.read(timeout)

    def read(self, timeout: float | None = None) -> str:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        printed: list[str] = []
        while self._events or (self.prompt is None and self.ended is None):
            event = self.event(deadline - time.monotonic())
            if isinstance(event, m.Output):
                printed.append(event.text)
            elif isinstance(event, m.Ended) and event.reason == "lost":
                raise RaydbgError(event.text)
            elif event is None and time.monotonic() >= deadline:
                self._events.appendleft(m.Output("".join(printed)))
                raise TimeoutError(f"no prompt in {timeout}s; call read() to wait on, or interrupt()")
        return "".join(printed)

    def send(self, line: str | None, together: str = "") -> None:
        """Send a line. `together` names the ranks that get the same line, which may then start a collective."""
        if self.ended is not None:
            raise RaydbgError(f"the session is over: {self.ended.text or 'it was closed'}")
        if self.prompt is None:
            raise RaydbgError("the last command has not finished; call read() or interrupt() first")
        if line and len(line) > limits.COMMAND_CHARS:
            raise BadInput(f"a command has at most {limits.COMMAND_CHARS:,} characters; import the code instead")
        spec, argument = commands.split(line or "")
        if self.prompt.kind == "command" and spec is not None and spec.name == "save":
            self.download = Download(argument)
            line = f"save {self.download.expression}"
        with self._brokers.reactor:
            self._seq += 1
            self._unfinished = m.Command(self._seq, line, together)
            self.prompt = None
            self._stream.send(self._unfinished)

    def interrupt(self) -> None:
        self._stream.send(m.Interrupt())

    def complete(self, text: str) -> tuple[int, list[str]]:
        answers: list[m.Completions] = []

        def answered() -> bool:
            while self._completion == seq and (message := self._stream.current.receive()) is not None:
                if not isinstance(message, m.Completions):
                    self._note(message)
                elif message.seq == seq:
                    answers.append(message)
            return bool(answers) or self._stream.current.closed or self._completion != seq or self.prompt is None

        with self._brokers.reactor:
            seq = self._completion = self._completion + 1
            self._stream.send(m.Complete(seq, text[-limits.ANSWER_CHARS :]))
            self._completing += 1
            try:
                self._brokers.wait(answered, _COMPLETION_SECONDS)
            finally:
                self._completing -= 1
        cut = max(0, len(text) - limits.ANSWER_CHARS)
        return (cut + answers[0].start, answers[0].matches) if answers else (len(text), [])

    def never_give_up(self) -> None:
        """Keep trying to reconnect for as long as no broker answers, as a person at a prompt expects."""
        self._stream.reconnect_seconds = math.inf

    @property
    def broken(self) -> bool:
        return self._stream.current.closed and self.ended is None

    @property
    def has_news(self) -> bool:
        with self._brokers.reactor:
            return bool(self._events) or (self._stream.current.readable and self.ended is None and not self._completing)

    def event(self, timeout: float = math.inf) -> Message | None:
        """The next Output, Prompt, Stopped, Running, Follow or Ended. None says only that there is none yet."""
        if not self._events and self.ended is None:
            message = self._stream.receive(timeout, unless=lambda: self._events)
            if isinstance(message, m.Fault):
                self._note(self._ending(message))
            elif message is not None:
                self._note(message)
        return self._events.popleft() if self._events else None

    def close(self, *, keep: bool = False) -> None:
        """Leave; the task stays as it is. With `keep`, its next stop will have the same id and settings."""
        if self.ended is None:
            self.ended = m.Ended("detached")
            self._drop_download()
            with self._brokers.reactor:
                if not keep and self._brokers.reactor.failure is None:
                    self._stream.send(m.Detach())
                    self._brokers.wait(lambda: self._stream.current.closed, 1.0)
                self._stream.close()

    def _note(self, message: Message) -> None:
        if isinstance(message, (Chunk, m.Download)):
            if self.download is not None and (outcome := self.download.take(message)):
                self.download = None
                self._events.append(outcome)
            return
        if isinstance(message, m.Measurements):
            self.measurements = message
            return
        if isinstance(message, m.Output):
            self._stream.request.seen = max(self._stream.request.seen, message.serial)
        elif isinstance(message, m.Prompt):
            if message.after != self._seq:
                return
            self.prompt = message
            self._unfinished = None
            self.running = False
            self._drop_download()
        elif isinstance(message, m.Stopped):
            self.entry = message.entry
            self.running = False
        elif isinstance(message, m.Running):
            self.prompt = self._unfinished = None
            self.running = True
        elif isinstance(message, m.Ended):
            self.ended = message
            self.prompt = None
            self._drop_download()
        elif not isinstance(message, m.Follow):
            return
        self._events.append(message)

    def _drop_download(self) -> None:
        if self.download is not None:
            self.download.discard()
            self.download = None

    def _unknown_outcome(self) -> str:
        line = self._unfinished.line if self._unfinished else None
        return f"; it is unknown whether `{line[:60]}` ran" if line else ""

    def _ending(self, fault: m.Fault) -> m.Ended:
        if self.running and fault.code in (ErrorCode.WORKER_LOST, ErrorCode.GONE):
            return m.Ended("finished", fault.text)
        return m.Ended("lost", f"{self.entry.name} ({self.entry.id}): {fault.text}{self._unknown_outcome()}")

    def _on_break(self, fault: m.Fault) -> None:
        if fault.code == ErrorCode.LINK_LOST:
            self._said_reconnecting = True
            self._events.append(m.Output(f"raydbg: {fault.text}; reconnecting...\n", "link"))

    def _on_reconnect(self, attached: m.Attached) -> None:
        """Send the last command again only if the pause says that it never arrived."""
        self.entry = attached.entry
        self.prompt = None
        if attached.accepted is None:
            if unknown := self._unknown_outcome():
                self._events.append(m.Output(f"*** Someone else has held this pause{unknown}\n", "error"))
            self._seq = 0
            self._unfinished = None
        elif self._unfinished is not None and attached.accepted < self._seq:
            self._stream.send(self._unfinished)
        if self._said_reconnecting:
            self._said_reconnecting = False
            self._events.append(m.Output("raydbg: reconnected\n", "link"))
