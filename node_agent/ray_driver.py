"""The Ray driver that reads a cluster's tables, and sends a scout to each other node as a task that needs no CPU."""

from __future__ import annotations

import socket
from typing import Any

from ..protocol import node_agent
from ..protocol.armed import LATECOMERS
from ..protocol.codec import build, decode, encode, load_object, to_json
from ..protocol.node_agent import TABLES, Findings, Inquiry, Orders
from . import conversation


class RayParty:
    node = TABLES

    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._nodes: dict[str, str] = {}  # Ray's id for each host.
        self._listed: dict[str, set[str]] = {}  # The processes of each host.

    def begin(self) -> None:
        import ray

        ray.init(address=self._orders.ray_address, log_to_driver=False, logging_level="ERROR")
        if not self._orders.slurm_jobs:
            self._nodes = {each["NodeManagerHostname"]: each["NodeID"] for each in ray.nodes() if each["Alive"]}
            self._nodes.pop(socket.gethostname(), None)
        tables = self._tables(0)
        tables.expect = {self._orders.party: list(self._nodes)}
        conversation.send(tables)
        for host in self._nodes:
            self._send_task(host, None)

    def answer(self, inquiry: Inquiry) -> None:
        if inquiry.op == TABLES:
            conversation.send(self._tables(inquiry.round))
            return
        wanted = inquiry.ids
        for host, listed in list(self._listed.items()):
            inquiry.ids = list(listed if wanted is None else listed.intersection(wanted))
            if inquiry.ids or inquiry.op == LATECOMERS:
                self._send_task(host, encode(inquiry))

    def _tables(self, round: int) -> Findings:
        from ..worker_hook.integrations.ray import tables_adapter

        return Findings(self._orders.party, TABLES, round, ray=tables_adapter.read())

    def _send_task(self, host: str, inquiry: bytes | None) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        pinned = NodeAffinitySchedulingStrategy(self._nodes[host], soft=False)
        task = ray.remote(on_node).options(name="raydbg-scout", num_cpus=0, max_retries=0, scheduling_strategy=pinned)
        task.remote(to_json(self._orders), inquiry).future().add_done_callback(lambda done: self._pass_on(host, done))

    def _pass_on(self, host: str, done: Any) -> None:
        if (error := done.exception()) is not None:
            said = str(error).strip().splitlines()[-1][:300]
            hint = "; is this raydbg installed there?" if "raydbg" in said else ""
            conversation.send(Findings(self._orders.party, host, failure=said + hint))
            return
        findings = node_agent.unpack(done.result())
        findings.node = host
        if findings.round == 0:
            self._listed[host] = {entry.id for entry in findings.entries}
        conversation.send(findings)


def on_node(orders: str, inquiry: bytes | None) -> bytes:
    """Ray finds this function on each node by its module's path."""
    from . import processes
    from .node import NodeScout

    parsed = build(Orders, load_object(orders.encode()))
    scout, found = NodeScout(parsed), processes.find(parsed)
    if inquiry is None:
        return node_agent.pack(scout.listing(found))
    asked = decode(inquiry)
    assert isinstance(asked, Inquiry)
    return node_agent.pack(scout.answers(found, asked) or Findings(parsed.party, scout.node, asked.round))
