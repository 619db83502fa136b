"""The brokers that one route leads to: finding them, asking them, and waiting for their answers."""

from __future__ import annotations

import dataclasses
import math
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Callable, TypeVar

from ....common.errors import ErrorCode, RaydbgError, Unreachable
from ....protocol import fold
from ....protocol import messages as m
from ....protocol.codec import Message
from ....protocol.mux import Stream
from ....transport.reactor import Reactor
from ....transport.whoami import whoami
from ..routes.finder import FINAL_HOPS, BrokerHandle, FarEnd, Finder
from ..routes.route import Route

if TYPE_CHECKING:
    from ..routes.pipe import Pipe

Answer = TypeVar("Answer", bound=Message)


class BrokerSet:
    """Thread-safe. One thread of its own polls the links, and every other thread waits for that one's news."""

    def __init__(self, route: Route, *, starts_brokers: bool = True) -> None:
        self.route = route
        self.who = whoami()
        self.reactor = Reactor()
        self.problems: list[m.Problem] = []  # Brokers that the last scan knew of but could not reach.
        self.closed = False
        # For commands that start node agents.
        self.on_progress: Callable[[str], None] = lambda text: None  # Gets what they wait for, and "" at the end.
        self.on_gap: Callable[[str], None] = lambda text: None  # Gets what they left out.
        self.on_note: Callable[[str], None] = lambda text: None  # Gets what else the user should know.
        self._scanning = threading.Lock()
        self._finder: Finder
        if route.is_pipe:
            from ..routes.pipe_finder import PipeFinder

            self._finder = PipeFinder(self.reactor, route)
        else:
            from ..routes.direct import DirectFinder

            self._finder = DirectFinder(self.reactor, route.address, starts_brokers=starts_brokers)
        # This thread answers pings while the program does something else, so that sessions are not taken for dead.
        self._thread = threading.Thread(target=self.reactor.drive_until, args=(lambda: self.closed,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self.reactor:
            self.closed = True
            self.reactor.notify()
        self._thread.join()
        self.reactor.abandon()
        self._finder.close()

    def ask(self, request: m.Request, brokers: list[BrokerHandle] | None = None) -> list[Message | None]:
        """Send each broker the request, and give each one's answer."""
        brokers = self.brokers() if brokers is None else brokers
        try:
            answered = self.open_streams(request, brokers)
        except Unreachable as error:
            raise Unreachable(f"{error}, so it is unknown whether the request was carried out") from None
        self.close_streams(stream for stream, _ in answered)
        return [answer for _, answer in answered]

    def open_streams(self, request: m.Request, brokers: list[BrokerHandle]) -> list[tuple[Stream, Message | None]]:
        """Like `ask`, with each broker's stream, which stays open for more."""
        with self.reactor:
            streams = [broker.open(dataclasses.replace(request)) for broker in brokers]
        try:
            return [(stream, self.receive(stream)) for stream in streams]
        except BaseException:
            self.close_streams(streams)
            raise

    def close_streams(self, streams: Iterable[Stream]) -> None:
        with self.reactor:
            for stream in streams:
                stream.close()

    def topmost(self) -> list[BrokerHandle]:
        return topmost_of(self.brokers())

    def fan_out(self, call: m.Call) -> list[m.Group]:
        answers = self.ask(dataclasses.replace(call, who=self.who), self.topmost())
        return fold.fold(group for answer in answers if isinstance(answer, m.Answers) for group in answer.groups)

    def far_ends(self) -> tuple[Sequence[FarEnd], list[m.Problem]]:
        """The hosts at which the route ends, and what is wrong with those that do not answer."""
        with self._scanning:
            return self._finder.far_ends()

    def pipes(self) -> tuple[list[Pipe], list[m.Problem]]:
        """Like `far_ends`, for a route that is made of pipes."""
        from ..routes.pipe_finder import PipeFinder

        assert isinstance(self._finder, PipeFinder)
        with self._scanning:
            return self._finder.far_ends()

    def ask_far_ends(self, request: m.Request, kind: type[Answer]) -> tuple[list[Answer], list[str]]:
        """Ask the far end of each pipe itself. Gives their answers, and what is wrong with those that gave none."""
        pipes, unreached = self.pipes()
        answers, problems = [], [problem.text for problem in unreached]
        for pipe, stream in [(pipe, pipe.ask(dataclasses.replace(request))) for pipe in pipes]:
            try:
                answer = self.receive(stream)
            except Unreachable:
                answer = None
            if isinstance(answer, kind):
                answers.append(answer)
            elif len(pipes) == 1:
                raise Unreachable(f"`{pipe.prefix}` broke off", "pipe")
            else:
                problems.append(f"`{pipe.prefix}` broke off")
        return answers, problems

    def receive(self, stream: Stream) -> Message | None:
        """The stream's next message; None if it has closed without a fault."""
        with self.reactor:
            while (message := stream.receive()) is None and not stream.closed:
                self.wait(lambda: stream.readable)
        if message is None and stream.fault is not None:
            kind = Unreachable if stream.fault.code is ErrorCode.LINK_LOST else RaydbgError
            raise kind(stream.fault.text, code=stream.fault.code)
        return message

    def wait(self, done: Callable[[], object], timeout: float = math.inf) -> bool:
        """Block until `done()`, which runs under the lock. It waits in short spells, so Ctrl-C works on Windows too."""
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
            self.reactor.check()
            brokers, self.problems = self._finder.scan()
        return brokers

    def brokers(self) -> list[BrokerHandle]:
        if brokers := self.scan():
            return brokers
        raise self.unreachable()

    def unreachable(self) -> Unreachable:
        if self.problems:
            problem = self.problems[0]
            has_next_step = problem.hop == "version" or "; " in problem.text.rpartition(")")[2]
            return Unreachable(problem.text if has_next_step else f"{problem.text}. Try: raydbg doctor", problem.hop)
        if self.route.is_pipe:
            text = f"no broker is running beyond `{self.route}`, since no pause was found. Try: raydbg doctor"
            return Unreachable(text, code=ErrorCode.NO_BROKER)
        return Unreachable(
            "no broker is running here, since no pause was found; for a job elsewhere add --ssh HOST",
            code=ErrorCode.NO_BROKER,
        )

    def is_final(self, error: RaydbgError) -> bool:
        """Whether a scan that raised this error is not worth repeating."""
        return self.closed or self.reactor.failure is not None or getattr(error, "hop", "") in FINAL_HOPS


def topmost_of(brokers: list[BrokerHandle]) -> list[BrokerHandle]:
    """The brokers that uplink to none of the others. They pass calls and breakpoints down to the rest."""
    names = {broker.welcome.broker for broker in brokers}
    return [broker for broker in brokers if not names.intersection(broker.welcome.chain[1:])] or brokers
