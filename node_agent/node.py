"""The scout of one node."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import threading

from ..protocol.armed import LATECOMERS
from ..protocol.codec import encode, to_json
from ..protocol.node_agent import TABLES, Findings, Inquiry, Orders
from . import answers, conversation, new_processes, processes
from .processes import Process


class NodeScout:
    def __init__(self, orders: Orders) -> None:
        self.node = conversation.node_name(orders)
        self._orders = orders
        self._ray_parties: list[subprocess.Popen[bytes]] = []

    def begin(self) -> None:
        found = self._found = processes.find(self._orders)
        # In a Slurm job, each node has a scout already, and the one beside Ray's head reads the tables.
        raylets = found.raylets if found.has_ray_head or not self._orders.slurm_jobs else []
        clusters = {_option(each, "gcs-address"): each for each in raylets if _option(each, "gcs-address")}
        findings = self.listing(found)
        findings.expect = {f"Ray at {address}": [TABLES] for address in clusters}
        conversation.send(findings)
        for address, raylet in clusters.items():
            self._start_ray_party(address, raylet)

    def answer(self, inquiry: Inquiry) -> None:
        for party in self._ray_parties:
            assert party.stdin is not None
            with contextlib.suppress(OSError):
                party.stdin.write(encode(inquiry) + b"\n")
                party.stdin.flush()
        if findings := self.answers(self._found, inquiry):
            conversation.send(findings)

    def listing(self, found: processes.Found) -> Findings:
        return Findings(self._orders.party, self.node, entries=list(found.entries.values()), notes=found.notes)

    def answers(self, found: processes.Found, inquiry: Inquiry) -> Findings | None:
        if inquiry.op == LATECOMERS:
            return Findings(
                self._orders.party, self.node, inquiry.round, groups=new_processes.wake(self._orders, inquiry)
            )
        ids = list(found.entries) if inquiry.ids is None else list(filter(found.entries.__contains__, inquiry.ids))
        groups = answers.gather(inquiry, [(found.processes[each], found.entries[each]) for each in ids])
        return Findings(self._orders.party, self.node, inquiry.round, groups=groups) if ids else None

    def _start_ray_party(self, address: str, raylet: Process) -> None:
        """Ray admits only a driver with the cluster's own Python, release and token."""
        orders = dataclasses.replace(self._orders, party=f"Ray at {address}", ray_address=address, pids="")
        python = _option(raylet, "python_worker_command").partition(" ")[0] or sys.executable
        variables = {name: value for name, value in raylet.variables.items() if name.startswith(("RAY_", "PYTHONPATH"))}
        variables = {**os.environ, **variables, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        variables.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)
        command, pipe = [python, "-m", __package__, to_json(orders)], subprocess.PIPE

        def watch(party: subprocess.Popen[bytes]) -> None:
            assert party.stderr is not None
            said = ["it said nothing", *party.stderr.read().decode(errors="replace").strip().splitlines()]
            conversation.send(Findings(orders.party, "", failure=said[-1][:300]))

        try:
            self._ray_parties.append(subprocess.Popen(command, stdin=pipe, stderr=pipe, env=variables))
            threading.Thread(target=watch, args=self._ray_parties[-1:], daemon=True).start()
        except OSError as error:
            conversation.send(Findings(orders.party, "", failure=f"cannot run {python} ({error.strerror})"))


def _option(process: Process, name: str) -> str:
    return next((word.partition("=")[2] for word in process.command if word.startswith(f"--{name}=")), "")
