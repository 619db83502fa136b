"""All of the user's processes as one list, however each can be reached, and one way to ask them."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

from ....common.errors import ErrorCode, RaydbgError, Unreachable
from ....common.formats import count
from ....protocol import fold, jobs, node_agent
from ....protocol.ls_entry import Entry
from ....protocol.messages import Call, Group
from ....protocol.node_agent import NodeRequest, Way
from ....protocol.operations import LINK, NEW_PROCESSES, Op
from ....protocol.selectors import Selector
from ..brokers.broker_set import BrokerSet
from ..brokers.view import load_view
from ..formatting import candidates
from . import ray_facts
from .coverage import Coverage
from .node_agents import NodeAgents

_SLACK_SECONDS = 10.0  # A node agent may wake a process, give up on it, and then read it from outside.

Argument = TypeVar("Argument")


class ProcessList:
    """Use it in a `with` block, at whose end the node agents exit."""

    def __init__(self, brokers: BrokerSet, selector: str | None, deadline: float) -> None:
        self.selector, self.deadline = Selector(selector), deadline
        self._brokers = brokers
        self._no_broker: Unreachable | None = None
        self._node_agents_id: dict[str, str] = {}  # By entry: the id under which a node agent knows its process.
        self.node_agents = NodeAgents(brokers, self.selector.text)
        self.coverage = Coverage(self.node_agents, self._node_agents_id)
        try:
            self._linked = {entry.id: entry for entry in self._list_linked()}
            self.node_agents.await_listing(deadline)
            found_by_agents = ray_facts.apply(self.node_agents.entries, self.node_agents.ray.values())
            self.entries = self._merge(found_by_agents)
            if self._link_paused():
                self._linked = {entry.id: entry for entry in self._list_linked()}
                self.entries = self._merge(found_by_agents)
        except BaseException:
            self.node_agents.close()
            raise

    def __enter__(self) -> ProcessList:
        return self

    def __exit__(self, *_: object) -> None:
        self.node_agents.close()

    def is_linked(self, entry: Entry) -> bool:
        return entry.id in self._linked

    def has_node_agent(self, entry: Entry) -> bool:
        return entry.id in self._node_agents_id

    def left_out(self) -> list[str]:
        reasons = self.node_agents.left_out(with_other_processes=self.selector.text.lower() == "all")
        if not any(map(self.selector.only, ("pid", "id"))):
            jobs_meant = {entry.job for entry in self.selector.choose(self.entries)}
            reasons += self._ranks_left_out([entry for entry in self.entries if entry.job in jobs_meant])
        return reasons

    def _ranks_left_out(self, entries: list[Entry]) -> list[str]:
        return [f"some ranks: {gap}" for gap in self.coverage.gaps(entries)]

    def chosen(self) -> list[Entry]:
        """What the selector matches. Raises RaydbgError if that is nothing."""
        found = self.selector.choose(self.entries)
        if self.selector.is_ambiguous(found):
            raise candidates.no_single_match(self.selector.text, found)
        if found:
            return found
        is_all = self.selector.text.lower() == "all"
        what = "no running job was found" if is_all else f"no process matches {self.selector.text!r}"
        reasons = self.node_agents.left_out() + self._ranks_left_out(self.entries)
        left_out = "".join(f"\n  left out: {reason}" for reason in reasons)
        if self._no_broker is not None and not self.entries:
            raise Unreachable(f"{what}, and {self._no_broker}{left_out}", self._no_broker.hop, self._no_broker.code)
        raise RaydbgError(f"{what}; see what there is with: raydbg jobs{left_out}", ErrorCode.NO_MATCH)

    def look(
        self, op: Op[Argument, Any], argument: Argument, entries: list[Entry], *, native: bool, seconds: float = 0
    ) -> list[Group]:
        """Ask for stacks, or a sample that takes `seconds`. A process that does not answer is read from outside."""
        through_broker = [
            entry for entry in entries if self.is_linked(entry) and not (native and self.has_node_agent(entry))
        ]
        call = op.call(argument)
        groups = self._ask(call, entries, through_broker, seconds, Way.NATIVE if native else Way.ANY)
        answered = {entry_id for group in groups if group.error is None for entry_id in group.ids}
        if again := [entry for entry in through_broker if entry.id not in answered and self.has_node_agent(entry)]:
            is_silent = all(group.code is ErrorCode.NO_ANSWER for group in groups if group.error)
            retried = {entry.id for entry in again}
            for group in groups:
                group.ids = [entry_id for entry_id in group.ids if entry_id not in retried]
            groups += self._ask(call, again, [], seconds, Way.OUTSIDE if is_silent else Way.ANY)
        return self._folded(groups)

    def ask(self, op: Op[Argument, Any], argument: Argument, entries: list[Entry]) -> list[Group]:
        """Ask what only the process itself can answer. `op.result_of` reads each group's answer."""
        linked = list(filter(self.is_linked, entries))
        groups = self._ask(op.call(argument), entries, linked)
        # A process hangs up once nothing needs its link, and a pause's id ends with the pause.
        gone = {entry_id for group in groups if group.code is ErrorCode.GONE for entry_id in group.ids}
        if again := [entry for entry in linked if entry.id in gone and self.has_node_agent(entry)]:
            for entry in again:
                del self._linked[entry.id]
            for group in groups:
                group.ids = [entry_id for entry_id in group.ids if entry_id not in gone or entry_id in self._linked]
            groups += self._ask(op.call(argument), again, [])
        return self._folded(groups)

    def ask_node_agents(
        self, op: Op[Argument, Any], argument: Argument, entries: list[Entry], seconds: float, what: str
    ) -> list[Group]:
        """Ask for what takes `seconds`, and what node agents answer best. A process that has none is asked itself.

        `what` is shown meanwhile.
        """
        without = [entry for entry in entries if not self.has_node_agent(entry)]
        return self._folded(self._ask(op.call(argument), entries, without, seconds, what=what))

    def process_of(self, entry: Entry) -> str:
        """The id by which the entry's process goes in the answers of `ask_node_agents`."""
        return self._node_agents_id.get(entry.id, entry.process)

    def link(self, entries: list[Entry]) -> tuple[list[str], list[Group]]:
        """Wake the processes, and have them dial a broker. Gives their ids there, and the errors of the rest."""
        # On Ray, the first process to dial starts the broker.
        seconds = 60.0 if any("ray.job_id" in entry.labels for entry in entries) else 0.0
        groups = self._ask(LINK.call([]), entries, [], seconds)
        stranded = {entry_id for group in groups if group.code is ErrorCode.NO_BROKER for entry_id in group.ids}
        if stranded:
            self.node_agents.start_brokers(self._node_agents_id[entry_id] for entry_id in stranded)
            groups = [group for group in groups if stranded.isdisjoint(group.ids)]
            groups += self._ask(LINK.call([]), [entry for entry in entries if entry.id in stranded], [])
        failures = [group for group in groups if group.error]
        return [group.value for group in groups if group.value], self._folded(failures)

    def wake_new_processes(self, job_keys: list[str], woken: list[Entry]) -> list[str]:
        """Have the other processes of these jobs fetch what is armed, if they were not listed or are Ray's to reuse.

        Gives their ids at the broker.
        """
        passed = {
            entry.id
            for entry in self.node_agents.entries.values()
            if node_agent.RAY_WORKER not in entry.labels or "ray.actor_id" in entry.labels
        }
        passed.update(self._node_agents_id[entry.id] for entry in woken if self.has_node_agent(entry))
        call = NEW_PROCESSES.call(job_keys)
        request = NodeRequest(0, call.op, call.argument, sorted(passed), self.deadline)
        groups = self.node_agents.ask_every_node(request, 2 * self.deadline + _SLACK_SECONDS)
        for group in fold.fold(groups):
            if group.error is not None and group.code is not ErrorCode.ENDED:
                self._brokers.on_gap(f"{count(group.count, 'process')}, new or idle: {group.error}")
        return [group.value for group in groups if group.value]

    def _list_linked(self) -> list[Entry]:
        try:
            with load_view(self._brokers, None, running=True) as view:
                return view.entries()
        except Unreachable as error:
            self._no_broker = error
            return []

    def _link_paused(self) -> bool:
        """Give a broker to the paused processes that have another home, where no scan finds their requests."""
        if not any(node_agent.NEEDS_BROKER in entry.labels for entry in self.entries):
            return False
        chosen = self.selector.choose(self.entries)
        paused = [entry for entry in chosen if node_agent.NEEDS_BROKER in entry.labels and not self.is_linked(entry)]
        if paused:
            self.link(paused)
        return bool(paused)

    def _merge(self, found_by_agents: list[Entry]) -> list[Entry]:
        """One list of the processes with a link and those that node agents found.

        A process with a link describes itself, but only a node agent can see its place in the job.
        """
        self._node_agents_id.clear()
        by_id = {entry.id: entry for entry in found_by_agents}
        unreadable = {
            (entry.host, entry.pid): entry for entry in found_by_agents if node_agent.UNREADABLE in entry.labels
        }
        for entry in self._linked.values():
            if (twin := by_id.get(entry.process) or unreadable.get((entry.host, entry.pid))) is not None:
                self._node_agents_id[entry.id] = twin.id
                entry.labels = {**twin.labels, **entry.labels}
                if twin.labels.get(node_agent.ROLE) == node_agent.LAUNCHER and not entry.listed:
                    entry.rank, entry.job = None, twin.job
        _mark_launchers([entry for entry in self._linked.values() if not self.has_node_agent(entry)])
        twins = set(self._node_agents_id.values())
        resting = [entry for entry in found_by_agents if entry.id not in twins]
        self._node_agents_id.update({entry.id: entry.id for entry in resting})
        return [*self._linked.values(), *resting]

    def _ask(
        self,
        call: Call,
        entries: list[Entry],
        through_broker: list[Entry],
        seconds: float = 0,
        way: Way = Way.ANY,
        what: str = "Asking the processes",
    ) -> list[Group]:
        """Send the call through brokers and node agents. Of each group's members, only the ids are filled in."""
        linked = {entry.id for entry in through_broker}
        our_ids: dict[str, list[str]] = {}  # By the id under which a node agent knows the process.
        for entry in entries:
            if entry.id not in linked:
                our_ids.setdefault(self._node_agents_id[entry.id], []).append(entry.id)
        request = NodeRequest(0, call.op, call.argument, list(our_ids), self.deadline + seconds, way)
        self.node_agents.send(request, 2 * request.deadline + _SLACK_SECONDS)
        groups = []
        if linked:
            deadline = self.deadline + seconds / 0.8  # Each broker on the way keeps a share.
            groups = self._brokers.fan_out(dataclasses.replace(call, ids=list(linked), running=True, deadline=deadline))
            if missing := linked.difference(*(group.ids for group in groups)):
                groups.append(Group(None, "its link has gone", ids=sorted(missing), code=ErrorCode.GONE))
        for group in self.node_agents.collect(what):
            ids = [entry_id for agents_id in group.ids for entry_id in our_ids.get(agents_id, ())]
            groups.append(dataclasses.replace(group, ids=ids))
        return groups

    def _folded(self, groups: list[Group]) -> list[Group]:
        known = {entry.id: entry for entry in self.entries}
        alike: dict[fold.Outcome, list[Entry]] = {}
        for group in groups:
            alike.setdefault(fold.outcome_of(group), []).extend(known[entry_id] for entry_id in group.ids)
        return fold.fold(fold.answer_by_job(members, outcome) for outcome, members in alike.items() if members)


def _mark_launchers(entries: list[Entry]) -> None:
    """Count each torchrun with its ranks, among processes that no node agent has seen."""
    ranks = {(entry.host, entry.labels[jobs.PARENT_PID]): entry for entry in entries if jobs.PARENT_PID in entry.labels}
    for entry in entries:
        rank = ranks.get((entry.host, str(entry.pid)))
        if rank is not None and jobs.PARENT_PID not in entry.labels and not entry.listed:
            entry.rank, entry.job = None, rank.job
            entry.labels[node_agent.ROLE] = node_agent.LAUNCHER
