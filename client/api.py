"""raydbg.Client: all that the commands do, for scripts."""

from __future__ import annotations

import dataclasses
import math
import threading
import time
from typing import Any, Callable

from ..protocol import fold, limits
from ..protocol import messages as m
from ..protocol.codec import Message
from ..protocol.entry import Entry
from ..protocol.errors import BadInput, RaydbgError, Unreachable
from ..protocol.mux import Stream
from ..protocol.selectors import Selector
from ..protocol.text import one_line
from ..transport.dial import whoami
from ..transport.reactor import Reactor
from .routes.finder import BrokerHandle, Finder
from .routes.route import Route, resolve
from .session import Session
from .view import View

_CANDIDATES_SHOWN = 20


class Client:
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
        self.route = Route() if records_only else resolve(given)
        self.who = whoami()
        self.reactor = Reactor()
        self.problems: list[m.Problem] = []  # Brokers that the last scan knew of but could not reach.
        self.closed = False
        self._scanning = threading.Lock()
        self._finder: Finder
        if self.route.is_pipe:
            from .routes.pipe import PipeFinder

            self._finder = PipeFinder(self.reactor, self.route)
        else:
            from .routes.direct import DirectFinder

            self._finder = DirectFinder(self.reactor, self.route.address)
        # Answers pings while the program does something else, so that its sessions are not taken for dead.
        self._thread = threading.Thread(target=self.reactor.wait, args=(lambda: self.closed,), daemon=True)
        self._thread.start()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self.reactor:
            self.closed = True
            self.reactor.notify()
        self._thread.join()
        self.reactor.abandon()
        self._finder.close()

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
        view = View(self, Selector(selector), running=running, follow=wait is not None)
        try:
            view.load(wait, math.inf if timeout is None else timeout)
        except BaseException:
            view.close()
            raise
        return view

    def attach(self, selector: str | Entry | None = None, *, observe: bool = False, steal: bool = False) -> Session:
        """Open a prompt on the one pause that matches. With no selector, wait for one."""
        entry = selector if isinstance(selector, Entry) else self.only(selector, wait=selector is None)
        session = Session(self, entry, m.Attach(mode="observe" if observe else "terminal", steal=steal))
        if not observe:
            session.banner = session.read()
        return session

    def only(self, selector: str | None, *, wait: bool = False) -> Entry:
        entries = self.ls(selector, wait=1 if wait else None)
        if len(entries) != 1:
            raise self.no_single_match(selector, entries)
        return entries[0]

    def no_single_match(self, selector: str | None, entries: list[Entry]) -> RaydbgError:
        if not entries:
            what = f"no pause matches {selector!r}" if selector not in (None, "all") else "nothing is paused"
            return RaydbgError(f"{what}; see what there is with `raydbg ls`, or wait with `raydbg ls --wait 1`")
        rows = [
            one_line(f"  {each.id}  {each.name}  {each.where}  {each.host}")
            + f"  rank {each.rank}" * (each.rank is not None)
            for each in entries[:_CANDIDATES_SHOWN]
        ]
        rows += [f"  and {len(entries) - len(rows)} more"] * (len(entries) > len(rows))
        return RaydbgError("\n".join([f"{len(entries)} pauses match; name one by its id:", *rows]))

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
        if parsed.may_be_id:  # What fits best can be told only from all brokers' entries together.
            entries = self.ls(selector, running=call.running)
            if parsed.is_ambiguous(entries):
                raise self.no_single_match(selector, entries)
            call.ids = [entry.id for entry in entries]
        brokers = self.brokers()
        # A broker that another one in reach is above would otherwise be asked twice.
        names = {each.welcome.broker for each in brokers}
        tops = [each for each in brokers if not names.intersection(each.welcome.chain[1:])]
        answers = self.ask(call, tops or brokers)
        groups = fold.fold(group for each in answers if isinstance(each, m.Answers) for group in each.groups)
        if not groups and call.running:
            raise RaydbgError(f"no process matches {selector!r}; running ones show only with RAYDBG_WATCH=1 in the job")
        if not groups:
            raise self.no_single_match(selector, [])
        return groups

    def ask(self, request: m.Request, brokers: list[BrokerHandle] | None = None) -> list[Message | None]:
        """Send each broker the request, and give each one's answer."""
        brokers = self.brokers() if brokers is None else brokers
        with self.reactor:
            streams = [each.open(dataclasses.replace(request)) for each in brokers]
        try:
            return [self.receive(stream) for stream in streams]
        except Unreachable as error:
            raise Unreachable(f"{error}, so it is unknown whether the request was carried out") from None
        finally:
            with self.reactor:
                for stream in streams:
                    stream.close()

    def receive(self, stream: Stream) -> Message | None:
        """The stream's next message; None if it has closed without a fault."""
        with self.reactor:
            while (message := stream.receive()) is None and not stream.closed:
                self.wait(lambda: stream.readable)
        if message is None and stream.fault is not None:
            raise (Unreachable if stream.fault.code == m.LINK_LOST else RaydbgError)(stream.fault.text)
        return message

    def wait(self, done: Callable[[], object], timeout: float = math.inf) -> bool:
        """In short waits, which Ctrl-C can end on Windows too."""
        deadline = time.monotonic() + timeout
        while not self.reactor.wait(done, min(0.5, deadline - time.monotonic()), drive=False):
            if self.closed:
                raise RaydbgError("the client is closed")
            if time.monotonic() >= deadline:
                return False
        return True

    def scan(self) -> list[BrokerHandle]:
        with self._scanning:
            if self.closed:
                raise RaydbgError("the client is closed")
            brokers, self.problems = self._finder.scan()
        return brokers

    def brokers(self) -> list[BrokerHandle]:
        if brokers := self.scan():
            return brokers
        raise self.unreachable()

    def unreachable(self) -> Unreachable:
        if self.problems:
            text = self.problems[0].text
            return Unreachable(
                text if "; " in text.rpartition(")")[2] else f"{text}. Try: raydbg doctor",
                self.problems[0].hop,
            )
        if self.route.is_pipe:
            return Unreachable(f"no broker is running beyond `{self.route}`. Try: raydbg doctor")
        return Unreachable(
            "no broker is running here (Ray's lasts from the first pause to the cluster's end); "
            "for a job elsewhere add --ssh HOST, or without Ray run: raydbg broker start"
        )
