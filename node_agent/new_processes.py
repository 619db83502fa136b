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
    """Wake the new processes of the jobs whose keys are the request's argument. Its ids name processes to skip."""
    jobs = NEW_PROCESSES.read_argument(node_request.argument)
    skipped = set(node_request.ids or ())
    found = processes.find(dataclasses.replace(agent_options, pids=""), with_idle_workers=True)
    new = [(found.processes[key], entry) for key, entry in found.entries.items() if key not in skipped]
    asked = [(process, entry) for process, entry in new if _may_belong_to(jobs, process, entry)]
    return answers.gather(node_request, asked)


def _may_belong_to(jobs: list[str], process: Process, entry: Entry) -> bool:
    """True if the process may be in one of the jobs. If a Ray worker's variables cannot be read, only it knows."""
    if node_agent.HOOK not in entry.labels or entry.labels.get(node_agent.ROLE) == node_agent.LAUNCHER:
        return False
    if ray_job := process.variables.get(RAY_JOB, "").partition(" ")[0]:
        return ray_job in jobs
    return any("@" in key for key in jobs) if process.is_ray_worker else entry.job in jobs
