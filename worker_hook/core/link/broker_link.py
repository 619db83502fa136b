"""Keeps the process's one link to a broker up, for as long as it has something to show."""

from __future__ import annotations

import dataclasses
import math
import os
import time
from functools import partial
from typing import Callable, Protocol

from ....common.errors import Unreachable
from ....protocol import messages as m
from ....protocol.address import Address
from ....protocol.armed import ArmedList
from ....protocol.codec import Message
from ....protocol.mux import Stream
from ....storage.broker_requests import NONE_FOUND
from ....transport.backoff import backoff
from ....transport.dial import TIMEOUT_SECONDS, Dialled, dial
from ....transport.reactor import Link, Reactor
from ...integrations import describe
from ...runtime import descriptors, guard, settings, threads
from . import discovery
from .background import BackgroundThreads
from .requester import BrokerRequester

# Often enough for an ingress that cuts a link after a silent minute.
PING_SECONDS = 40.0
_MISSED_PINGS = 2
LONGEST_WAIT = 5.0
_REDIAL_SECONDS = 0.5
# ray.cancel, and signals on some systems, take effect only when a wait returns.
_SHORT_WAIT = 0.25


class LinkOwner(Protocol):
    id: str

    def wants_link(self) -> bool: ...
    def has_stopped_thread(self) -> bool: ...
    def on_link(self) -> None: ...
    def on_message(self, message: Message) -> None: ...
    def on_request(self, stream: Stream, request: m.Request) -> None: ...


