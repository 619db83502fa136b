"""Finds the user's Python processes on this node, and works out each one's job and rank from outside."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import socket
from functools import cached_property

import psutil

from ..common import code_paths
from ..common.formats import count, format_ranges, unwrap
from ..common.text import clip
from ..protocol import jobs, node_agent
from ..protocol.ls_entry import Entry
from ..protocol.node_agent import AgentOptions
from ..protocol.selectors import Selector
from ..worker_hook import OUR_SIGNAL, REQUESTING_THREAD, WAITING_THREAD
from ..worker_hook.core.inspection import kernel
from ..worker_hook.runtime import identity
from . import environment

_RAY_TITLE = "ray::"
_IDLE_TITLES = ("ray::IDLE", "ray::BrokerActor", "ray::raydbg-node-agent")
_NAMED_IN_A_NOTE = 3


class Process:
    def __init__(self, process: psutil.Process) -> None:
        """Raises psutil.Error."""
        self.handle = process
        self.pid = process.pid
        self.parent_pid = process.ppid()
        self.command = process.cmdline()
        self.variables: dict[str, str] = {}
        with contextlib.suppress(psutil.AccessDenied):
            self.variables = process.environ()
        self.is_forked = kernel.is_forked(self.pid)
        if not kernel.stat(self.pid, self.pid):
            raise psutil.NoSuchProcess(self.pid)
        self.is_under_torchrun = jobs.TORCHRUN in self.variables  # Ray Train sets that variable too, but only later.

    @cached_property
    def id(self) -> str:
        return identity.process_id(str(self.pid), self.own_pid)

    @cached_property
    def own_pid(self) -> int:
        """What the process calls itself. In a container, that may be another pid than the one we see."""
        return kernel.own_number(self.pid, self.pid)

    def namespace(self, kind: str) -> str:
        """The name of one of its namespaces, such as "net". Empty if that cannot be read."""
        return self._link(f"ns/{kind}")

    def has_own_namespace(self, kind: str) -> bool:
        return bool(self.namespace(kind)) and self.namespace(kind) != os.readlink(f"/proc/self/ns/{kind}")

    def has_ended(self) -> bool:
        return not kernel.read(self.pid, self.pid, "cmdline")

    def option(self, name: str) -> str:
        return next((word.partition("=")[2] for word in self.command if word.startswith(f"--{name}=")), "")

    def _link(self, name: str) -> str:
        try:
            return os.readlink(f"/proc/{self.pid}/{name}")
        except OSError:
            return ""

    @cached_property
    def maps(self) -> str:
        return kernel.read(self.pid, self.pid, "maps")

    @property
    def program(self) -> str:
        return os.path.basename(self.command[0]) if self.command else ""

    @property
    def title(self) -> str:
        return " ".join(self.command).strip()

    @property
    def is_ray_worker(self) -> bool:
        """True for a Ray worker, and for a child that one has forked."""
        return self.title.startswith(_RAY_TITLE)

    @property
    def is_idle_worker(self) -> bool:
        return self.title == _IDLE_TITLES[0]

    @property
    def is_python(self) -> bool:
        program = os.path.basename(self._link("exe")) or self.program
        return self.is_ray_worker or program.startswith("python") or "/libpython" in self.maps

    def thread_names(self) -> dict[int, str]:
        """The names of all threads but the main one, by id."""
        tasks = kernel.tasks_of(self.pid)
        return {task: kernel.read(self.pid, task, "comm").strip() for task in tasks if task != self.pid}

    def waiting_threads(self) -> dict[int, str]:
        """The hook's waiting threads by id, each with the rank that its name gives.

        A thread that a waiting thread starts has the same name for a while.
        """
        names = self.thread_names()
        return {task: name[len(WAITING_THREAD) :] for task, name in names.items() if name.startswith(WAITING_THREAD)}

    def has_hook(self) -> bool:
        return bool(self.waiting_threads()) or self.has_our_handler()

    def has_our_handler(self) -> bool:
        """True if the process catches OUR_SIGNAL but not the next signal, as a job that catches every signal would."""
        caught = int(kernel.status(self.pid, self.pid).get("SigCgt", "0"), 16)
        return caught >> (OUR_SIGNAL - 1) & 0b11 == 0b01


@dataclasses.dataclass
class Found:
    processes: dict[str, Process]  # By id, as are the entries.
    entries: dict[str, Entry]
    notes: list[str]
    raylets: list[Process]
    has_ray_head: bool


def find(agent_options: AgentOptions, *, with_idle_workers: bool = False) -> Found:
    mine = _of_this_user()
    in_scope = [process for process in mine.values() if _is_in_scope(process, mine, agent_options)]
    raylets = [process for process in in_scope if process.program == "raylet"]
    found = Found({}, {}, [], raylets, any(process.program == "gcs_server" for process in in_scope))
    named = Selector(agent_options.pids).choose(Entry("", pid=pid) for pid in mine) if agent_options.pids else []
    named_processes = [mine[entry.pid] for entry in named]
    candidates = {process.pid: process for process in (*in_scope, *named_processes)}
    plain = []
    sources = {}
    for process in candidates.values():
        if process.is_python and (not is_plumbing(process) or (with_idle_workers and process.is_idle_worker)):
            entry, sources[process.id] = _describe(process)
            if process.has_ended():  # Then its job may not have been read.
                continue
            if agent_options.slurm_jobs or process in named_processes or _looks_like_a_job(process, entry):
                found.processes[process.id] = process
                found.entries[process.id] = entry
            else:
                plain.append(entry)
    _relate(found, mine, sources)
    _label_ray_nodes(found)
    if plain:
        some = ", ".join(f"{entry.name} (pid={entry.pid})" for entry in plain[:_NAMED_IN_A_NOTE])
        what = f"{count(len(plain), 'Python process')} on {socket.gethostname()} with no hook, rank, Ray or torch"
        found.notes.append(f"{what}, such as {some}; name one by its pid")
    return found


def _of_this_user() -> dict[int, Process]:
    found = {}
    for handle in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            is_mine = handle.uids().real == os.getuid()
            if is_mine and handle.status() != psutil.STATUS_ZOMBIE and handle.pid != os.getpid():
                found[handle.pid] = Process(handle)
    return found


def _line_of_descent(process: Process, mine: dict[int, Process]) -> list[Process]:
    line = [process]
    while line[-1].parent_pid in mine and len(line) < 100:
        line.append(mine[line[-1].parent_pid])
    return line


def _is_in_scope(process: Process, mine: dict[int, Process], agent_options: AgentOptions) -> bool:
    """True if this node agent is to list the process. One that has wiped its variables is judged by its parent's."""
    environments = [relative.variables for relative in _line_of_descent(process, mine)]
    theirs = next((variables for variables in environments if "HOME" in variables), {})
    in_slurm = next((variables for variables in environments if "SLURMD_NODENAME" in variables), {})
    if agent_options.slurm_jobs:
        is_here = in_slurm.get("SLURMD_NODENAME") == os.environ.get("SLURMD_NODENAME")
        return is_here and in_slurm.get("SLURM_JOB_ID") in agent_options.slurm_jobs
    if in_slurm.get("SLURM_JOB_ID") in agent_options.other_slurm_jobs:
        return False
    if process.has_own_namespace("uts"):  # It has a host name of its own, as in a container.
        return False
    # People who share an account are told apart by their homes.
    ours = dict(os.environ)
    return theirs.get("HOME") == ours.get("HOME") or ("RAYDBG_HOME" in ours and _home_in(theirs) == _home_in(ours))


