"""The scout of one node."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import threading

from ..protocol.codec import encode, to_json
from ..protocol.node_agent import TABLES, AgentOptions, NodeReport, NodeRequest
from ..protocol.operations import NEW_PROCESSES
from . import answers, conversation, new_processes, processes
from .processes import Process


class NodeAgent:
    def __init__(self, agent_options: AgentOptions) -> None:
        self.node = conversation.node_name(agent_options)
        self._agent_options = agent_options
        self._ray_drivers: list[subprocess.Popen[bytes]] = []

    def begin(self) -> None:
        self._agent_options.check_version()
        found = self._found = processes.find(self._agent_options)
        # In a Slurm job, each node has a scout already, and the one beside Ray's head reads the tables.
        raylets = found.raylets if found.has_ray_head or not self._agent_options.slurm_jobs else []
        clusters = {_option(each, "gcs-address"): each for each in raylets if _option(each, "gcs-address")}
        report = self.listing(found)
        report.expect = {f"Ray at {address}": [TABLES] for address in clusters}
        conversation.send(report)
        for address, raylet in clusters.items():
            self._start_ray_driver(address, raylet)

    def answer(self, node_request: NodeRequest) -> None:
        for agent_group in self._ray_drivers:
            assert agent_group.stdin is not None
            with contextlib.suppress(OSError):
                agent_group.stdin.write(encode(node_request) + b"\n")
                agent_group.stdin.flush()
        if report := self.answers(self._found, node_request):
            conversation.send(report)

    def listing(self, found: processes.Found) -> NodeReport:
        return NodeReport(
            self._agent_options.agent_group, self.node, entries=list(found.entries.values()), notes=found.notes
        )

    def answers(self, found: processes.Found, node_request: NodeRequest) -> NodeReport | None:
        if node_request.op == NEW_PROCESSES.name:
            return NodeReport(
                self._agent_options.agent_group,
                self.node,
                node_request.round,
                groups=new_processes.wake(self._agent_options, node_request),
            )
        ids = (
            list(found.entries)
            if node_request.ids is None
            else list(filter(found.entries.__contains__, node_request.ids))
        )
        groups = answers.gather(node_request, [(found.processes[each], found.entries[each]) for each in ids])
        return (
            NodeReport(self._agent_options.agent_group, self.node, node_request.round, groups=groups) if ids else None
        )

    def _start_ray_driver(self, address: str, raylet: Process) -> None:
        """Ray admits only a driver with the cluster's own Python, release and token."""
        agent_options = dataclasses.replace(
            self._agent_options, agent_group=f"Ray at {address}", ray_address=address, pids=""
        )
        python = _option(raylet, "python_worker_command").partition(" ")[0] or sys.executable
        variables = {name: value for name, value in raylet.variables.items() if name.startswith(("RAY_", "PYTHONPATH"))}
        variables = {**os.environ, **variables, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        variables.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)
        command, pipe = [python, "-m", __package__, to_json(agent_options)], subprocess.PIPE

        def watch(agent_group: subprocess.Popen[bytes]) -> None:
            assert agent_group.stderr is not None
            said = ["it said nothing", *agent_group.stderr.read().decode(errors="replace").strip().splitlines()]
            conversation.send(NodeReport(agent_options.agent_group, "", failure=said[-1][:300]))

        try:
            self._ray_drivers.append(subprocess.Popen(command, stdin=pipe, stderr=pipe, env=variables))
            threading.Thread(target=watch, args=self._ray_drivers[-1:], daemon=True).start()
        except OSError as error:
            conversation.send(
                NodeReport(agent_options.agent_group, "", failure=f"cannot run {python} ({error.strerror})")
            )


def _option(process: Process, name: str) -> str:
    return next((word.partition("=")[2] for word in process.command if word.startswith(f"--{name}=")), "")
