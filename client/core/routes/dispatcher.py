"""Starts node agents from the host at which a route ends, hands them each request, and passes on their reports."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Callable

from ....common.errors import RaydbgError
from ....common.formats import count
from ....common.setting_names import HOOK_OFF
from ....protocol import node_agent
from ....protocol.codec import encode, to_json
from ....protocol.ls_entry import Entry
from ....protocol.node_agent import DISPATCHER, LOCAL, START_BROKER, AgentOptions, NodeReport, NodeRequest, SlurmJob
from ....protocol.operations import LINK
from ....protocol.selectors import Selector
from ....storage import records
from ....transport import slurm as squeue
from . import slurm
from .broker_starter import BrokerStarter

if TYPE_CHECKING:
    from .step_keys import StepKeys

_MOST_JOBS = 16  # Each costs the site's controller a step.
_BROKERS_OFFERED = 3
_LEAVING_SECONDS = 2.0
Deliver = Callable[[bytes], None]  # Takes a packed report, on any thread.


class _AgentGroup:
    def __init__(
        self, name: str, command: list[str], environment: dict[str, str], deliver: Deliver, keys: StepKeys | None
    ) -> None:
        self._name, self._deliver, self._keys = name, deliver, keys
        self._stderr_lines: deque[str] = deque(maxlen=3)
        self._is_dismissed = False
        self._writer = ThreadPoolExecutor(1)  # srun reads nothing while a node is missing.
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**environment, **HOOK_OFF},
            cwd="/",
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def ask(self, node_request: NodeRequest) -> None:
        self._write(self._keys.for_requests.encrypt(encode(node_request)) if self._keys else encode(node_request))

    def _write(self, line: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(RuntimeError):  # The group has been dismissed just now.
            self._writer.submit(self._process.stdin.write, line + b"\n")
            self._writer.submit(self._process.stdin.flush)

    def dismiss(self) -> None:
        """Close the node agents' input, which ends them."""
        assert self._process.stdin is not None
        if not self._is_dismissed:
            self._is_dismissed = True
            self._writer.submit(self._process.stdin.close)
            self._writer.shutdown(wait=False)

    def end_by(self, deadline: float) -> None:
        for stop in (self._process.terminate, self._process.kill):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(max(0.2, deadline - time.monotonic()))
                return
            stop()

    def _read(self) -> None:
        assert self._process.stdout is not None and self._process.stderr is not None
        stderr_lines = (line.decode(errors="replace").strip()[:300] for line in self._process.stderr)
        listener = threading.Thread(target=self._stderr_lines.extend, args=(stderr_lines,), daemon=True)
        listener.start()
        reader = node_agent.LineReader()
        for sender, data in filter(None, map(reader.feed, self._process.stdout)):
            try:
                packed, key_line = self._keys.decrypt(sender, data) if self._keys else (data, b"")
            except ValueError:  # That node then counts as silent.
                continue
            if key_line:
                self._write(key_line)
            self._deliver(packed)
        listener.join(1)
        if not self._is_dismissed:
            self._deliver(
                node_agent.pack(NodeReport(self._name, "", failure="; ".join(self._stderr_lines) or "it ended"))
            )


