"""Tells a rank that has ended from one that is only out of reach, as in a pod that the route does not lead to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ....common.formats import format_ranks, name_ranks, parse_ranks
from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from .node_agents import NodeAgents

_HOW_TO_REACH = "for other hosts or pods, give --pods LABEL_SELECTOR, or one --via for each"


class Coverage:
    def __init__(self, node_agents: NodeAgents, node_agents_id: Mapping[str, str]) -> None:
        """`node_agents_id` has, by entry, the id under which a node agent knows its process."""
        self._node_agents = node_agents
        self._node_agents_id = node_agents_id

    def out_of_reach(self, wanted: Iterable[int], peers: Collection[Entry]) -> set[int]:
        """Those of these ranks that are not among the peers, and may be alive on a host that was not seen."""
        missing = set(wanted).difference(peer.rank for peer in peers)
        neighbours = set()
        for peer in peers if missing else ():
            key = self._node_agents_id.get(peer.id)
            if key is not None and self._node_agents.has_seen_all_beside(key):
                if self._node_agents.knows_all_nodes_of(key):
                    return set()
                neighbours.add(peer.labels.get(node_agent.HOST_RANKS))
        end = max(missing, default=0) + 1
        for span in (parse_ranks(text)[0] for text in neighbours if text):
            missing.difference_update(range(span.start, min(span.stop, end)))
        return missing

    def describe(self, missing: Collection[int], world: int, peers: Collection[Entry]) -> str:
        """Such as "1 of 2 ranks was seen, and not rank 1", and how to reach the rest."""
        seen = len({peer.rank for peer in peers})
        text = f"{seen:,} of {world:,} ranks {'was' if seen == 1 else 'were'} seen"
        text += f", and not {name_ranks(format_ranks(missing))}"
        keys = (self._node_agents_id[peer.id] for peer in peers if peer.id in self._node_agents_id)
        return text if any(map(self._node_agents.knows_all_nodes_of, keys)) else f"{text}; {_HOW_TO_REACH}"

    def gaps(self, entries: Iterable[Entry]) -> list[str]:
        """A description of each launch of which some ranks are out of reach."""
        launches: dict[tuple[str, str], list[Entry]] = {}
        for entry in entries:
            if node_agent.is_rank(entry):
                launches.setdefault((entry.job, entry.labels.get(node_agent.MEETING, "")), []).append(entry)
        found = []
        for peers in launches.values():
            world = max(peer.world or 0 for peer in peers)
            if missing := self.out_of_reach(range(world), peers):
                found.append(self.describe(missing, world, peers))
        return found
