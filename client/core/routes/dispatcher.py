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

from ....common import setting_names
from ....common.formats import count
from ....protocol import node_agent
from ....protocol.codec import encode, to_json
from ....protocol.ls_entry import Entry
from ....protocol.node_agent import DISPATCHER, LOCAL, START_BROKER, AgentOptions, NodeReport, NodeRequest, SlurmJob
from ....protocol.selectors import Selector
from ....storage import home, records
from ....transport import slurm as squeue
from . import slurm

if TYPE_CHECKING:
    from .step_keys import StepKeys

_MOST_JOBS = 16  # Each costs the site's controller a step.
_BROKER_SECONDS = 30.0
_BROKER_IDLE = "2m"
_LEAVING_SECONDS = 2.0
_QUIET = dict.fromkeys(("PYTHONBREAKPOINT", "RAYDBG_PTRACE", *setting_names.TURN_THE_HOOK_ON), "0")
# This host's Python may be one that the nodes do not have. The arguments follow it.
_ON_A_NODE = 'for python in "$0" python3; do "$python" "$@" && exit; done; exit 1'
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
            env={**environment, **_QUIET},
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
    def __init__(self, survey: node_agent.Survey, deliver: Deliver) -> None:
        self._deliver = deliver
        self._jobs: dict[str, SlurmJob] = {}  # By agent group, as is the next.
        self._agent_groups: dict[str, _AgentGroup] = {}
        self._dismissed: list[_AgentGroup] = []
        self._lock = threading.Lock()
        self._is_closed = False
        threading.Thread(target=self._begin, args=(Selector(survey.selector), survey.with_agents), daemon=True).start()

    def ask(self, node_request: NodeRequest) -> None:
        if node_request.op == START_BROKER.name:
            threading.Thread(target=self._start_broker, args=(node_request,), daemon=True).start()
            return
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

    def _begin(self, selector: Selector, with_agents: bool) -> None:
        first = NodeReport(DISPATCHER, DISPATCHER)
        if sys.platform != "linux":
            first.notes.append(f"processes with no link, since {socket.gethostname()} does not run Linux")
        if first.notes or not with_agents:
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
                self._start(
                    LOCAL, [sys.executable, "-m", "raydbg.node_agent", to_json(agent_options)], dict(os.environ)
                )

    def _start_step(self, name: str) -> None:
        job = self._jobs[name]
        if job.nodes:
            from .step_keys import StepKeys

            numbers = [part.number for part in self._jobs.values() if part.whole == job.whole]
            keys = StepKeys()
            command = _in_job(
                job, job.nodes, "raydbg.node_agent", to_json(AgentOptions(name, numbers, public_key=keys.public))
            )
            self._start(name, command, squeue.environment(), keys)

    def _start(self, name: str, command: list[str], environment: dict[str, str], keys: StepKeys | None = None) -> None:
        try:
            if not self._is_closed:
                self._agent_groups[name] = _AgentGroup(name, command, environment, self._deliver, keys)
        except OSError as error:
            self._deliver(node_agent.pack(NodeReport(name, "", failure=f"cannot run {command[0]} ({error.strerror})")))

    def _start_broker(self, node_request: NodeRequest) -> None:
        """Start a broker inside the Slurm job, where its nodes can dial it. It outlives this command, as pauses do."""
        job = self._jobs.get(START_BROKER.read_argument(node_request.argument))
        words = ("raydbg", "broker", "start", "--idle", _BROKER_IDLE)
        command = [sys.executable, "-m", *words] if job is None else _in_job(job, job.nodes[:1], *words)
        environment = {**(os.environ if job is None else squeue.environment()), **_QUIET}
        known = {record.id for record in records.load()[0]}
        log = home.path("broker.log")
        answer = NodeReport(
            DISPATCHER, DISPATCHER, node_request.round, notes=[f"no broker would start; {log} says why"]
        )
        with contextlib.suppress(OSError), open(log, "ab", opener=home.open_private) as out:
            nothing = subprocess.DEVNULL
            broker = subprocess.Popen(
                command, stdin=nothing, stdout=out, stderr=out, env=environment, cwd="/", start_new_session=True
            )
            deadline = time.monotonic() + _BROKER_SECONDS
            while answer.notes and broker.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
                if any(record.id not in known for record in records.load()[0]):
                    answer.notes = []
            threading.Thread(target=broker.wait, daemon=True).start()
        self._deliver(node_agent.pack(answer))


def _running_jobs(notes: list[str]) -> list[SlurmJob]:
    try:
        return [SlurmJob(job.id, job.name, job.nodes, job.number) for job in squeue.running_jobs()]
    except OSError as error:
        notes.append(f"Slurm's jobs, since squeue failed ({error})")
        return []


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


def _in_job(job: SlurmJob, nodes: list[str], module: str, *arguments: str) -> list[str]:
    component = job.id.partition("+")[2]
    srun = slurm.step_beside(job.whole if component else job.number, nodes, component)
    # One node's failure must not end the others' node agents.
    srun += ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
    return [*srun, "/bin/sh", "-c", _ON_A_NODE, sys.executable, "-m", module, *arguments]
