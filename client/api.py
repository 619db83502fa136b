"""raydbg.Client: all that the commands do, for scripts."""

from __future__ import annotations

from typing import Any

from ..protocol import fold, limits
from ..protocol import messages as m
from ..protocol.errors import BadInput, RaydbgError
from ..protocol.ls_entry import Entry
from ..protocol.selectors import Selector
from .brokers.broker_set import BrokerSet
from .brokers.view import View, load_view
from .formatting import candidates
from .routes.route import Route, resolve
from .sessions.session import Session


class Client(BrokerSet):
    """Reaches brokers by `address`, `ssh` or `via`; with none, as the commands do. Thread-safe.

    Methods raise RaydbgError, or its subclass Unreachable when no broker answers.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        ssh: str | None = None,
        via: str | None = None,
        remote_command: str | None = None,
        records_only: bool = False,
    ) -> None:
        given = Route(address or "", ssh or "", via or "", remote_command or "")
        super().__init__(Route() if records_only else resolve(given))

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ls(
        self,
        selector: str | None = None,
        *,
        running: bool = False,
        wait: int | None = None,
        timeout: float | None = None,
    ) -> list[Entry]:
        """The pauses, oldest first. With `wait`, block until a broker is up and that many match."""
        with self.view(selector, running=running, wait=wait, timeout=timeout) as view:
            return view.entries()

    def view(
        self,
        selector: str | None = None,
        *,
        running: bool = False,
        wait: int | None = None,
        timeout: float | None = None,
    ) -> View:
        """Like `ls`, as an object. With `wait` (0 will do), it stays current until it is closed."""
        return load_view(self, selector, running=running, wait=wait, timeout=timeout)

    def attach(self, selector: str | Entry | None = None, *, observe: bool = False, steal: bool = False) -> Session:
        """Open a prompt on the one pause that matches. With no selector, wait for one."""
        entry = selector if isinstance(selector, Entry) else self.only(selector, wait=selector is None)
        session = Session(self, entry, m.Attach(mode="observe" if observe else "terminal", steal=steal))
        if not observe:
            session.banner = session.read()
        return session

    def only(self, selector: str | None, *, wait: bool = False) -> Entry:
        entries = candidates.to_attach_to(self.ls(selector, wait=1 if wait else None))
        if len(entries) != 1:
            raise self.no_single_match(selector, entries)
        return entries[0]

    def no_single_match(self, selector: str | None, entries: list[Entry]) -> RaydbgError:
        return candidates.no_single_match(selector, entries)

    def resume(self, selector: str, *, mute: bool = False, job_wide: bool = False) -> list[m.Group]:
        """Continue the pauses. `mute` silences their breakpoints in those processes, `job_wide` in all."""
        if job_wide:
            for site in {each.site for each in self.ls(selector)}:
                self.set_rule(m.Rule(*site))
        return self.call("continue", selector, "mute" if mute or job_wide else "")

    def eval(self, selector: str, expression: str, *, deadline: float = 10.0, brief: bool = False) -> list[m.Group]:
        """Evaluate on every match at once. Equal answers come as one group, the largest first."""
        if len(expression) > limits.OUTPUT_CHARS:
            raise BadInput(f"an expression has at most {limits.OUTPUT_CHARS:,} characters; import the code instead")
        return self.call("eval", selector, expression, deadline=deadline, brief=brief)

    def pause(self, selector: str, *, deadline: float = 10.0) -> list[m.Group]:
        """Stop watched processes at their next line of the user's code."""
        return self.call("pause", selector, running=True, deadline=deadline)

    def stacks(self, selector: str | None = None, *, locals: bool = False, deadline: float = 5.0) -> list[m.Group]:
        """Each group's value is JSON: the threads of processes that are at the same place."""
        return self.call("stacks", selector or "all", "locals" if locals else "", running=True, deadline=deadline)

    def set_rule(self, rule: m.Rule) -> None:
        self.ask(m.SetRule(rule=rule))

    def call(self, op: str, selector: str, argument: str = "", **options: Any) -> list[m.Group]:
        parsed = Selector(selector)
        call = m.Call(op=op, argument=argument, selector=parsed.text, who=self.who, **options)
        if parsed.may_be_id:  # Whether it is an id or a name shows only among all brokers' entries together.
            entries = self.ls(selector, running=call.running)
            if parsed.is_ambiguous(entries):
                raise self.no_single_match(selector, entries)
            call.ids = [entry.id for entry in entries]
        brokers = self.brokers()
        # A broker passes a call down to those that uplink to it, so only the topmost ones are asked.
        names = {each.welcome.broker for each in brokers}
        tops = [each for each in brokers if not names.intersection(each.welcome.chain[1:])]
        answers = self.ask(call, tops or brokers)
        groups = fold.fold(group for each in answers if isinstance(each, m.Answers) for group in each.groups)
        if not groups and call.running:
            raise RaydbgError(f"no process matches {selector!r}; running ones show only with RAYDBG_WATCH=1 in the job")
        if not groups:
            raise self.no_single_match(selector, [])
        return groups
