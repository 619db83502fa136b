"""raydbg's presence in one process: its pauses, its link, and the requests that arrive over it."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable

from ...protocol import limits
from ...protocol import messages as m
from ...protocol.address import Address
from ...protocol.codec import Message
from ...protocol.ls_entry import Entry
from ...protocol.mux import Stream, refuse
from ...transport.reactor import Reactor
from ..frameworks import describe
from ..pausing.pause import Pause
from ..pausing.skips import skips
from ..support import guard
from .link import BrokerLink
from .side_threads import SideThreads

if TYPE_CHECKING:
    from ..support.guard import TraceFunction

# By the type of the request. They are called under the lock.
Handlers = Mapping[type[m.Request], Callable[["Agent", Stream, Any], None]]
_TICK_SECONDS = 1.0


class Agent:
    def __init__(self, handlers: Handlers, last_broker: Address | None = None) -> None:
        self.reactor = Reactor()
        self.side_threads = SideThreads()
        self.link = BrokerLink(self.reactor, self, self.side_threads, last_broker)
        self.id = describe.new_id()
        self.watched: Entry | None = None  # The process's own entry, with RAYDBG_WATCH.
        self.takers: list[Callable[[Pause], None]] = []  # The first of them gets each stop that nobody holds.
        self._handlers = handlers
        self._pauses: dict[int, Pause] = {}  # By thread.
        self._reported_skips: list[m.Skip] = []
        self._ticking = self._describing = False

    # For the job's threads, without the lock.

    def pauses(self) -> list[Pause]:
        return list(self._pauses.values())

    def pause_of(self, ident: int) -> Pause | None:
        return self._pauses.get(ident)

    def pause_of_this_thread(self, entry: Entry, jobs_tracer: TraceFunction) -> Pause:
        thread = threading.current_thread()
        with self.reactor:
            pause = self._pauses.get(threading.get_ident())
            if pause is not None and pause.thread is thread:
                pause.describe_anew(entry)
                return pause
            if pause is not None:  # A new thread has got the number of an old one.
                pause.end("its thread has ended")
            return self.add(Pause(self, entry, thread, jobs_tracer))

    def watch(self) -> None:
        entry = describe.process(self.id)
        with self.reactor:
            self.watched = _named(entry)
            self._start()

    def wait(self, done: Callable[[], object], timeout: float) -> bool:
        return self.link.wait(done, timeout)

    def on_task_end(self, task_id: str) -> None:
        with self.reactor:
            for pause in self.pauses():
                if pause.entry.labels.get("ray.task_id") == task_id:
                    pause.on_task_end()

    def on_exit(self) -> None:
        with self.reactor:
            self.watched = None
            for pause in self.pauses():
                pause.end("its process has ended")
            self._report_skips()

    def abandon(self) -> Address | None:
        """In the child of a fork: close the parent's sockets, stop its tracing, and return its broker."""
        self.reactor.abandon()
        for pause in self.pauses():
            pause.stop_tracing()
        return self.link.last

    # For pauses and handlers, under the lock.

    @property
    def link_problem(self) -> str | None:
        return self.link.problem

    def add(self, pause: Pause) -> Pause:
        if len(self._pauses) >= limits.PAUSES_PER_PROCESS:
            raise RuntimeError(f"{limits.PAUSES_PER_PROCESS} threads of this process are paused already")
        self._pauses[pause.ident] = pause
        self._start()
        return pause

    def find(self, entry_id: str) -> Pause | None:
        return next((pause for pause in self._pauses.values() if pause.entry.id == entry_id), None)

    def announce(self, entry: Entry, *, new: bool) -> None:
        self.link.send(m.Announce([entry], time.time(), new))
        self._show_process()

    def offer(self, pause: Pause) -> None:
        if self.takers:
            self.takers[0](pause)

    def forget(self, pause: Pause) -> None:
        if self._pauses.get(pause.ident) is pause:
            del self._pauses[pause.ident]
        self.link.send(m.Withdraw([pause.entry.id]))
        self._show_process()
        self._report_skips()

    def run_aside(self, work: Callable[[], None]) -> None:
        self.side_threads.start(work)

    def with_description(self, then: Callable[[Entry], None]) -> None:
        """Call `then`, under the lock, with a new entry for this process. If Ray must be asked, that is later."""

        def ask() -> None:
            entry = describe.process(self.id)
            with self.reactor:
                then(entry)

        if describe.may_call_ray():
            self.run_aside(ask)
        else:
            then(describe.process(self.id, ask_ray=False))

    # For the link, under the lock.

    def wants_link(self) -> bool:
        return bool(self._pauses or self.watched or self._reported_skips)

    def on_link(self) -> None:
        for pause in self._pauses.values():
            pause.announce()
        self._show_process()
        self._reported_skips = []
        self._report_skips()

    def on_message(self, message: Message) -> None:
        if isinstance(message, m.Verdict) and (pause := self.find(message.id)) is not None:
            if message.outcome == "taken":
                pause.change_id(describe.new_id())
            else:
                pause.hear_verdict(message.outcome)
        elif isinstance(message, m.Rule):
            site = (message.job, message.file, message.line)
            if message.muted:
                skips.value.mute(site, "muted")
            else:
                skips.value.unmute(site)
            self._keep_ticking()

    def on_request(self, stream: Stream, request: m.Request) -> None:
        with guard.Contained("cannot serve a client"):
            if handler := self._handlers.get(type(request)):
                handler(self, stream, request)
            else:
                refuse(stream, request)
            return
        stream.close(m.Fault(m.REFUSED, "raydbg failed inside the job; its log has the cause"))

    def _start(self) -> None:
        self.link.start()
        self._keep_ticking()

    def _keep_ticking(self) -> None:
        if not self._ticking:
            self._ticking = True
            self.reactor.call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        """Notices what raises no event: threads that have ended, skipped hits, and a worker's new task or rank."""
        self._ticking = False
        if self.wants_link():
            self._keep_ticking()
        alive = set(map(id, threading.enumerate()))
        for pause in self.pauses():
            if id(pause.thread) not in alive:
                pause.end("its thread has ended")
        skips.value.lift_caps()
        self._report_skips()
        if self.watched is not None and not self._describing:
            self._describing = True
            self.with_description(self._update_watched)

    def _update_watched(self, entry: Entry) -> None:
        self._describing = False
        if self.watched is not None and _named(entry) != self.watched:
            self.watched = entry
            self._show_process()

    def _report_skips(self) -> None:
        report = skips.value.report()[: limits.SKIPS_PER_LINK]
        if report != self._reported_skips:
            self._reported_skips = report
            self.link.send(m.Skips(report))

    def _show_process(self) -> None:
        """A watched process is listed as an entry of its own, except while one of its pauses is listed."""
        if self.watched is not None:
            has_pause = any(pause.entry.paused_at for pause in self._pauses.values())
            self.link.send(m.Withdraw([self.id]) if has_pause else m.Announce([self.watched], time.time()))


def _named(process: Entry) -> Entry:
    process.name = process.name or describe.program_name()
    return process
