"""All of the user's processes as one list, however each can be reached, and one way to ask them."""

from __future__ import annotations

import dataclasses
import json

from ....common.errors import RaydbgError, Unreachable
from ....common.formats import count
from ....protocol import fold, node_agent
from ....protocol.armed import NEW_PROCESSES
from ....protocol.ls_entry import Entry
from ....protocol.messages import Call, Group
from ....protocol.node_agent import NodeRequest
from ....protocol.selectors import Selector
from ..brokers.broker_set import BrokerSet
from ..brokers.view import load_view
from ..formatting import candidates
from . import ray_facts
from .node_agents import NodeAgents

_SLACK_SECONDS = 10.0  # A scout may wake a process, give up on it, and then read it from outside.
_NO_BROKER = "it reached no broker"


class ProcessList:
    """Use it in a `with` block, at whose end the scouts leave."""

    def __init__(self, brokers: BrokerSet, selector: str | None, deadline: float) -> None:
        self.selector, self.deadline = Selector(selector), deadline
        self._brokers = brokers
        self._no_broker: Unreachable | None = None
        self._node_agents_id: dict[str, str] = {}  # By entry: the id under which a scout knows its process.
        self.node_agents = NodeAgents(brokers, self.selector.text)
        try:
            self._linked = {entry.id: entry for entry in self._list_linked()}
            self.node_agents.await_listing(deadline)
            self.entries = self._merge(ray_facts.apply(self.node_agents.entries, self.node_agents.ray.values()))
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

    def gaps(self) -> list[str]:
        return self.node_agents.gaps(with_asides=self.selector.text.lower() == "all")

    def chosen(self) -> list[Entry]:
        """What the selector matches. Raises RaydbgError if that is nothing."""
        found = self.selector.choose(self.entries)
        if self.selector.is_ambiguous(found):
            raise candidates.no_single_match(self.selector.text, found)
        if found:
            return found
        is_all = self.selector.text.lower() == "all"
        what = "no running job was found" if is_all else f"no process matches {self.selector.text!r}"
        gaps = "".join(f"\n  left out: {gap}" for gap in self.node_agents.gaps())
        if self._no_broker is not None and not self.entries:
            raise Unreachable(f"{what}, and {self._no_broker}{gaps}", self._no_broker.hop)
        raise RaydbgError(f"{what}; see what there is with: raydbg jobs{gaps}")

    def look(self, op: str, argument: str, entries: list[Entry], *, native: bool, seconds: float = 0) -> list[Group]:
        """For `stacks` and `sample`, which takes `seconds`. What does not answer its broker is read from outside."""
        through_broker = [
            each for each in entries if self.is_linked(each) and not (native and self.has_node_agent(each))
        ]
        groups = self._ask(
            NodeRequest(0, op, argument, way="native" if native else "any"), entries, through_broker, seconds
        )
        answered = {each for group in groups if group.error is None for each in group.ids}
        if again := [each for each in through_broker if each.id not in answered and self.has_node_agent(each)]:
            is_silent = all(group.error.startswith("no answer") for group in groups if group.error)
            retried = {each.id for each in again}
            groups = [dataclasses.replace(it, ids=[each for each in it.ids if each not in retried]) for it in groups]
            groups += self._ask(NodeRequest(0, op, argument, way="outside" if is_silent else "any"), again, [], seconds)
        return self._folded(groups)

    def ask(self, op: str, argument: str, entries: list[Entry]) -> list[Group]:
        """For what only the process itself can answer."""
        linked = list(filter(self.is_linked, entries))
        return self._folded(self._ask(NodeRequest(0, op, argument), entries, linked, 0))

    def link(self, entries: list[Entry]) -> tuple[list[str], list[Group]]:
        """Wake them, and have them dial a broker. Gives the ids that they have there, and the errors of the rest."""
        # On Ray, the first of them starts the broker.
        seconds = 60.0 if any("ray.job_id" in each.labels for each in entries) else 0.0
        groups = self._ask(NodeRequest(0, "link"), entries, [], seconds)
        stranded = {each for group in groups if (group.error or "").startswith(_NO_BROKER) for each in group.ids}
        if stranded:
            for agent_group in {self.node_agents.agent_group_of(each) for each in stranded}:
                self.node_agents.start_broker(agent_group)
            groups = [group for group in groups if stranded.isdisjoint(group.ids)]
            groups += self._ask(NodeRequest(0, "link"), [each for each in entries if each.id in stranded], [], 0)
        return [group.value for group in groups if group.value], self._folded([each for each in groups if each.error])

    def wake_new_processes(self, jobs: list[str], woken: list[Entry]) -> list[str]:
        """Have the other processes of these jobs fetch their points, if they were not listed or are Ray's to reuse.

        Gives their ids at the broker.
        """
        listed = self.node_agents.entries.values()
        passed = {it.id for it in listed if node_agent.RAY_WORKER not in it.labels or "ray.actor_id" in it.labels}
        passed.update(self._node_agents_id[each.id] for each in woken if self.has_node_agent(each))
        node_request = NodeRequest(0, NEW_PROCESSES, json.dumps(jobs), sorted(passed), self.deadline)
        groups = self.node_agents.ask_every_node(node_request, 2 * self.deadline + _SLACK_SECONDS)
        for group in fold.fold(each for each in groups if each.error not in (None, "it has ended")):
            self._brokers.on_gap(f"{count(group.count, 'process')}, new or idle: {group.error}")
        return [group.value for group in groups if group.value]

    def _list_linked(self) -> list[Entry]:
        try:
            with load_view(self._brokers, None, running=True) as view:
                return view.entries()
        except Unreachable as error:
            self._no_broker = error
            return []

    def _merge(self, found_by_agents: list[Entry]) -> list[Entry]:
        """A process with a link goes by what it says of itself, but only a scout can see its place in the job."""
        by_place = {(each.host, each.pid): each for each in found_by_agents}
        for entry in self._linked.values():
            if (twin := by_place.get((entry.host, entry.pid))) is not None:
                self._node_agents_id[entry.id] = twin.id
                entry.labels = {**twin.labels, **entry.labels}
                if twin.labels.get(node_agent.ROLE) == node_agent.LAUNCHER and not entry.listed:
                    entry.rank, entry.job = None, twin.job
        twins = set(self._node_agents_id.values())
        resting = [each for each in found_by_agents if each.id not in twins]
        self._node_agents_id.update({each.id: each.id for each in resting})
        return [*self._linked.values(), *resting]

    def _ask(
        self, node_request: NodeRequest, entries: list[Entry], through_broker: list[Entry], seconds: float
    ) -> list[Group]:
        """The groups' ids are right. Their other fields are not filled in."""
        linked = {each.id for each in through_broker}
        ours: dict[str, list[str]] = {}
        for entry in entries:
            if entry.id not in linked:
                ours.setdefault(self._node_agents_id[entry.id], []).append(entry.id)
        node_request.ids, node_request.deadline = list(ours), self.deadline + seconds
        self.node_agents.send(node_request, 2 * node_request.deadline + _SLACK_SECONDS)
        groups = []
        if linked:
            call = Call(op=node_request.op, argument=node_request.argument, ids=list(linked), running=True)
            call.deadline = self.deadline + seconds / 0.8  # Each broker on the way keeps a share.
            groups = self._brokers.fan_out(call)
            groups.append(Group(None, "its link has gone", ids=sorted(linked.difference(*(it.ids for it in groups)))))
            groups = [each for each in groups if each.ids]
        for group in self.node_agents.collect("Asking the processes"):
            groups.append(
                dataclasses.replace(group, ids=[each for theirs in group.ids for each in ours.get(theirs, ())])
            )
        return groups

    def _folded(self, groups: list[Group]) -> list[Group]:
        known = {entry.id: entry for entry in self.entries}
        alike: dict[tuple[str | None, str | None], list[Entry]] = {}
        for group in groups:
            alike.setdefault((group.value, group.error), []).extend(known[each] for each in group.ids)
        return fold.fold(fold.answer_by_job(members, *answer) for answer, members in alike.items() if members)
