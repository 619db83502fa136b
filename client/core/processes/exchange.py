"""One command's exchange with the node agents of one far end: who is still to answer, and how long to wait for them."""

from __future__ import annotations

import queue
import time
from typing import Callable

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import count
from ....protocol import fold, node_agent
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ....protocol.node_agent import DISPATCHER, LOCAL, TABLES, NodeReport, NodeRequest, RayTables, SlurmJob, Survey
from ..routes.finder import FarEnd

# For a step or a Ray worker to start. Once one node of an agent group has answered, the others have only the deadline.
_START_SECONDS = 30.0
_NODES_NAMED = 8
Source = tuple[str, str]  # An agent group, and one of its nodes.


class Exchange:
    def __init__(self, far_end: FarEnd, survey: Survey, on_progress: Callable[[str], None]) -> None:
        self.name = far_end.name
        self.entries: dict[str, Entry] = {}
        self.slurm_jobs: list[SlurmJob] = []
        self.ray: dict[str, RayTables] = {}  # By agent group.
        self._notes: list[str] = []  # On jobs that got no node agent, and the like.
        self._other_processes: list[str] = []  # On processes that look like no job.
        self.lost: dict[Source, str] = {}  # The nodes that have failed, and how.
        self._is_partial = False
        self._on_progress = on_progress
        self._arrivals: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._sources: dict[str, Source] = {}  # By entry.
        self._heard: set[Source] = set()
        self._due: dict[Source, float] = {(DISPATCHER, DISPATCHER): time.monotonic() + _START_SECONDS}
        self._round = 0
        self._asked: list[str] = []
        self._groups: list[Group] = []
        self._agents = None
        try:
            self._agents = far_end.start_node_agents(survey, self._arrivals.put)
        except RaydbgError as error:
            self._lose(list(self._due), str(error))

    def close(self) -> None:
        if self._agents is not None:
            self._agents.close()

    def agent_group_of(self, entry_id: str) -> str:
        return self._sources[entry_id][0]

    @property
    def is_complete(self) -> bool:
        return not (self.lost or self._is_partial)

    def left_out(self, *, with_other_processes: bool = True) -> list[str]:
        by_cause: dict[tuple[str, str], list[str]] = {}
        for (agent_group, node), why in self.lost.items():
            by_cause.setdefault((agent_group, why), []).append(node)
        failures = [f"{_name(agent_group, nodes)}: {why}" for (agent_group, why), nodes in by_cause.items()]
        other_processes = self._other_processes if with_other_processes else []
        reasons = self._notes + other_processes + failures
        return [f"{reason} (through {self.name})" for reason in reasons] if self.name else reasons

    def await_listing(self, deadline: float) -> None:
        self._await("Looking for processes", deadline)

    def send(self, node_request: NodeRequest, seconds: float) -> None:
        """Ask the nodes of the processes in `node_request.ids`, which have `seconds`. `collect` gives their answers."""
        self._asked, self._groups = node_request.ids or [], []
        if len(self._asked) == len(self.entries) and not self.lost:
            node_request.ids = None
        self._begin_round(node_request, {self._sources[entry_id] for entry_id in self._asked}, seconds)

    def collect(self, what: str) -> list[Group]:
        self._await(what)
        answered = {entry_id for group in self._groups for entry_id in group.ids}
        for entry_id in self._asked:
            if entry_id not in answered:
                why = self.lost.get(self._sources[entry_id])
                if why is None:
                    outcome = fold.failure("it has ended", ErrorCode.ENDED)
                else:
                    outcome = fold.failure(f"its node agent failed: {why}")
                self._groups.append(fold.answer([self.entries[entry_id]], outcome))
        return self._groups

    def send_to_every_node(self, node_request: NodeRequest, seconds: float) -> None:
        self._asked, self._groups = [], []
        self._begin_round(
            node_request, {source for source in self._heard if source[1] not in (DISPATCHER, TABLES)}, seconds
        )

    def ask_for_tables(self, op: str) -> None:
        self._asked, self._groups = [], []
        sources = {(agent_group, TABLES) for agent_group in self.ray}
        self._begin_round(NodeRequest(0, op, ids=[]), sources, _START_SECONDS)

    def ask_for_broker(self, agent_group: str) -> None:
        self._asked, self._groups = [], []
        call = node_agent.START_BROKER.call(agent_group)
        self._begin_round(NodeRequest(0, call.op, call.argument), {(DISPATCHER, DISPATCHER)}, 2 * _START_SECONDS)

    def _begin_round(self, node_request: NodeRequest, sources: set[Source], seconds: float) -> None:
        self._round = node_request.round = self._round + 1
        troubled = {agent_group for agent_group, _ in self.lost}
        if troubled:  # An agent group that has lost a node may have to start again.
            working = sorted(self._heard - self.lost.keys())
            node_request.answering = {
                agent_group: [node for group, node in working if group == agent_group] for agent_group in troubled
            }
        now = time.monotonic()
        self._due = {}
        for agent_group, node in sources - self.lost.keys():
            restart_seconds = _START_SECONDS if agent_group in troubled else 0.0
            self._due[agent_group, node] = now + seconds + restart_seconds
        if self._due and self._agents is not None:
            self._agents.ask(node_request)

    def _await(self, what: str, deadline: float = 0.0) -> None:
        hurried: set[str] = set()
        shown_at = 0.0
        while self._due:
            try:
                report = node_agent.unpack(self._arrivals.get(timeout=0.1))
                self._take(report)
                if deadline and report.node not in ("", TABLES) and report.agent_group not in hurried:
                    hurried.add(report.agent_group)
                    soon = time.monotonic() + deadline
                    self._due.update({source: soon for source in self._due if source[0] == report.agent_group})
            except queue.Empty:
                pass
            if (now := time.monotonic()) > shown_at + 0.1 and self._arrivals.empty():
                shown_at = now
                self._lose([source for source, due in self._due.items() if due < now], "no answer in time")
                if self._due:
                    agent_group = next(iter(self._due))[0]
                    nodes = [node for group, node in self._due if group == agent_group]
                    self._on_progress(f"{what}: waiting for {self.name or _name(agent_group, nodes)}")
        self._on_progress("")

    def _take(self, report: NodeReport) -> None:
        source = report.agent_group, report.node
        if report.failure:
            failed = [
                (group, node)
                for group, node in self._due
                if report.agent_group in ("", group) and report.node in ("", node)
            ]
            self._lose(failed, report.failure)
            return
        if report.round != self._round or source in self.lost:
            return
        self._due.pop(source, None)
        self._heard.add(source)
        for agent_group, nodes in report.expect.items():
            expected = [(agent_group, node) for node in nodes if (agent_group, node) not in self._heard]
            self._due.update(dict.fromkeys(expected, time.monotonic() + _START_SECONDS))
        for entry in report.entries:
            self.entries[entry.id], self._sources[entry.id] = entry, source
        self._groups += report.groups
        self._is_partial |= report.is_partial
        notes = self._notes if report.agent_group == DISPATCHER or report.is_partial else self._other_processes
        notes.extend(report.notes)
        self.slurm_jobs += report.slurm_jobs
        if report.ray is not None:
            self.ray[report.agent_group] = report.ray

    def _lose(self, sources: list[Source], why: str) -> None:
        for source in sources:
            del self._due[source]
            self.lost[source] = why


def _name(agent_group: str, nodes: list[str]) -> str:
    if agent_group == DISPATCHER:
        return "processes with no link"
    if nodes == [TABLES]:
        return agent_group
    text = ", ".join(nodes[:_NODES_NAMED])
    if len(nodes) > _NODES_NAMED:
        text += f" and {count(len(nodes) - _NODES_NAMED, 'more node')}"
    return text if agent_group == LOCAL else f"{text} of {agent_group}"
