"""The Ray driver that reads a cluster's tables, and runs a node agent on each other node as a task with no CPU."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..protocol import node_agent
from ..protocol.codec import build, decode, encode, load_object, to_json
from ..protocol.features.profile import RECORD
from ..protocol.node_agent import OTHER_RAY_JOBS, RAY_NODE_CHARS, TABLES, AgentOptions, NodeReport, NodeRequest
from ..protocol.operations import NEW_PROCESSES
from . import conversation


class RayDriver:
    node = TABLES

    def __init__(self, agent_options: AgentOptions) -> None:
        self._agent_options = agent_options
        self._nodes: dict[str, str] = {}  # Ray's id for each node, by the name that users see.
        self._listed: dict[str, set[str]] = {}  # The processes of each node.

    def begin(self) -> None:
        import ray

        self._agent_options.check_version()
        ray.init(address=self._agent_options.ray_address, log_to_driver=False, logging_level="ERROR")
        if not self._agent_options.slurm_jobs:
            hosts = {node["NodeID"]: node["NodeManagerHostname"] for node in ray.nodes() if node["Alive"]}
            uses = Counter(hosts.values())  # Pods with the host's network share its name.
            for node, host in hosts.items():
                if node not in self._agent_options.ray_nodes_here:
                    self._nodes[host if uses[host] == 1 else f"{host} ({node[:RAY_NODE_CHARS]})"] = node
        tables = self._tables(0)
        tables.expect = {self._agent_options.agent_group: list(self._nodes)}
        conversation.send(tables)
        for host in self._nodes:
            self._send_task(host, None)

    def answer(self, node_request: NodeRequest) -> None:
        if node_request.op in (TABLES, OTHER_RAY_JOBS):
            conversation.send(self._tables(node_request.round, with_other_jobs=node_request.op == OTHER_RAY_JOBS))
            return
        wanted = node_request.ids
        for host, listed in list(self._listed.items()):
            node_request.ids = list(listed if wanted is None else listed.intersection(wanted))
            if node_request.ids or node_request.op == NEW_PROCESSES.name:
                self._send_task(host, encode(node_request))

    def _tables(self, round: int, *, with_other_jobs: bool = False) -> NodeReport:
        from ..worker_hook.integrations.ray import other_jobs_adapter, tables_adapter

        tables = tables_adapter.read()
        tables.other_jobs = other_jobs_adapter.read() if with_other_jobs else []
        return NodeReport(self._agent_options.agent_group, TABLES, round, ray=tables)

    def _send_task(self, host: str, node_request: bytes | None) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        pinned = NodeAffinitySchedulingStrategy(self._nodes[host], soft=False)
        task = ray.remote(on_node).options(
            name="raydbg-node-agent", num_cpus=0, max_retries=0, scheduling_strategy=pinned
        )
        result = task.remote(to_json(self._agent_options), node_request)
        result.future().add_done_callback(lambda done: self._pass_on(host, done))

    def _pass_on(self, host: str, done: Any) -> None:
        if (error := done.exception()) is not None:
            last_line = str(error).strip().splitlines()[-1][:300]
            hint = "; is this raydbg installed there?" if "raydbg" in last_line else ""
            conversation.send(NodeReport(self._agent_options.agent_group, host, failure=last_line + hint))
            return
        report = node_agent.unpack(done.result())
        report.node = host
        if report.round == 0:
            known = {key for listed in list(self._listed.values()) for key in listed}  # Two nodes may share a machine.
            report.entries = [entry for entry in report.entries if entry.id not in known]
            self._listed[host] = {entry.id for entry in report.entries}
        conversation.send(report)


def on_node(agent_options: str, node_request: bytes | None) -> bytes:
    """The task that answers for one node. Ray finds this function there by its module's path."""
    from . import processes
    from .node import NodeAgent

    parsed = build(AgentOptions, load_object(agent_options.encode()))
    parsed.check_version()
    agent = NodeAgent(parsed)
    if node_request is None:
        return node_agent.pack(agent.listing(processes.find(parsed)))
    asked = decode(node_request)
    assert isinstance(asked, NodeRequest)
    found = processes.find(parsed, with_idle_workers=asked.op == RECORD.name)  # One may be between two tasks.
    return node_agent.pack(agent.answers(found, asked) or NodeReport(parsed.agent_group, agent.node, asked.round))
