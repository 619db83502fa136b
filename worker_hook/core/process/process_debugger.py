"""raydbg's presence in one process: its pauses, its link, and the requests that arrive over it."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Callable

from ....common import limits
from ....common.errors import ErrorCode
from ....protocol import messages as m
from ....protocol.address import Address
from ....protocol.armed import ArmedList
from ....protocol.codec import Message
from ....protocol.ls_entry import Entry
from ....protocol.mux import Stream, refuse
from ....transport.reactor import Reactor
from ...integrations import describe
from ...runtime import descriptors, guard, headroom, identity, threads
from ...runtime.threads import JobThread
from ..link.background import BackgroundThreads
from ..link.broker_link import BrokerLink
from ..pausing import notices, timed_out
from ..pausing.pause import Pause
from ..pausing.skips import skips
from .handler import OUR_FAULT

if TYPE_CHECKING:
    from ..armed.armed_items import ArmedItems

# The function that serves each type of request. Each is called under the lock.
Handlers = Mapping[type[m.Request], Callable[["ProcessDebugger", Stream, Any], None]]
_TICK_SECONDS = 1.0


class ProcessDebugger:
    def __init__(self, handlers: Handlers, last_broker: Address | None = None) -> None:
        self.reactor = Reactor(descriptors.new_pair)
        self.background_threads = BackgroundThreads()
        self.id = identity.own_id()
        self.link = BrokerLink(self.reactor, self, self.background_threads, last_broker)
        self.watched: Entry | None = None  # The process's own entry, with RAYDBG_WATCH or once it has been woken.
        self._watched_until = 0.0
        self.pause_listeners: list[Callable[[Pause], None]] = []  # They are offered each stop that nobody holds.
        self.armed_items: ArmedItems | None = None  # None until something has been armed.
        self._handlers = handlers
        self._pauses: dict[int, Pause] = {}  # By thread.
        self._last_held = -math.inf  # When a pause that has ended was last stopped.
        self._reported_skips: list[m.Skip] = []
        self._ticking = self._describing = self._was_unneeded = self._is_ending = False

    # For the job's threads, without the lock.

    @property
    def job(self) -> str:
        """The job's key. Empty unless the process is listed."""
        return self.watched.job if self.watched else ""

    def armed(self) -> ArmedItems:
        from ..armed.armed_items import ArmedItems

        with self.reactor:
            self.armed_items = self.armed_items or ArmedItems(self)
            return self.armed_items

    def pauses(self) -> list[Pause]:
        return list(self._pauses.values())

    def pause_of(self, ident: int) -> Pause | None:
        return self._pauses.get(ident)

    def has_paused_within(self, seconds: float) -> bool:
        return max([self._last_held, *(pause.last_held for pause in self.pauses())]) > time.monotonic() - seconds

    def pause_of_this_thread(self, entry: Entry) -> Pause:
        thread = JobThread.current()
        with self.reactor:
            pause = self._pauses.get(thread.ident)
            if pause is not None and not pause.thread.is_alive:  # A new thread has got the number of an old one.
                pause.end("its thread has ended")
            pause = self._pauses.get(thread.ident) or self.add(Pause(self, entry, thread))
            pause.expect_stop(entry, thread)
            return pause

    def watch(self, delay: float, seconds: float = math.inf) -> None:
        """Have the broker list this process for `seconds`, and dial it after `delay`."""
        entry = describe.process(self.id)
        with self.reactor:
            if self._is_ending:
                return
            self.watched = _named(entry)
            self._watched_until = max(self._watched_until, time.monotonic() + seconds)
            self._show_process()
            self._start(delay)

    def await_first_dial(self, timeout: float) -> None:
        self.wait(lambda: self.link.up or self.link.problem, timeout)

    def wait(self, done: Callable[[], object], timeout: float) -> bool:
        return self.link.wait(done, timeout)

    def on_task_end(self, task_id: str) -> None:
        with self.reactor:
            for pause in self.pauses():
                if pause.entry.labels.get("ray.task_id") == task_id:
                    pause.on_task_end()

    def on_exit(self) -> None:
        with self.reactor:
            self._shut_down()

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
        self._start()
        self._pauses[pause.ident] = pause
        return pause

    def find(self, entry_id: str) -> Pause | None:
        return next((pause for pause in self._pauses.values() if pause.entry.id == entry_id), None)

    def announce(self, entry: Entry, *, new: bool) -> None:
        entry.job_ends_at = self.link.job_ends.get(entry.labels.get("slurm.job_id", ""), entry.job_ends_at)
        self.link.send(m.Announce([entry], time.time(), new))
        self._show_process()

    def offer(self, pause: Pause) -> None:
        for listener in self.pause_listeners:
            if pause.session is None:
                listener(pause)

    def forget(self, pause: Pause) -> None:
        if self._pauses.get(pause.ident) is pause:
            del self._pauses[pause.ident]
        self._last_held = max(self._last_held, pause.last_held)
        self.link.send(m.Withdraw([pause.entry.id]))
        self._show_process()
        self._report_skips()

    def unlist(self) -> None:
        """Stop listing a process that was woken, unless it has RAYDBG_WATCH or holds an armed item."""
        if self.watched is not None and self._watched_until < math.inf:
            self._watched_until = 0.0
            if not (self.armed_items and self.armed_items.holds_any):
                self.watched = None
                self.link.send(m.Withdraw([self.id]))

    def run_in_background(self, work: Callable[[], None]) -> None:
        self.background_threads.start(work)

    def with_description(self, then: Callable[[Entry], None]) -> None:
        """Call `then`, under the lock, with a new entry for this process. If Ray must be asked, that is later."""

        def ask() -> None:
            try:
                entry = describe.process(self.id)
            finally:
                self._describing = False
            with self.reactor:
                then(entry)

        if describe.may_call_ray():
            self.run_in_background(ask)
        else:
            then(describe.process(self.id, ask_ray=False))

    # For the link, under the lock.

    def wants_link(self) -> bool:
        return bool(self._pauses or self.watched or (skips.value.needs_link and not self._is_ending))

    def has_stopped_thread(self) -> bool:
        return any(pause.stop for pause in self.pauses())

    def on_link(self) -> None:
        for pause in self._pauses.values():
            pause.announce()
        self._show_process()
        self._reported_skips = []
        self._report_skips()

    def on_message(self, message: Message) -> None:
        if isinstance(message, m.Admission) and (pause := self.find(message.id)) is not None:
            if message.outcome == "taken":
                pause.change_id(describe.new_id())
            else:
                pause.hear_admission(message.outcome)
        elif isinstance(message, ArmedList) and (message.items or self.armed_items):
            with guard.Contained("cannot take up the job's breakpoints"):
                self.armed().hear(message.items)
        elif isinstance(message, m.Rule):
            site = (message.job, message.file, message.line)
            if message.muted:
                skips.value.note_rule(site)
            else:
                skips.value.unmute(site)
                self.run_in_background(partial(timed_out.forget, message.job, site))

    def on_request(self, stream: Stream, request: m.Request) -> None:
        with guard.Contained("cannot serve a client"):
            if handler := self._handlers.get(type(request)):
                handler(self, stream, request)
            else:
                refuse(stream, request)
            return
        stream.close(m.Fault(ErrorCode.REFUSED, OUR_FAULT))

    def _start(self, delay: float = 0.0) -> None:
        self._was_unneeded = False
        self.link.start(delay)
        self._keep_ticking()

    def _shut_down(self) -> None:
        if self.armed_items is not None:
            self.armed_items.send_last_lines()
        self.watched = None
        self._is_ending = True
        for pause in self.pauses():
            pause.end("its process has ended")
        self._report_skips()
        self.link.leave()

    def _keep_ticking(self) -> None:
        if not self._ticking:
            self._ticking = True
            self.reactor.call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        """Notices what raises no event: closed descriptors, ended threads, skipped hits, a new task or rank."""
        self._ticking = False
        self._keep_ticking()  # Timers run only for as long as a thread polls.
        self.reactor.try_sockets()
        headroom.restore_limit()
        if threads.only_ours_are_left():
            self._shut_down()
        if time.monotonic() > self._watched_until:
            self.unlist()
        for pause in self.pauses():
            if not pause.thread.is_alive:
                pause.end("its thread has ended")
            elif pause.is_requested and pause.has_timed_out:
                notices.request_expired(pause.entry)
                pause.cancel_request()
            pause.tick()
        # Only at the second tick, so that a breakpoint in a loop does not dial anew at each turn.
        if self._was_unneeded and not self.wants_link() and self.link.hang_up():
            skips.value.forget_rules()
        self._was_unneeded = not self.wants_link()
        if self.armed_items is not None and not self._is_ending:
            self.armed_items.tick()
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
        """List a watched process as an entry of its own, except while one of its pauses is listed."""
        if self.watched is not None:
            has_pause = any(pause.entry.paused_at or pause.is_requested for pause in self._pauses.values())
            self.link.send(m.Withdraw([self.id]) if has_pause else m.Announce([self.watched], time.time()))


def _named(process: Entry) -> Entry:
    process.name = process.name or describe.program_name()
    return process
