"""Runs commands from `-c` or a pipe, and prints plain text."""

from __future__ import annotations

import contextlib
import math
import queue
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Callable

from ....common import commands
from ....common.errors import RaydbgError
from ....common.text import one_line, plain
from ....protocol import messages as m
from ...core.sessions.conversation import Conversation

# After a last `c`, wait this long for a stop or the task's end, but not for a job that runs for hours.
_LINGER_SECONDS = 1.0
_POLL_SECONDS = 0.1


class Lines:
    """A script's lines. They are read on a thread, so that output shows while the next line is still to come.

    Without `read_ahead`, a line is read only when one is wanted, since a job shares the terminal.
    """

    def __init__(self, source: Iterable[str], *, read_ahead: bool = True) -> None:
        self._queue: queue.Queue[str | None] = queue.Queue()
        self._read_all, self._wanted = threading.Event(), threading.Event()
        self._read_ahead = read_ahead
        self._block: list[str] = []  # The start of some Python that needs more lines.
        self._skips_blank = False  # An empty line may end a one-line block, and must not repeat it.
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
                self._skips_blank = True
                break
            if self._queue.empty():
                self._wanted.set()
            if (line := self._queue.get(timeout=timeout)) is None:
                self._queue.put(None)
                break
            if line.strip() or not self._skips_blank:
                self._block.append(line)
            self._skips_blank = False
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


def stdin_lines() -> Iterator[str]:
    # Not sys.stdin: the interpreter could not shut down while a thread holds that buffer's lock.
    with open(0, encoding="utf-8", errors="replace", closefd=False) as source:
        yield from source


def run(
    conversation: Conversation, lines: Lines, *, until_running: bool = False, give_up: Callable[[], bool] = bool
) -> m.Ended | None:
    """Returns why the session ended, or None if it was left while the task was paused or running."""
    continued_at = math.inf
    prompt: m.Prompt | None = None
    while True:
        event = conversation.event(_POLL_SECONDS if prompt is None else 0)
        if isinstance(event, m.Output):
            out = sys.stderr if event.style == "link" else sys.stdout
            out.write(plain(event.text) if event.style != "context" else "")
            out.flush()
        elif isinstance(event, m.Prompt):
            continued_at, prompt = math.inf, event
        elif isinstance(event, m.Running):
            prompt = None
            if not event.stepping and not conversation.following:
                if until_running:
                    return None
                continued_at = time.monotonic()
        elif isinstance(event, m.Ended):
            return event
        elif event is None and (give_up() or (lines.exhausted and time.monotonic() - continued_at > _LINGER_SECONDS)):
            return None
        if prompt is not None and (event is None or event is prompt):
            with contextlib.suppress(queue.Empty):
                line = lines.next(prompt.kind, _POLL_SECONDS)
                if line is None and prompt.kind == "command":
                    return None
                prompt = None
                conversation.send(line)


def report(ended: m.Ended | None, unrun: list[str]) -> None:
    if ended is not None and ended.reason == "lost":
        raise RaydbgError(ended.text)
    if ended is not None and ended.text:
        print(one_line(ended.text))
    if unrun and ended is not None and ended.reason == "finished":
        print(one_line(f"raydbg: not run, since the task has ended: {'; '.join(unrun)[:200]}"), file=sys.stderr)
