"""One command's node agents, beyond all the far ends of its route. Each request goes to all before any is awaited."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable

from ....common.errors import ErrorCode
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ....protocol.node_agent import DISPATCHER, LOCAL, TABLES, NodeRequest, RayTables, SlurmJob, Survey
from ..brokers.broker_set import BrokerSet
from .exchange import Exchange


class NodeAgents:
    def __init__(self, brokers: BrokerSet, selector: str, *, with_agents: bool = True) -> None:
        self.entries: dict[str, Entry] = {}
        self._found_by: dict[str, Exchange] = {}  # By entry. Two far ends may find the same process.
        far_ends, self._unreached = brokers.far_ends()
        self._exchanges = [
            Exchange(
                far_end,
                Survey(selector=selector, with_agents=with_agents, only_at_ray_head=index > 0),
                brokers.on_progress,
            )
            for index, far_end in enumerate(far_ends)
        ]

    def close(self) -> None:
        for exchange in self._exchanges:
            exchange.close()

    @property
    def slurm_jobs(self) -> list[SlurmJob]:
        return [job for exchange in self._exchanges for job in exchange.slurm_jobs]

    @property
    def ray(self) -> dict[str, RayTables]:
        """The tables of each Ray cluster, by its id."""
        return {tables.cluster: tables for exchange in self._exchanges for tables in exchange.ray.values()}

    @property
    def has_lost_nodes(self) -> bool:
        return any(exchange.lost for exchange in self._exchanges)

    @property
    def has_silent_nodes(self) -> bool:
        """Whether a node or a pod that should have answered has not. A route that starts no agents has none."""
        lost = (agent_group for exchange in self._exchanges for agent_group, _ in exchange.lost)
        has_lost_far_end = any(problem.code is not ErrorCode.ENDED for problem in self._unreached)
        return has_lost_far_end or any(agent_group != DISPATCHER for agent_group in lost)

    @property
    def has_looked(self) -> bool:
        """Whether node agents could be started at all. A route that is a broker's address starts none."""
        return any((DISPATCHER, DISPATCHER) not in exchange.lost for exchange in self._exchanges)

    def has_seen_all_beside(self, entry_id: str) -> bool:
        """Whether all the nodes that were asked together with this process's have answered in full."""
        return self._found_by[entry_id].is_complete

    def knows_all_nodes_of(self, entry_id: str) -> bool:
        """Whether Slurm or Ray has named the nodes of this process's job. Any other job may have hosts out of reach."""
        return (
            self._found_by[entry_id].agent_group_of(entry_id) != LOCAL or "ray.job_id" in self.entries[entry_id].labels
        )

    def left_out(self, *, with_other_processes: bool = True) -> list[str]:
        reasons = [f"a pod or host: {problem.text}" for problem in self._unreached]
        for exchange in self._exchanges:
            reasons += exchange.left_out(with_other_processes=with_other_processes)
        return reasons

    def await_listing(self, deadline: float) -> None:
        for exchange in self._exchanges:
            exchange.await_listing(deadline)
            for key in exchange.entries:
                self.entries.setdefault(key, exchange.entries[key])
                self._found_by.setdefault(key, exchange)

    def send(self, node_request: NodeRequest, seconds: float) -> None:
        """Ask the nodes of the processes in `node_request.ids`, which have `seconds`. `collect` gives their answers."""
        ids: dict[Exchange, list[str]] = {exchange: [] for exchange in self._exchanges}
        for key in node_request.ids or ():
            ids[self._found_by[key]].append(key)
        for exchange in self._exchanges:
            exchange.send(dataclasses.replace(node_request, ids=ids[exchange]), seconds)

    def collect(self, what: str) -> list[Group]:
        return [group for exchange in self._exchanges for group in exchange.collect(what)]

    def ask_every_node(self, node_request: NodeRequest, seconds: float) -> list[Group]:
        for exchange in self._exchanges:
            exchange.send_to_every_node(dataclasses.replace(node_request), seconds)
        return self.collect("Looking for new processes")

    def read_ray_again(self, op: str = TABLES) -> dict[str, RayTables]:
        """Read Ray's tables again, and return them as they were before."""
        earlier = self.ray
        for exchange in self._exchanges:
            exchange.ask_for_tables(op)
        self.collect("Asking Ray")
        return earlier

    def start_brokers(self, beside: Iterable[str] | None = None) -> None:
        """Start a broker beside each of these processes, where there is none. By default, one at each far end."""
        wanted: dict[Exchange, set[str]] = {}
        for key in beside or ():
            wanted.setdefault(self._found_by[key], set()).add(self._found_by[key].agent_group_of(key))
        if beside is None:
            wanted = {exchange: {LOCAL} for exchange in self._exchanges}
        for agent_groups in itertools.zip_longest(*wanted.values()):
            asked = [(exchange, name) for exchange, name in zip(wanted, agent_groups) if name is not None]
            for exchange, agent_group in asked:
                exchange.ask_for_broker(agent_group)
            for exchange, _ in asked:
                exchange.collect("Starting a broker")
