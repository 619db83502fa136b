"""The sessions that one prompt goes through: it follows steps into other tasks, and runs `tasks` and `switch`."""

from __future__ import annotations

import dataclasses
import math
import time
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Callable

from ....common import commands
from ....common.errors import RaydbgError
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.ls_entry import Entry
from ..brokers.broker_set import BrokerSet
from ..brokers.view import View, load_view
from ..formatting.candidates import no_single_match
from .reconnect import RECONNECT_SECONDS
from .session import Session

if TYPE_CHECKING:
    from .group import GroupSession


def may_take_long_to_send(line: str) -> bool:
    """Whether this command is carried out in the client, inside `Conversation.send`."""
    spec, _ = commands.split(line)
    return spec is not None and spec.name in ("tasks", "switch", "jobbreak", "reload", "save")


class Conversation:
    def __init__(
        self,
        brokers: BrokerSet,
        entries: list[Entry],
        request: m.Attach,
        *,
        group: bool = False,
        job_commands: Mapping[str, Callable[[Entry, str], str]] | None = None,
    ) -> None:
        """Each of `job_commands` gets the pause and the command's argument, and returns what to say."""
        self._brokers, self._job_commands = brokers, job_commands or {}
        self._request = request
        self._events: deque[Message] = deque()
        self._awaited: View | None = None  # Where the far end of `remote` or `get` will show up.
        self._give_up_at = math.inf
        self.session = self._open(entries, group=group)

    @property
    def has_news(self) -> bool:
        return bool(self._events) or self.session.has_news

    @property
    def following(self) -> bool:
        return self._awaited is not None

    def send(self, line: str | None) -> None:
        prompt = self.session.prompt
        spec, argument = commands.split(line or "")
        name = spec.name if spec and prompt and prompt.kind == "command" else ""
        try:
            if name == "tasks":
                self._list_others()
            elif name in self._job_commands:
                self._events.append(m.Output(self._job_commands[name](self.session.entry, argument)))
            elif name == "switch":
                self._switch(argument)
                return
            elif name == "focus" and isinstance(self.session, Session):
                raise RaydbgError("`focus` is for a group; open one with: raydbg attach SELECTOR --group")
            else:
                self.session.send(line)
                return
        except RaydbgError as error:
            self._events.append(m.Output(f"*** {error}\n", "error"))
        if prompt is not None:
            self._events.append(prompt)

    def event(self, timeout: float = math.inf) -> Message | None:
        if self._events:
            return self._events.popleft()
        if self._awaited is not None:
            if arrived := self._awaited.entries():
                self._move_to(arrived[0])
                return None
            timeout = min(timeout, 0.05)
            if self.session.ended is not None:
                self._give_up_at = min(self._give_up_at, time.monotonic() + RECONNECT_SECONDS)
                if not self._request.interactive and time.monotonic() > self._give_up_at:
                    self._stop_following()
                    return m.Ended("lost", "the step has not arrived in the other task; look for it with: raydbg ls")
                self._awaited.changed(self._awaited.version, timeout)
        event = self.session.event(timeout)
        if isinstance(event, m.Follow):
            self._stop_following()
            self._give_up_at = math.inf
            self._awaited = load_view(self._brokers, event.selector, wait=0).keep_fresh()
            return m.Output("Running on to the stop in the other task...\n", "note")
        if isinstance(event, m.Prompt):
            self._stop_following()
        elif isinstance(event, m.Ended) and self._awaited is not None:
            return None
        return event

    def close(self, *, keep: bool = False) -> None:
        self._stop_following()
        self.session.close(keep=keep)

    def _open(self, entries: list[Entry], *, group: bool = False) -> Session | GroupSession:
        session: Session | GroupSession
        if group:
            from .group import GroupSession

            session = GroupSession(self._brokers, entries, self._request)
        else:
            session = Session(self._brokers, entries[0], self._request)
        if self._request.interactive:
            session.never_give_up()
        self._request = dataclasses.replace(self._request, steal=False)
        return session

    def _stop_following(self) -> None:
        if self._awaited is not None:
            self._awaited.close()
            self._awaited = None

    def _move_to(self, entry: Entry) -> None:
        session = self._open([entry])
        self.close()
        self.session = session
        self._events.append(m.Output(f"Now in {entry.name} ({entry.id}) on {entry.host}\n", "note"))

    def _others(self, selector: str | None) -> list[Entry]:
        members = [self.session] if isinstance(self.session, Session) else self.session.members
        held = {member.entry.id for member in members}
        with load_view(self._brokers, selector) as view:
            return [entry for entry in view.entries() if entry.id not in held]

    def _list_others(self) -> None:
        from ..formatting import table

        others = self._others(None)
        self._events.append(m.Output(table.render(others) if others else "No other task is paused.\n"))

    def _switch(self, selector: str) -> None:
        others = self._others(selector or None)
        if not selector:
            others = [entry for entry in others if entry.holder is None][:1]
        if not others:
            raise RaydbgError("No other pause matches; `tasks` lists them")
        if len(others) > 1:
            raise no_single_match(selector, others)
        self._move_to(others[0])
