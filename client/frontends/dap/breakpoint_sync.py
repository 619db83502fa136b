"""Carries an editor's breakpoints to their jobs, as one item that is armed for as long as the editor is there.

Those are the jobs that have a pause open in the editor, that its `task` names, and those of its project that start
while it is attached. The last kind find the item by themselves. The others are woken for it.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from typing import Callable

from ....common.errors import ErrorCode, RaydbgError, Unreachable
from ....common.formats import count
from ....common.text import one_line, plain
from ....protocol import armed, dap, node_agent, projects
from ....protocol.armed import ArmedItem, Logged, SetItem
from ....protocol.dap import Json
from ....protocol.ls_entry import Entry
from ....protocol.mux import Stream
from ....protocol.selectors import Selector
from ...api import Client
from ...core.brokers.broker_set import topmost_of
from ...core.brokers.view import View
from ...core.processes import job_list, linking, pausing
from ...core.processes.node_agents import NodeAgents
from ...core.processes.process_list import ProcessList
from ...core.routes.finder import BrokerHandle
from .breakpoint_set import BreakpointSet
from .editor import Editor

_DEADLINE_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 30.0
_NO_BROKER = "No broker can be reached, so no job can learn of this breakpoint."


class BreakpointSync:
    def __init__(
        self, client: Client, editor: Editor, breakpoint_set: BreakpointSet, selector: Selector, view: View
    ) -> None:
        self._client = client
        self._editor = editor
        self._breakpoint_set = breakpoint_set
        self._selector = selector
        self._view = view
        self._since = time.monotonic()
        self._jobs: dict[str, bool] = {}  # By key: whether it has been woken.
        self._prepared: set[str] = set()  # The jobs whose ranks have been asked to wait longer for each other.
        self._streams: dict[str, Stream] = {}  # By broker.
        self._feeds: list[Stream] = []  # `_streams`, and those that they replaced, until all their lines are read.
        self._sent: dict[str, object] = {}  # By broker: the state of the item that it was last given.
        self._problem: str | None = _NO_BROKER  # Why no broker has the item.
        self._unbound: dict[int, Json] = {}  # The breakpoint statuses that the editor gets once a broker has it.
        self._has_named = selector.text.lower() == "all"
        self._has_tried_broker = False
        self._publishing = threading.Lock()
        self._work_queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        for work in (self._work, self._listen):
            threading.Thread(target=work, daemon=True).start()

    @property
    def has_running_job(self) -> bool:
        return any(entry.job in self._jobs for entry in self._view.entries())

    def add_job_of(self, entry: Entry) -> None:
        # A job that stopped at this editor's breakpoint, with no waking, has had the item from its start.
        self._jobs.setdefault(entry.job, entry.labels.get(dap.EDITOR_LABEL) == self._breakpoint_set.editor)
        self.then(lambda: None)

    def then(self, action: Callable[[], None]) -> None:
        """Call `action`, on another thread, once the current breakpoints have been set wherever they can be."""
        if self._closed.is_set():
            action()
        else:
            self._work_queue.put(action)

    def wait(self) -> None:
        if self._breakpoint_set.has_breakpoints:
            done = threading.Event()
            self.then(done.set)
            if not done.wait(1.0):
                self._editor.say("setting the breakpoints in the rest of the job first...")
                done.wait(_LONGEST_WAIT_SECONDS)

    def bound(self, statuses: list[Json]) -> list[Json]:
        """The statuses to report in a session that has no job to ask."""
        with self._publishing:
            if self._problem is None:
                return statuses
            self._unbound.update({status["id"]: status for status in statuses if status["verified"]})
            return [dap.breakpoint_status(status, status.get("message", self._problem)) for status in statuses]

    def close(self) -> None:
        self._closed.set()
        self._work_queue.put(None)
        self._client.close_streams(list(self._feeds))

    def _work(self) -> None:
        while (action := self._work_queue.get()) is not None:
            if not self._breakpoint_set.has_breakpoints:
                self._prepared.clear()  # The ranks go back to their own time-outs.
            self._try(self._find_named, self._prepare_ranks)
            self._publish()
            self._try(self._start_broker, self._wake)
            action()

    def _try(self, *steps: Callable[[], None]) -> None:
        if not self._breakpoint_set.has_breakpoints or self._closed.is_set():
            return
        for step in steps:
            try:
                step()
            except RaydbgError as error:
                self._editor.say(f"the breakpoints may not reach all that they should: {error}")

    def _prepare_ranks(self) -> None:
        """Lengthen time-outs in jobs that were woken earlier and had no breakpoint since. `_wake` does the rest."""
        ranked = {entry.job for entry in self._view.entries() if (entry.world or 1) > 1}
        if jobs := [job for job, is_woken in list(self._jobs.items()) if is_woken and job in ranked - self._prepared]:
            with self._client.process_list(f"job={','.join(jobs)}", _DEADLINE_SECONDS) as process_list:
                self._prepare(process_list, jobs)

    def _prepare(self, process_list: ProcessList, jobs: list[str]) -> None:
        self._prepared.update(jobs)
        pausing.prepare_ranks(process_list, jobs, lambda reason: self._editor.say(f"left out: {reason}"))

    def _find_named(self) -> None:
        if self._has_named:
            return
        self._has_named = True
        if self._jobs:  # The selector names a pause.
            return
        with self._client.process_list(self._selector.text, _DEADLINE_SECONDS) as process_list:
            chosen = self._selector.choose(process_list.entries)
        if (error := job_list.only_one(self._selector, chosen, 'set breakpoints in, with "task"')) is not None:
            raise error
        for entry in chosen:
            self._jobs.setdefault(entry.job, False)

    def _start_broker(self) -> None:
        """Start a broker, which a job that starts later needs to learn of breakpoints. A woken job starts its own."""
        if not (self._view.connected or self._jobs or self._has_tried_broker or self._client.route.address):
            self._has_tried_broker = True
            self._view.refresh()
            if not self._view.connected:
                with contextlib.closing(NodeAgents(self._client, "all", with_agents=False)) as node_agents:
                    node_agents.await_listing(_DEADLINE_SECONDS)
                    node_agents.start_brokers()
                self._view.refresh()
            self._publish()

    def _wake(self) -> None:
        jobs = [job for job, is_woken in list(self._jobs.items()) if not is_woken]
        if not jobs:
            return
        self._jobs.update(dict.fromkeys(jobs, True))
        self._publish()
        with self._client.process_list(f"job={','.join(jobs)}", _DEADLINE_SECONDS) as process_list:
            self._prepare(process_list, jobs)
            ours = [entry for entry in process_list.entries if entry.job in jobs]
            ours = [entry for entry in ours if entry.labels.get(node_agent.ROLE) != node_agent.LAUNCHER]
            listed, errors = linking.link_resting(self._client, process_list, ours)
            self._view.refresh()
            self._publish()
            # A process answers once it has armed the item, and written the marker file for those that start later.
            ids = [*listed, *{entry.process for entry in ours if process_list.is_linked(entry)}]
            if ids and self._problem is None:
                editor, deadline = self._breakpoint_set.editor, process_list.deadline
                self._client.fan_out(armed.ARM.call([editor], ids=ids, deadline=deadline, by_process=True))
                process_list.wake_new_processes(jobs, ours)
            for group in errors:
                self._editor.say(f"the breakpoints do not reach {count(group.count, 'process')}: {group.error}")
            for reason in process_list.left_out():
                self._editor.say(f"the breakpoints may not reach {reason}")

    def _publish(self) -> None:
        """Give the item to each broker that lacks its current state."""
        with self._publishing:
            brokers = topmost_of(self._view.brokers())
            state = self._breakpoint_set.version, sorted(self._jobs)
            for broker in brokers:
                name = broker.welcome.broker
                stream = self._streams.get(name)
                is_lost = stream is not None and stream.closed and not _was_cleared(stream)
                if (self._sent.get(name) != state or is_lost) and not self._closed.is_set():
                    self._sent[name] = state
                    self._give_to(broker)
            if self._closed.is_set():
                self._client.close_streams(list(self._feeds))
            elif any(not stream.closed for stream in self._streams.values()):
                self._problem = None
                while self._unbound:
                    self._editor.send(dap.event("breakpoint", reason="changed", breakpoint=self._unbound.popitem()[1]))
            else:
                self._problem = self._problem or _NO_BROKER

    def _give_to(self, broker: BrokerHandle) -> None:
        item = ArmedItem(
            self._breakpoint_set.editor, self._breakpoint_set.summary, sorted(self._jobs), self._selector.text
        )
        item.requests = self._breakpoint_set.requests
        item.age = time.monotonic() - self._since
        item.who = self._client.who
        if named := self._selector.only("job"):
            item.project = [f"{projects.JOB}\t{name.strip()}" for name in named.text.partition("=")[2].split(",")]
        else:
            item.project = self._breakpoint_set.describe_project()
        try:
            ((stream, _),) = self._client.open_streams(SetItem(item=item), [broker])
        except Unreachable:
            del self._sent[broker.welcome.broker]  # It is tried again once its link is back.
        except RaydbgError as error:
            self._streams.pop(broker.welcome.broker, None)
            self._problem = one_line(str(error))
            if self._breakpoint_set.has_breakpoints:
                self._editor.say(f"breakpoints stop only processes that are open here: {error}")
        else:
            with self._client.reactor:
                self._streams[broker.welcome.broker] = stream
                self._feeds.append(stream)

    def _listen(self) -> None:
        """Shows the log lines of processes that have no session, and gives new brokers the item."""
        while not self._closed.wait(0.1):
            with self._client.reactor:
                news = [message for stream in self._feeds for message in iter(stream.receive, None)]
                self._feeds = [stream for stream in self._feeds if not stream.closed]
            for logged in news:
                if isinstance(logged, Logged):
                    self._show(logged)
            for name, stream in list(self._streams.items()):
                if _was_cleared(stream):
                    self._streams.pop(name, None)
                    self._editor.say("`raydbg clear` has removed the breakpoints; change one to set them again")
            self._publish()

    def _show(self, logged: Logged) -> None:
        rank = f"rank {logged.rank}: " if logged.rank is not None else ""
        for line in logged.lines:
            self._editor.send(dap.output(plain(rank + line.text)))
        if logged.dropped:
            self._editor.say(f"{rank}dropped {count(logged.dropped, 'line')}, which came too fast")


def _was_cleared(stream: Stream) -> bool:
    return stream.fault is not None and stream.fault.code is ErrorCode.CLEARED
