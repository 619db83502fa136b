"""Runs a list or a stream of the prompt's commands, and keeps what each has answered."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import queue
import re
import threading
import time
from collections.abc import Iterable
from typing import Any, Callable

from ....common import commands
from ....common.errors import ErrorCode, RaydbgError
from ....common.text import clip, one_line, plain
from ....protocol import messages as m
from ....protocol.ls_entry import Entry
from .conversation import Conversation

# After a last `c`, wait this long for a stop or the task's end, but not for a job that runs for hours.
_LINGER_SECONDS = 1.0
_POLL_SECONDS = 0.1
_ASIDES = ("cut", "error", "link", "note", "warning")


class Lines:
    """A script's lines. They are read on a thread, so that output shows while the next line is still to come.

    Without `read_ahead`, a line is read only when one is wanted, since a job shares the terminal.
    """

    def __init__(self, source: Iterable[str], *, read_ahead: bool = True) -> None:
        self._queue: queue.Queue[str | None] = queue.Queue()
        self._read_all, self._wanted = threading.Event(), threading.Event()
        self._read_ahead = read_ahead
        self._block: list[str] = []  # The start of some Python that needs more lines.
        if isinstance(source, (list, tuple)):
            self._read(source)
        else:
            threading.Thread(target=self._read, args=(source,), daemon=True).start()

    @property
    def exhausted(self) -> bool:
        return self._read_all.is_set() and self._queue.qsize() <= 1

    def next(self, kind: str, timeout: float) -> str | None:
        """The next command; for Python, a whole block. None at the end. Raises queue.Empty if it has not come yet."""
        while not self._block or needs_more("\n".join(self._block), kind):
            if self._is_one_line_block(kind):
                break
            if self._queue.empty():
                self._wanted.set()
            if (line := self._queue.get(timeout=timeout)) is None:
                self._queue.put(None)
                break
            if line.strip() or self._block or kind == "text":  # As a command, an empty line would repeat the last.
                self._block.append(line)
        block, self._block = self._block, []
        return "\n".join(block) if block else None

    def rest(self) -> list[str]:
        return [line for line in list(self._queue.queue) if line and line.strip()]

    def _is_one_line_block(self, kind: str) -> bool:
        """Whether the block is one whole line, such as `for i in x: print(i)`, with no `else` waiting after it."""
        if len(self._block) != 1 or needs_more(f"{self._block[0]}\n", kind):
            return False
        following = next(iter(list(self._queue.queue)), None)
        return not re.match(r"(else|elif)\b", following or "")

    def _read(self, source: Iterable[str]) -> None:
        for line in source:
            self._wanted.clear()
            text = line.lstrip("\ufeff").rstrip("\r\n")
            if "\n" in line.strip():
                text += "\n"
            self._queue.put(text)
            if not self._read_ahead:
                self._wanted.wait()
        self._queue.put(None)
        self._read_all.set()


def needs_more(text: str, kind: str) -> bool:
    spec, source = commands.split(text) if kind == "command" else (None, text)
    return kind != "text" and spec is None and ";;" not in text and not commands.is_complete(source)


@dataclasses.dataclass
class Answer:
    command: str
    output: str = ""
    error: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    cut: bool = False


class Script:
    """What a script has done so far. `show` gets each output as it comes, and whether that is a part of an answer."""

    def __init__(
        self, entry: Entry, show: Callable[[str, bool], None] | None = None, *, keep_going: bool = False
    ) -> None:
        self.entry = entry  # Where the task last stopped.
        self.answers: list[Answer] = []
        self.ended: m.Ended | None = None  # None if the session was left while the task was paused or running.
        self.not_run: list[str] = []
        self._show, self._keeps_going = show, keep_going

    @property
    def failure(self) -> Answer | None:
        return next((answer for answer in self.answers if answer.error is not None), None)

    @property
    def must_stop(self) -> bool:
        return not self._keeps_going and bool(self.answers) and self.answers[-1].error is not None

    def begin(self, command: str) -> None:
        self.answers.append(Answer(command))

    def take(self, output: m.Output) -> None:
        """What comes before the first command only greets."""
        if output.style == "context":
            return
        text, is_aside = plain(output.text), output.style in _ASIDES
        for answer in self.answers[-1:]:
            answer.cut |= output.style == "cut"
            if output.style == "error":
                answer.error = "\n".join(filter(None, (answer.error, text.removeprefix("*** ").strip())))
            elif is_aside:
                answer.notes.append(text.strip())
            else:
                answer.output += text
        if self._show is not None:
            self._show(text, bool(self.answers) and not is_aside)

    def check(self) -> None:
        """Raise RaydbgError if the session was lost, or a command has failed."""
        if self.ended is not None and self.ended.reason == "lost":
            raise RaydbgError(self.ended.text, ErrorCode.LINK_LOST, details=self.to_json())
        if (failure := self.failure) is not None:
            text = f"`{clip(one_line(failure.command), 80)}` failed: {clip(one_line(failure.error or ''), 300)}"
            if self.not_run:
                text += f"\nNot run: {clip(one_line('; '.join(self.not_run)), 200)}. --keep-going would run the rest."
            raise RaydbgError(text, ErrorCode.COMMAND_FAILED, details=self.to_json())

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.entry.to_json(),
            "commands": [vars(answer) for answer in self.answers],
            "not_run": self.not_run,
            "has_ended": self.ended is not None and self.ended.reason == "finished",
        }


def run(
    conversation: Conversation,
    lines: Lines,
    script: Script,
    *,
    until_running: bool = False,
    give_up: Callable[[], bool] = bool,
) -> None:
    """Run the lines until they end, one fails, or the session is over."""
    continued_at = math.inf
    prompt: m.Prompt | None = None
    while script.ended is None:
        event = conversation.event(_POLL_SECONDS if prompt is None else 0)
        script.entry = conversation.session.entry
        if isinstance(event, m.Output):
            script.take(event)
        elif isinstance(event, m.Prompt):
            continued_at, prompt = math.inf, event
        elif isinstance(event, m.Running):
            prompt = None
            if not event.stepping and not conversation.following:
                if until_running:
                    return
                continued_at = time.monotonic()
        elif isinstance(event, m.Ended):
            script.ended = event
        elif event is None and (give_up() or (lines.exhausted and time.monotonic() - continued_at > _LINGER_SECONDS)):
            return
        if prompt is not None and (event is None or event is prompt):
            if script.must_stop:
                break
            with contextlib.suppress(queue.Empty):
                line = lines.next(prompt.kind, _POLL_SECONDS)
                if line is None and prompt.kind == "command":
                    return
                prompt = None
                script.begin(line or "")
                conversation.send(line)
    script.not_run = lines.rest()