class BrokerLink:
    def __init__(
        self, reactor: Reactor, owner: LinkOwner, background_threads: BackgroundThreads, last: Address | None
    ) -> None:
        self.problem: str | None = None  # Why the last try failed.
        self.last = last
        self.offered: list[Address] = []  # By a node agent, whose home may not be ours.
        self.links_made = 0
        self.job_ends: dict[str, float] = {}  # When Slurm ends a job, by its id, as the broker has said.
        self._reactor = reactor
        self._owner = owner
        self._background_threads = background_threads
        self._key = os.urandom(16).hex()
        self._link: Link | None = None
        self._has_thread = False
        self._tokens: dict[str, str] = {}  # What a broker has replaced each token with.
        self._dialling = False
        self._failures = 0
        self._next_try = 0.0
        self._requester = BrokerRequester(owner.id)

    @property
    def up(self) -> bool:
        return self._link is not None

    @property
    def unsent(self) -> int:
        """The bytes that the socket has not taken."""
        return 0 if self._link is None else self._link.connection.unsent

    def send(self, message: Message) -> None:
        if self._link is not None:
            self._link.mux.send(message)

    def start(self, delay: float = 0.0) -> None:
        """Look for a broker, on the link thread if one can start."""
        self._reactor.open_wakeup()
        self._next_try = time.monotonic() + delay
        self.problem = None
        self._reactor.notify()
        if not self._has_thread:
            try:
                threads.start(self._run_thread)
                self._has_thread = True
            except RuntimeError as error:  # A limit; a subinterpreter; or Python 3.12, once the main thread has ended.
                guard.warn(f"no thread can start ({error}), so Ctrl-C will not reach this process")

    def hang_up(self) -> bool:
        """Close the link, unless a request is still being served. The thread then ends, if nothing wants it."""
        if self._link is not None and not (self._link.mux.has_streams or self._link.connection.unsent):
            self._link.close("nothing needs it")
        return not self.up

    def leave(self) -> None:
        """Close the link once what is queued has been sent, whatever is still being served."""

        def close() -> None:
            if self._link is not None and not self._owner.wants_link():
                self._link.close("the process is ending")

        self._reactor.call_later(0, close)
        self._reactor.notify()

    def wait(self, done: Callable[[], object], timeout: float = math.inf) -> bool:
        """Block until `done()`, and do the work of any thread of ours that could not start. Hold no lock."""
        deadline = time.monotonic() + timeout
        while True:
            has_no_thread = not self._has_thread
            if has_no_thread:
                self._connect_if_due()
                self._ask_for_broker_if_needed()
            self._background_threads.run_pending()
            seconds = min(_SHORT_WAIT, deadline - time.monotonic())
            if self._reactor.wait(done, seconds, drive=has_no_thread):
                return True
            if time.monotonic() >= deadline:
                return False

    def _run_thread(self) -> None:
        while True:
            with guard.Contained("the link to the broker failed"), descriptors.may_be_closed():
                self._connect_if_due()
                self._ask_for_broker_if_needed()
                with self._reactor:
                    if self._is_idle() and not self._requester.is_asking:
                        self._reactor.close_wakeup()
                        self._has_thread = False
                        self._failures = 0
                        return
                    self._poll_until_due()
                continue
            time.sleep(_SHORT_WAIT)

    def _poll_until_due(self) -> None:
        """Serve the link until it is time to dial or to end, or until the time of the next try has changed."""
        next_try = self._next_try
        delay = next_try - time.monotonic()
        seconds = min(delay if not self.up and delay > 0 else math.inf, self._requester.poll_seconds)

        def has_news() -> bool:
            is_request_due = self._needs_broker() != self._requester.is_asking
            return self._is_due() or self._is_idle() or self._next_try != next_try or is_request_due

        self._reactor.wait(has_news, None if seconds == math.inf else seconds)

    def _needs_broker(self) -> bool:
        """Whether a pause has found no broker. A client takes the end of a request to mean that a broker lists it."""
        if settings.address() or not self._owner.has_stopped_thread():
            return False
        if self._requester.is_asking:
            return not self.up or bool(self.unsent)
        return not self.up and self.problem is not None

    def _ask_for_broker_if_needed(self) -> None:
        with self._reactor:
            is_needed, problem = self._needs_broker(), self.problem
        if not is_needed:
            self._requester.withdraw()
            return
        self._requester.ask(problem or NONE_FOUND, on_own_thread=self._has_thread)
        if self._requester.sees_new_broker():
            with self._reactor:
                self._next_try = time.monotonic()

    def _is_idle(self) -> bool:
        return not (self.up or self._dialling or self._owner.wants_link())

    def _is_due(self) -> bool:
        return not (self.up or self._dialling) and time.monotonic() >= self._next_try and self._owner.wants_link()

    def _connect_if_due(self) -> None:
        with self._reactor:
            if not self._is_due():
                return
            if self._job_is_closing_descriptors():
                self._next_try = time.monotonic() + _REDIAL_SECONDS
                return
            self._dialling = True
        if describe.may_call_ray():
            self._background_threads.start(partial(self._connect, ask_ray=True))
        else:
            self._connect(ask_ray=False)

    def _job_is_closing_descriptors(self) -> bool:
        """Whether the job has just closed a descriptor of ours. A search for a broker opens files, so it must wait.

        We cannot guard files as we do sockets.
        """
        if self._owner.has_stopped_thread():
            return False
        self._reactor.try_sockets()
        return descriptors.seconds_since_a_loss() < _REDIAL_SECONDS

    def _connect(self, *, ask_ray: bool) -> None:
        problem = "the link could not be set up"
        try:
            address, dialled = self._dial(ask_ray)
            with self._reactor:
                self._adopt(address, dialled)
        except (Unreachable, OSError) as error:
            if guard.is_the_jobs(error):
                raise
            problem = str(error)
        finally:
            with self._reactor:
                self._dialling = False
                self.problem = None if self.up else problem
                self._failures += 1
                self._next_try = time.monotonic() + backoff(self._failures, LONGEST_WAIT)
                self._reactor.notify()

    def _dial(self, ask_ray: bool) -> tuple[Address, Dialled]:
        problems: list[str] = []
        tried = set()
        connect = partial(dial, key=self._key, grace=TIMEOUT_SECONDS, new_socket=descriptors.new_socket)
        for address, timeout in discovery.candidates(problems, self.last, self.offered, ask_ray=ask_ray):
            if address not in tried:
                tried.add(address)
                current = dataclasses.replace(address, token=self._tokens.get(address.token, address.token))
                try:
                    return address, connect(current, timeout=timeout or TIMEOUT_SECONDS)
                except Unreachable as error:
                    # The broker of an earlier pause has most often stopped since, which is no fault.
                    if address is not self.last or error.hop != "tcp":
                        problems.append(str(error))
        raise Unreachable(problems[0] if problems else NONE_FOUND)

    def _adopt(self, address: Address, dialled: Dialled) -> None:
        def on_message(message: Message) -> None:
            if isinstance(message, m.Rekey):
                self._tokens[address.token] = message.token
            elif isinstance(message, m.Goodbye):
                link.close(message.text)
                self.problem = message.text  # So that a pause asks for another broker at once.
                self._next_try = time.monotonic() + backoff(self._failures + 1, LONGEST_WAIT)
            else:
                self._owner.on_message(message)

        def on_close(why: str) -> None:
            self._link = None
            if time.monotonic() - began > LONGEST_WAIT:
                self._failures = 0
            # However often the link is cut, dial again before a client takes this process for dead.
            self._next_try = time.monotonic() + backoff(self._failures + 1, _REDIAL_SECONDS)

        began = time.monotonic()
        self.last = address
        self.job_ends = {job: time.time() + seconds for job, seconds in dialled.welcome.seconds_left.items()}
        link = Link(
            self._reactor, dialled.connection, dialled.mux, PING_SECONDS, _MISSED_PINGS, may_rest=dialled.direct
        )
        self._link = link
        link.on_close = on_close
        link.mux.on_message = on_message
        link.mux.on_request = self._owner.on_request
        self.links_made += 1
        if not dialled.welcome.has_armed_items:
            on_message(ArmedList([]))
        for message in dialled.early:
            on_message(message)
        self._owner.on_link()
