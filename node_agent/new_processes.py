"""Wakes the processes that a new breakpoint would miss: those that began during its command, and idle Ray workers."""

from __future__ import annotations

import dataclasses

from ..protocol import node_agent
from ..protocol.ls_entry import Entry
from ..protocol.messages import Group
from ..protocol.node_agent import AgentOptions, NodeRequest
from ..protocol.operations import NEW_PROCESSES
from ..worker_hook import RAY_JOB
from . import answers, processes
from .processes import Process


def wake(agent_options: AgentOptions, node_request: NodeRequest) -> list[Group]:
    """The inquiry's argument has the jobs' keys, and its ids are of the processes to leave alone."""
    jobs, passed = NEW_PROCESSES.read_argument(node_request.argument), set(node_request.ids or ())
    found = processes.find(dataclasses.replace(agent_options, pids=""), with_idle_workers=True)
    asked = [(found.processes[key], entry) for key, entry in found.entries.items() if key not in passed]
    return answers.gather(node_request, [each for each in asked if _may_be_of(jobs, *each)])


def _may_be_of(jobs: list[str], process: Process, entry: Entry) -> bool:
    """Where a Ray worker's variables cannot be read, only the worker knows its job."""
    if node_agent.HOOK not in entry.labels or entry.labels.get(node_agent.ROLE) == node_agent.LAUNCHER:
        return False
    if ray_job := process.variables.get(RAY_JOB, "").partition(" ")[0]:
        return ray_job in jobs
    return any("@" in key for key in jobs) if process.is_ray_worker else entry.job in jobs
