"""Folds equal log lines of many processes into one, and keeps each process's lines in their order."""

from __future__ import annotations

import dataclasses
import time
from collections import deque
from typing import Any

from ....common.formats import count, format_ranks, name_ranks
from ....common.text import one_line
from ....protocol.armed import Logged

_WAIT_SECONDS = 0.4  # For the same line from the other processes.


@dataclasses.dataclass
class LogLine:
    text: str
    time: float  # When the first of them logged it, by this machine's clock.
    senders: list[Logged]
    is_note: bool = False  # It is about the logpoint, such as how many lines were dropped.

    @property
    def ranks(self) -> list[int]:
        return sorted({sender.rank for sender in self.senders if sender.rank is not None})

    @property
    def who(self) -> str:
        ranks, senders = self.ranks, self.senders
        if ranks and len(ranks) == len(senders):
            return name_ranks(format_ranks(ranks))
        if len(senders) == 1:
            return f"{senders[0].host.partition('.')[0]} pid {senders[0].pid}"
        return count(len(senders), "process") + (f" ({name_ranks(format_ranks(ranks))})" if ranks else "")

    def render(self) -> str:
        if self.is_note:
            return one_line(f"{self.who}: {self.text}" if self.senders else self.text)
        clock = f"{time.strftime('%H:%M:%S', time.localtime(self.time))}.{int(self.time % 1 * 1000):03}"
        return "\n    ".join(map(one_line, f"{clock} {self.who}  {self.text}".split("\n")))

    def to_json(self) -> dict[str, Any]:
        processes = [
            {"id": sender.process, "host": sender.host, "pid": sender.pid, "rank": sender.rank}
            for sender in self.senders
        ]
        return {"time": self.time, "text": self.text, "ranks": self.ranks, "processes": processes}


class Folder:
    def __init__(self) -> None:
        self._open: deque[tuple[float, LogLine]] = deque()  # Each with when it came.
        self._by_text: dict[tuple[str, bool], deque[tuple[int, LogLine]]] = {}  # Each with its number.
        self._last: dict[str, int] = {}  # By process: the number of its latest line.
        self._count = 0

    def add(self, sender: Logged, text: str, ago: float = 0.0, *, is_note: bool = False) -> None:
        alike = self._by_text.setdefault((text, is_note), deque())
        last = self._last.get(sender.process, 0)
        if alike and alike[-1][0] > last:
            number, line = next((number, line) for number, line in alike if number > last)
        else:
            self._count += 1
            number = self._count
            line = LogLine(text, time.time() - min(ago, 86400.0), [], is_note)
            alike.append((number, line))
            self._open.append((time.monotonic(), line))
        self._last[sender.process] = number
        line.senders.append(sender)

    def take(self, enough: int) -> list[LogLine]:
        """Remove and return the lines that have waited their time, or have `enough` senders."""
        taken = []
        due = time.monotonic() - _WAIT_SECONDS
        while self._open and (self._open[0][0] < due or len(self._open[0][1].senders) >= enough):
            _, line = self._open.popleft()
            taken.append(line)
            self._by_text[line.text, line.is_note].popleft()
            if not self._by_text[line.text, line.is_note]:
                del self._by_text[line.text, line.is_note]
        return taken
