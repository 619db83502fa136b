"""raydbg's presence in one process: its pauses, its link, and the requests that arrive over it."""

from __future__ import annotations

import atexit
import dataclasses
import os
import threading
import time
from typing import TYPE_CHECKING, Any

from ..protocol import limits
from ..protocol import messages as m
from ..protocol.address import Address
from ..protocol.codec import Message
from ..protocol.ls_entry import Entry
from ..protocol.mux import Stream, refuse
from ..protocol.states import State
from ..transport.reactor import Reactor
from . import capture, describe, guard, monitor, skips
from .link import BrokerLink
from .pause import Pause

if TYPE_CHECKING:
    from .editor.session import EditorSession

_TICK_SECONDS = 1.0

current: Agent | None = None
_creating = threading.RLock()
_inherited: Address | None = None


def get() -> Agent:
    global current
    with _creating:
        if current is None:
            current = Agent()
        return current


class Agent:
    """Every method but `pause_of_this_thread`, `watch` and `on_task_end` expects the lock."""

    def __init__(self) -> None:
        self.reactor = Reactor()
        self.link = BrokerLink(self.reactor, self, _inherited)
        self.id = describe.new_id()
        self.pauses: dict[int, Pause] = {}  # By thread.
        self.editors: list[EditorSession] = []
        self.watched: Entry | None = None
        self._skips: list[m.Skip] = []
        self._ticking = False

    def pause_of_this_thread(self, entry: Entry, earlier_tracer: Any) -> Pause:
        with self.reactor:
            pause = self.pauses.get(threading.get_ident())
            if pause is not None and pause.thread is not threading.current_thread():
                pause.end("its thread has ended")
            elif pause is not None:
                pause.entry = dataclasses.replace(entry, id=pause.entry.id, state="running")
                return pause
            return self.add(Pause(self, entry, earlier_tracer, threading.current_thread()))

    def add(self, pause: Pause) -> Pause:
        if len(self.pauses) >= limits.PAUSES_PER_PROCESS:
            raise RuntimeError(f"{limits.PAUSES_PER_PROCESS} threads of this process are paused already")
        self.pauses[pause.ident] = pause
        self._start()
        return pause

    def watch(self) -> None:
        with self.reactor:
            self.watched = self._describe_process()
            self._start()

    def on_task_end(self, task_id: str) -> None:
        with self.reactor:
            for pause in list(self.pauses.values()):
                if pause.entry.labels.get("ray.task_id") == task_id:
                    pause.on_task_end()

    def find(self, entry_id: str) -> Pause | None:
        return next((pause for pause in self.pauses.values() if pause.entry.id == entry_id), None)

    def announce(self, pause: Pause) -> None:
        if pause.stop is not None or pause.verdict == "listed":
            new = pause.verdict is None and pause.state is State.PAUSED
            self.link.send(m.Announce([pause.entry], time.time(), new))
            self._show_process()

    def offer(self, pause: Pause) -> None:
        """An editor that is attached to the whole process takes its new pauses."""
        editor = next((each for each in self.editors if each.whole_process), None)
        if editor is not None:
            editor.adopt(pause)

    def forget(self, pause: Pause) -> None:
        if self.pauses.get(pause.ident) is pause:
            del self.pauses[pause.ident]
        self.link.send(m.Withdraw([pause.entry.id]))
        self._show_process()
        self.report_skips()

    def wants_link(self) -> bool:
        return bool(self.pauses or self.watched or self._skips)

    def on_link(self) -> None:
        for pause in self.pauses.values():
            self.announce(pause)
        self._show_process()
        self._skips = []
        self.report_skips()

    def on_message(self, message: Message) -> None:
        if isinstance(message, m.Verdict) and (pause := self.find(message.id)) is not None:
            if message.outcome == "taken":
                pause.entry.id = describe.new_id()
                self.announce(pause)
            elif pause.verdict is None:
                pause.verdict = message.outcome if pause.holder is None else "listed"
        elif isinstance(message, m.Rule):
            site = (message.job, message.file, message.line)
            if message.muted:
                skips.mute(site, "muted")
            else:
                skips.unmute(site)
            self.keep_ticking()

    def on_request(self, stream: Stream, request: m.Request) -> None:
        with guard.Contained("cannot serve a client"):
            if isinstance(request, m.Attach):
                from . import attach

                attach.serve(self, stream, request)
            elif isinstance(request, m.Call):
                from . import calls

                calls.Answering(self, stream, request)
            else:
                refuse(stream, request)
            return
        stream.close(m.Fault(m.REFUSED, "raydbg failed inside the job; its log has the cause"))

    def keep_ticking(self) -> None:
        if not self._ticking:
            self._ticking = True
            self.reactor.call_later(_TICK_SECONDS, self._tick)

    def _start(self) -> None:
        self.link.start()
        self.keep_ticking()

    def _tick(self) -> None:
        """Notices what raises no event: threads that ended, fast-path hits, and a worker's new task."""
        self._ticking = False
        if self.wants_link():
            self.keep_ticking()
        for pause in list(self.pauses.values()):
            if not pause.thread.is_alive() and pause.thread is not threading.main_thread():
                pause.end("its thread has ended")
        skips.lift_caps()
        self.report_skips()
        if self.watched is not None and (entry := self._describe_process()) != self.watched:
            self.watched = entry
            self._show_process()

    def report_skips(self) -> None:
        report = skips.report()[: limits.SKIPS_PER_LINK]
        if report != self._skips:
            self._skips = report
            self.link.send(m.Skips(report))

    def _describe_process(self) -> Entry:
        entry = describe.current(self.id, self.id, this_thread=False)
        return dataclasses.replace(entry, state="running", name=entry.name or describe.program_name())

    def _show_process(self) -> None:
        """A watched process has an entry of its own, except while a pause stands for it."""
        if self.watched is not None:
            shown = any(pause.entry.paused_at for pause in self.pauses.values())
            self.link.send(m.Withdraw([self.id]) if shown else m.Announce([self.watched], time.time()))


@atexit.register
def _at_exit() -> None:
    if current is not None:
        with guard.Contained("cannot say goodbye"), current.reactor:
            current.watched = None
            for pause in list(current.pauses.values()):
                pause.end("its process has ended")
            current.report_skips()


def _after_fork() -> None:
    """The child shares the parent's socket and has none of its threads. It starts afresh."""
    global current, _creating, _inherited
    parent, current, _creating = current, None, threading.RLock()
    with guard.Contained("cannot reset after a fork"):
        capture.after_fork()
        monitor.after_fork()
        skips.after_fork()
        if parent is not None:
            _inherited = parent.link.last
            parent.reactor.abandon()
            for pause in parent.pauses.values():
                pause.tracer.release(pause.ident)
            if parent.watched is not None:
                get().watch()


os.register_at_fork(after_in_child=_after_fork)
