"""Runs commands from `-c` or a pipe, and prints plain text."""

from __future__ import annotations

import math
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator

from ...protocol import commands
from ...protocol import messages as m
from ...protocol.errors import RaydbgError
from ...protocol.text import one_line, plain
from ..sessions.conversation import Conversation

# After a last `c`, wait this long for a stop or the task's end, but not for a job that runs for hours.
_LINGER_SECONDS = 1.0


class Lines:
    """Read on a thread, so that output shows while the next line is still to come."""

    def __init__(self, source: Iterable[str]) -> None:
        self._queue: queue.Queue[str | None] = queue.Queue()
        self._read_all = threading.Event()
        if isinstance(source, (list, tuple)):
            self._read(source)
        else:
            threading.Thread(target=self._read, args=(source,), daemon=True).start()

    @property
    def exhausted(self) -> bool:
        return self._read_all.is_set() and self._queue.qsize() <= 1

    def next(self, kind: str) -> str | None:
        """The next command; for Python, a whole block."""
        text = self._take()
        while text is not None and needs_more(text, kind):
            line = self._take()
            if line is None:
                break
            text += f"\n{line}"
        return text

    def rest(self) -> list[str]:
        return [line for line in list(self._queue.queue) if line and line.strip()]

    def _take(self) -> str | None:
        line = self._queue.get()
        if line is None:
            self._queue.put(None)
        return line

    def _read(self, source: Iterable[str]) -> None:
        for line in source:
            self._queue.put(line.lstrip("\ufeff").rstrip("\r\n") + "\n" * ("\n" in line.strip()))
        self._queue.put(None)
        self._read_all.set()


def needs_more(text: str, kind: str) -> bool:
    spec, source = commands.split(text) if kind == "command" else (None, text)
    return kind != "text" and spec is None and ";;" not in text and not commands.is_complete(source)


def stdin_lines() -> Iterator[str]:
    # Not sys.stdin: the interpreter could not shut down while a thread holds that buffer's lock.
    with open(0, encoding="utf-8", errors="replace", closefd=False) as source:
        yield from source


def run(conversation: Conversation, lines: Lines, *, until_running: bool = False) -> m.Ended | None:
    """Returns why the session ended, or None if it was left while the task was paused or running."""
    continued_at = math.inf
    while True:
        event = conversation.event(0.1)
        if isinstance(event, m.Output):
            out = sys.stderr if event.style == "link" else sys.stdout
            out.write(plain(event.text) if event.style != "context" else "")
            out.flush()
        elif isinstance(event, m.Prompt):
            continued_at = math.inf
            line = lines.next(event.kind)
            if line is None and event.kind == "command":
                return None
            conversation.send(line)
        elif isinstance(event, m.Running) and not event.stepping and not conversation.following:
            if until_running:
                return None
            continued_at = time.monotonic()
        elif isinstance(event, m.Ended):
            return event
        elif event is None and lines.exhausted and time.monotonic() - continued_at > _LINGER_SECONDS:
            return None


def report(ended: m.Ended | None, unrun: list[str]) -> None:
    if ended is not None and ended.reason == "lost":
        raise RaydbgError(ended.text)
    if ended is not None and ended.text:
        print(one_line(ended.text))
    if unrun and ended is not None and ended.reason == "finished":
        print(one_line(f"raydbg: not run, since the task has ended: {'; '.join(unrun)[:200]}"), file=sys.stderr)