def _home_in(variables: dict[str, str]) -> str:
    return unwrap(variables.get("RAYDBG_HOME", ""))


def is_plumbing(process: Process) -> bool:
    is_rays_agent = process.title.startswith(_RAY_TITLE) and process.title.endswith(("Agent", "Head"))
    is_rays = is_rays_agent or process.title.startswith((*_IDLE_TITLES, "ray-dashboard"))
    is_helper = code_paths.is_helper_program(process.command)
    return is_rays or (is_helper and not (process.is_forked and code_paths.is_fork_server(process.command)))


def _looks_like_a_job(process: Process, entry: Entry) -> bool:
    has_framework = "/libtorch" in process.maps or "/_raylet." in process.maps
    return (
        has_framework or entry.rank is not None or node_agent.HOOK in entry.labels or bool(jobs.slurm_id(entry.labels))
    )


def _describe(process: Process) -> tuple[Entry, str]:
    """The process's entry, and the source of its rank: a variable's name, "torch", or "" if it has none."""
    host = socket.gethostname()
    threads = process.waiting_threads()
    variables = process.variables = {**process.variables, **environment.current(process.pid, process.maps)}
    entry = Entry(process.id, name_of(process), "running", host=host, pid=process.pid, process=process.id)
    entry.labels = {label: clip(value, 200) for label, value in jobs.slurm_labels(variables).items()}
    entry.rank, entry.world, source = jobs.rank_from(variables, in_ray=process.is_ray_worker)
    own_rank = next((int(rank) for rank in threads.values() if rank.isdecimal()), None)
    if own_rank is not None and (own_rank != entry.rank or source != "RANK"):
        entry.rank, entry.world, source = own_rank, None, "torch"
    session = 0
    with contextlib.suppress(OSError):
        session = os.getsid(process.pid)
    entry.job = clip(jobs.key_of(variables, host, session), 100)
    host_ranks = jobs.ranks_on_host(variables)
    marks = {
        "local_rank": variables.get("LOCAL_RANK"),
        node_agent.HOOK: "on" if threads or process.has_our_handler() or _asks_for_hook(variables) else "",
        node_agent.NEEDS_BROKER: "yes" if REQUESTING_THREAD in process.thread_names().values() else "",
        node_agent.UNREADABLE: "" if process.namespace("pid") else "yes",
        node_agent.FORKED: "yes" if process.is_forked else "",
        node_agent.OWN_PID: str(process.own_pid) if process.own_pid != process.pid else "",
        node_agent.HOST_RANKS: format_ranges([host_ranks]) if host_ranks else "",
        node_agent.MEETING: jobs.launch_key(variables, host),
        node_agent.RAY_WORKER: "yes" if process.is_ray_worker and not process.is_forked else "",
    }
    entry.labels.update({label: clip(value, 200) for label, value in marks.items() if value})
    return entry, source


