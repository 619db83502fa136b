"""One prompt for many pauses. Each command goes to all before any answer is awaited."""

from __future__ import annotations

import math
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from ....common import commands
from ....common.errors import BadInput, RaydbgError
from ....protocol import jobs
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ..brokers.broker_set import BrokerSet
from ..formatting import joined_shards
from ..formatting.answers import RankLabels
from .session import Session

_SLOW_SECONDS = 3.0
_ONE_AT_A_TIME = ("save", "remote", "get")


class GroupSession:
    """The sessions of several pauses, with the interface of one Session."""

    download = None

    def __init__(self, brokers: BrokerSet, entries: list[Entry], request: m.Attach) -> None:
        self.prompt: m.Prompt | None = None
        self.ended: m.Ended | None = None
        self.members: list[Session] = []
        self._brokers = brokers
        self._events: deque[Message] = deque()
        with ThreadPoolExecutor(32) as pool:
            opening = [pool.submit(Session, brokers, entry, request) for entry in entries]
        for entry, future in zip(entries, opening):
            if (error := future.exception()) is None:
                self.members.append(future.result())
            else:
                self._events.append(m.Output(f"*** {entry.id} is left out: {error}\n", "error"))
        if not self.members:
            raise RaydbgError(str(opening[0].exception()))
        self.members.sort(key=lambda member: member.entry.rank or 0)
        self._focus = list(self.members)
        self._rank_labels = RankLabels(member.entry for member in self.members)
        self._begin()

    @property
    def entry(self) -> Entry:
        return (self._focus or self.members)[0].entry

    @property
    def running(self) -> bool:
        return all(member.running or member.ended for member in self._focus)

    @property
    def broken(self) -> bool:
        return any(member.broken for member in self.members)

    @property
    def has_news(self) -> bool:
        return bool(self._events) or any(member.has_news for member in self.members)

    def send(self, line: str | None) -> None:
        spec, argument = commands.split(line or "")
        name = spec.name if spec and self.prompt and self.prompt.kind == "command" else ""
        if name in _ONE_AT_A_TIME and len(self._focus) > 1:
            raise BadInput(f"`{name}` works on one member; choose it with `focus` first")
        if name in ("focus", "quit", "detach"):
            self._set_focus(argument if name == "focus" else "")
        self._begin()
        if name != "focus":
            together = jobs.ranks_by_job(member.entry for member in self._focus if member.prompt is not None)
            for member in self._focus:
                if member.prompt is not None:
                    member.send(line, together.get(member.entry.job, ""))
                elif name in ("quit", "detach"):
                    member.close()

    def interrupt(self) -> None:
        """Interrupt the running members. Those that do not stop, as in a collective, cease to hold the prompt back."""
        self._stop_waiting_at = time.monotonic() + _SLOW_SECONDS / 2
        for member in self._focus:
            if member.prompt is None:
                member.interrupt()

    def never_give_up(self) -> None:
        for member in self.members:
            member.never_give_up()

    def complete(self, text: str) -> tuple[int, list[str]]:
        return self._focus[0].complete(text)

    def close(self, *, keep: bool = False) -> None:
        self.ended = self.ended or m.Ended("detached")
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda member: member.close(keep=keep), self.members))

    def event(self, timeout: float = math.inf) -> Message | None:
        if not self._events and self.ended is None:
            if self._waiting() or self.prompt is not None:
                self._brokers.wait(lambda: self.has_news, min(timeout, 0.2))
            for member in self.members:
                while member.has_news and (event := member.event(0)) is not None:
                    self._note(member, event)
            self._sum_up()
        return self._events.popleft() if self._events else None

    def _begin(self) -> None:
        self.prompt = None
        self._printed: dict[Session, list[m.Output]] = {}
        self._slow_at = time.monotonic() + _SLOW_SECONDS
        self._stop_waiting_at = math.inf

    def _waiting(self) -> list[Session]:
        return [member for member in self._focus if member.prompt is None and member.ended is None]

    def _note(self, member: Session, event: Message) -> None:
        if isinstance(event, m.Running) and self.running:
            self._events.append(event)
        if isinstance(event, m.Ended) and event.text:
            event = m.Output(f"{event.text}\n", "error" if event.reason == "lost" else "note")
        if isinstance(event, m.Output):
            self._printed.setdefault(member, []).append(event)
            self.prompt = None

    def _sum_up(self) -> None:
        waiting = self._waiting()
        now = time.monotonic()
        stopped = [member for member in self._focus if member.prompt is not None]
        if waiting and not (stopped and now > self._stop_waiting_at):
            if stopped and now > self._slow_at:
                self._slow_at = math.inf
                text = f"Waiting for {self._name(waiting)}; Ctrl-C goes on without them.\n"
                self._events.append(m.Output(text, "note"))
            return
        if self.prompt is not None and not self._printed:
            return
        self._show_folded()
        alive = [member for member in self.members if member.ended is None]
        if not alive:
            reasons = {member.ended.reason for member in self.members if member.ended}
            reason = next(reason for reason in ("lost", "quit", "detached", "finished") if reason in reasons)
            self.ended = m.Ended(reason, "every member has ended" if reason in ("lost", "finished") else "")
            self._events.append(self.ended)
            return
        self._focus = [member for member in self._focus if member.ended is None] or alive
        if lead := next((member.prompt for member in self._focus if member.prompt), None):
            label = f"[{self._name(self._focus)}] " if lead.kind == "command" else ""
            self.prompt = m.Prompt(label + lead.text, lead.kind)
            self._events.append(self.prompt)

    def _show_folded(self) -> None:
        alike: dict[str, list[Session]] = {}
        for member in filter(self._printed.__contains__, self.members):
            alike.setdefault("".join(output.text for output in self._printed[member]), []).append(member)
        for members in sorted(alike.values(), key=lambda members: (-len(members), members[0].entry.rank or 0)):
            self._events.append(m.Output(f"[{self._name(members)}]\n", "label"))
            self._events += self._printed[members[0]]
        measured = [(member.entry, member.measurements) for member in self.members if member.measurements]
        for text in joined_shards.render(measured, self._rank_labels):
            self._events += [m.Output("[joined]\n", "label"), m.Output(f"{text}\n")]
        for member in self.members:
            member.measurements = None
        places: dict[str, list[Session]] = {}
        for member in self.members:
            if member.ended is None:
                places.setdefault(member.entry.where if member.prompt else "running", []).append(member)
        moved = any(output.style == "stack" for outputs in self._printed.values() for output in outputs)
        if len(places) > 1 and (moved or self._waiting()):
            parts = []
            for where, members in places.items():
                state = "running" if where == "running" else f"at {where}"
                parts.append(f"{self._name(members)} {state}")
            self._events.append(m.Output(f"Diverged: {'; '.join(parts)}\n", "note"))
        self._printed = {}

    def _set_focus(self, selector: str) -> None:
        alive = [member for member in self.members if member.ended is None]
        ranks_only = selector.replace(",", "").replace("-", "").isdecimal()
        chosen = Selector(f"rank={selector}" if ranks_only else selector or "all").choose(
            member.entry for member in alive
        )
        if not chosen:
            raise BadInput(f"no member matches {selector!r}; the group is {self._name(alive)}")
        ids = {entry.id for entry in chosen}
        self._focus = [member for member in alive if member.entry.id in ids]

    def _name(self, members: list[Session]) -> str:
        return self._rank_labels(member.entry for member in members)
