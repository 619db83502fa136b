"""What a pause has printed since its last command, within bounds."""

from __future__ import annotations

import itertools
from collections import deque

from ....common import limits
from ....protocol.messages import Output

KEPT_CHARS = limits.MOST_CHARS
_CUT = (
    "\n[Output is cut at {:,} characters. `more` shows the next part; "
    "`save EXPR FILE` brings a whole value; Ctrl-C stops an endless print.]\n"
)


class Transcript:
    """A prompt's output.

    `write` takes no lock and never blocks, so it is safe to interrupt and cannot hold up the job.
    """

    def __init__(self) -> None:
        self._sent: list[Output] = []
        self._fresh: deque[tuple[str, str]] = deque()
        self._serial = itertools.count(1)
        self._room = self._limit = limits.OUTPUT_CHARS
        self._rest: list[str] = []
        self._rest_room = 0

    def begin(self, limit: int) -> None:
        self._sent = []
        self._room = self._limit = min(limit, limits.MOST_CHARS)

    def write(self, text: str, style: str = "plain") -> None:
        if self._room >= 0:
            shown, text = text[: self._room], text[self._room : self._room + KEPT_CHARS]
            self._room = -1 if text else self._room - len(shown)
            self._fresh.append((shown, style))
            if text:
                self._fresh.append((_CUT.format(self._limit), "cut"))
                self._rest, self._rest_room = [], KEPT_CHARS
        if text and self._rest_room > 0:
            self._rest.append(text[: self._rest_room])
            self._rest_room -= len(text)

    def tell(self, text: str, style: str) -> None:
        """Add raydbg's own words, which the limit does not cut."""
        self._fresh.append((text, style))

    def more(self) -> bool:
        rest, overflowed = "".join(self._rest), self._rest_room <= 0
        if not rest:
            return False
        self.tell(rest[: self._limit], "plain")
        self._rest = [rest[self._limit :]]
        if self._rest[0]:
            self.tell(_CUT.format(self._limit), "cut")
        elif overflowed:
            self.tell("\n[The rest was not kept. Print a slice, or use `save EXPR FILE`.]\n", "note")
        return True

    def take(self) -> list[Output]:
        fresh = [self._fresh.popleft() for _ in range(len(self._fresh))]
        runs = [
            ("".join(text for text, _ in run), style) for style, run in itertools.groupby(fresh, lambda piece: piece[1])
        ]
        outputs = [Output(text, style, next(self._serial)) for text, style in runs if text]
        self._sent += outputs
        return outputs

    def missed(self, seen: int) -> list[Output]:
        """The output after serial number `seen`, for a client that comes back."""
        return [output for output in self._sent if output.serial > seen]

    def recap(self) -> list[Output]:
        """For a new client: what an earlier one was shown after its last command."""
        outputs = [output for output in self._sent if output.style not in ("stack", "context")]
        if len(outputs) < 2 or outputs[0].style != "command":
            return []
        return [Output(f"Since the last command, {outputs[0].text}", "note"), *outputs[1:]]