def _asks_for_hook(variables: dict[str, str]) -> bool:
    return "raydbg." in variables.get("PYTHONBREAKPOINT", "")


def name_of(process: Process) -> str:
    if process.is_ray_worker:
        return clip(process.title.removeprefix(_RAY_TITLE), 200)
    kind, program = code_paths.program_of(process.command)
    return clip(os.path.basename(program) if program and kind != "-c" else process.program, 200)


def _label_ray_nodes(found: Found) -> None:
    by_namespace: dict[str, list[str]] = {}
    for raylet in found.raylets:
        node = raylet.option("node_id")[: node_agent.RAY_NODE_CHARS]
        by_namespace.setdefault(raylet.namespace("pid"), []).append(node)
    for key, process in found.processes.items():
        if nodes := " ".join(by_namespace.get(process.namespace("pid"), [])).strip():
            found.entries[key].labels[node_agent.RAY_NODES] = nodes


def _relate(found: Found, mine: dict[int, Process], sources: dict[str, str]) -> None:
    """Label each process's parent, and tell ranks from their children and their launchers.

    A child inherits its parent's rank, and a launcher that srun or Kubeflow starts has one of its own. Neither is
    that rank.
    """
    entries = found.entries
    parents = {}
    for key, process in found.processes.items():
        ancestors = (relative.id for relative in _line_of_descent(process, mine)[1:] if relative.id in entries)
        if parent := next(ancestors, None):
            parents[key] = entries[key].labels[node_agent.PARENT] = parent
        elif sources[key] not in ("", "torch") and process.is_forked and not process.waiting_threads():
            entries[key].labels[node_agent.ROLE] = node_agent.CHILD  # Its parent, the rank, has died.
    ranks = {key: (entry.rank, sources[key]) for key, entry in entries.items()}
    for key, parent in parents.items():
        child = entries[key]
        if child.rank is None or node_agent.RAY_WORKER in child.labels:
            continue
        is_torchruns = found.processes[key].is_under_torchrun and not found.processes[parent].is_under_torchrun
        has_parents_rank = ranks[key] == ranks[parent] or (sources[parent] == "torch" and sources[key] != "torch")
        if has_parents_rank and not is_torchruns:
            child.rank = ranks[parent][0]
            child.labels[node_agent.ROLE] = node_agent.CHILD
        elif is_torchruns or sources[parent] not in ("RANK", "torch"):
            ancestor: str | None = parent
            while ancestor is not None and node_agent.RAY_WORKER not in entries[ancestor].labels:
                launcher = entries[ancestor]
                launcher.rank = launcher.world = None
                launcher.job = child.job
                launcher.labels[node_agent.ROLE] = node_agent.LAUNCHER
                ancestor = parents.get(ancestor)
