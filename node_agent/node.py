"""The node agent of one node: it answers for that node's processes, and starts a Ray driver for each cluster there."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import threading

from ..protocol.codec import encode, to_json
from ..protocol.node_agent import IN_CONTAINER, TABLES, AgentOptions, NodeReport, NodeRequest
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
        # In a Slurm job, each node has a node agent already, and the one beside Ray's head reads the tables.
        only_at_head = self._agent_options.slurm_jobs or self._agent_options.only_at_ray_head
        raylets = found.raylets if found.has_ray_head or not only_at_head else []
        clusters = {raylet.option("gcs-address"): raylet for raylet in raylets if raylet.option("gcs-address")}
        report = self.listing(found)
        report.expect = {f"Ray at {address}": [TABLES] for address in clusters}
        if IN_CONTAINER in os.environ:
            report.is_partial = True
            report.notes.append(f"the other containers on {self.node}; install raydbg outside the image too")
        conversation.send(report)
        for address, raylet in clusters.items():
            self._start_ray_driver(address, raylet)

    def answer(self, node_request: NodeRequest) -> None:
        for driver in self._ray_drivers:
            assert driver.stdin is not None
            with contextlib.suppress(OSError):
                driver.stdin.write(encode(node_request) + b"\n")
                driver.stdin.flush()
        if report := self.answers(self._found, node_request):
            conversation.send(report)

    def listing(self, found: processes.Found) -> NodeReport:
        return NodeReport(
            self._agent_options.agent_group, self.node, entries=list(found.entries.values()), notes=found.notes
        )

    def answers(self, found: processes.Found, node_request: NodeRequest) -> NodeReport | None:
        if node_request.op == NEW_PROCESSES.name:
            groups = new_processes.wake(self._agent_options, node_request)
        else:
            wanted = found.entries if node_request.ids is None else node_request.ids
            asked = [(found.processes[key], found.entries[key]) for key in wanted if key in found.entries]
            if not asked:
                return None
            # By name, since importing these two operations would slow every other command.
            if node_request.op == "profile.record":
                from .profile import recording

                groups = recording.gather(node_request, asked, found.raylets)
            elif node_request.op == "memory.watch":
                from . import memory

                groups = memory.gather(node_request, asked)
            else:
                groups = answers.gather(node_request, asked)
        return NodeReport(self._agent_options.agent_group, self.node, node_request.round, groups=groups)

    def _start_ray_driver(self, address: str, raylet: Process) -> None:
        """Start a driver with the cluster's own Python, release and token, since Ray admits no other."""
        agent_options = dataclasses.replace(
            self._agent_options, agent_group=f"Ray at {address}", ray_address=address, pids=""
        )
        agent_options.ray_nodes_here = [local.option("node_id") for local in self._found.raylets]
        python = raylet.option("python_worker_command").partition(" ")[0] or sys.executable
        variables = {name: value for name, value in raylet.variables.items() if name.startswith(("RAY_", "PYTHONPATH"))}
        variables = {**os.environ, **variables, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        variables.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)
        command = [python, "-m", __package__, to_json(agent_options)]

        def report_exit(driver: subprocess.Popen[bytes]) -> None:
            assert driver.stderr is not None
            lines = ["it said nothing", *driver.stderr.read().decode(errors="replace").strip().splitlines()]
            conversation.send(NodeReport(agent_options.agent_group, "", failure=lines[-1][:300]))

        try:
            driver = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=variables)
            self._ray_drivers.append(driver)
            threading.Thread(target=report_exit, args=(driver,), daemon=True).start()
        except OSError as error:
            conversation.send(
                NodeReport(agent_options.agent_group, "", failure=f"cannot run {python} ({error.strerror})")
            )