class Dispatcher:
    def __init__(self, survey: node_agent.Survey, deliver: Deliver, starter: BrokerStarter) -> None:
        self._deliver = deliver
        self._starter = starter
        self._jobs: dict[str, SlurmJob] = {}  # By agent group, as is the next.
        self._agent_groups: dict[str, _AgentGroup] = {}
        self._dismissed: list[_AgentGroup] = []
        self._lock = threading.Lock()
        self._is_closed = False
        threading.Thread(target=self._begin, args=(Selector(survey.selector), survey), daemon=True).start()

    def ask(self, node_request: NodeRequest) -> None:
        if node_request.op == START_BROKER.name:
            threading.Thread(target=self._start_broker, args=(node_request,), daemon=True).start()
            return
        if node_request.op == LINK.name:
            node_request.argument = LINK.call(_join_strings()).argument
        with self._lock:
            for name, nodes in (node_request.answering or {}).items():
                if name in self._jobs and nodes != self._jobs[name].nodes:  # A new step, without the silent nodes.
                    self._jobs[name].nodes = nodes
                    self._dismiss(name)
                    self._start_step(name)
            for agent_group in self._agent_groups.values():
                agent_group.ask(node_request)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for name in list(self._agent_groups):
                self._dismiss(name)
        deadline = time.monotonic() + _LEAVING_SECONDS
        for agent_group in self._dismissed:
            agent_group.end_by(deadline)

    def _dismiss(self, name: str) -> None:
        if (agent_group := self._agent_groups.pop(name, None)) is not None:
            agent_group.dismiss()
            self._dismissed.append(agent_group)

    def _begin(self, selector: Selector, survey: node_agent.Survey) -> None:
        first = NodeReport(DISPATCHER, DISPATCHER)
        if sys.platform != "linux":
            first.notes.append(f"processes with no link, since {socket.gethostname()} does not run Linux")
        if first.notes or not survey.with_agents:
            self._deliver(node_agent.pack(first))
            return
        running = _running_jobs(first.notes)
        named = _named_by(selector, running)
        first.slurm_jobs = named or running
        if rest := len(first.slurm_jobs[_MOST_JOBS:]):
            first.notes.append(f"{count(rest, 'Slurm job')} past the first {_MOST_JOBS}; name one with job=")
        covered: set[tuple[str, str]] = set()  # Components may share a node, which needs only one node agent.
        for job in first.slurm_jobs[:_MOST_JOBS]:
            nodes = [node for node in job.nodes if (job.whole, node) not in covered]
            covered.update((job.whole, node) for node in nodes)
            self._jobs[f"job {job.id}"] = dataclasses.replace(job, nodes=nodes)
        first.expect = {name: job.nodes for name, job in self._jobs.items()}
        if not named:
            first.expect[LOCAL] = [socket.gethostname()]
        self._deliver(node_agent.pack(first))
        with self._lock:
            for name in self._jobs:
                self._start_step(name)
            if not named:
                pids = selector.only("pid")
                agent_options = AgentOptions(LOCAL, [], [job.number for job in running], pids.text if pids else "")
                agent_options.only_at_ray_head = survey.only_at_ray_head
                self._start(
                    LOCAL, [sys.executable, "-m", "raydbg.node_agent", to_json(agent_options)], dict(os.environ)
                )

    def _start_step(self, name: str) -> None:
        job = self._jobs[name]
        if job.nodes:
            from .step_keys import StepKeys

            numbers = [part.number for part in self._jobs.values() if part.whole == job.whole]
            keys = StepKeys()
            arguments = ["-m", "raydbg.node_agent", to_json(AgentOptions(name, numbers, public_key=keys.public))]
            command = slurm.python_in_job(job, job.nodes, arguments, or_in_container=True)
            self._start(name, command, squeue.environment(), keys)

    def _start(self, name: str, command: list[str], environment: dict[str, str], keys: StepKeys | None = None) -> None:
        try:
            if not self._is_closed:
                self._agent_groups[name] = _AgentGroup(name, command, environment, self._deliver, keys)
        except OSError as error:
            self._deliver(node_agent.pack(NodeReport(name, "", failure=f"cannot run {command[0]} ({error.strerror})")))

    def _start_broker(self, node_request: NodeRequest) -> None:
        answer = NodeReport(DISPATCHER, DISPATCHER, node_request.round)
        try:
            self._starter.start(self._jobs.get(START_BROKER.read_argument(node_request.argument)))
        except RaydbgError as error:
            answer.notes.append(f"processes that need a broker, since {error}")
        self._deliver(node_agent.pack(answer))


def _running_jobs(notes: list[str]) -> list[SlurmJob]:
    try:
        return slurm.running_jobs()
    except OSError as error:
        notes.append(f"Slurm's jobs, since squeue failed ({error})")
        return []


def _join_strings() -> list[str]:
    """The workers' join strings of the newest brokers, for a job that has another home and so sees no record."""
    usable = [record for record in records.load()[0] if record.kind != "run" and not record.stale]
    usable.sort(key=lambda record: -record.started)
    return [record.dialled.for_role("worker").reveal() for record in usable[:_BROKERS_OFFERED]]


def _named_by(selector: Selector, running: list[SlurmJob]) -> list[SlurmJob]:
    """The jobs that the selector names. Empty if it may mean any: a Ray job's id does not tell which one it runs in."""
    part = selector.only("job")
    if part is None or "*" in part.text:
        return []

    def stand_in(job: SlurmJob) -> Entry:
        return Entry(
            "", job=job.id, labels={"slurm.job_id": job.number, "slurm.array_job_id": job.whole.partition("_")[0]}
        )

    return [job for job in running if part.matches(stand_in(job))]
