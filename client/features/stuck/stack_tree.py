"""`raydbg stacks`: the threads of many processes, merged into one tree."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from ....common.formats import count, format_duration
from ....common.text import clip, one_line
from ....protocol import fold, node_agent
from ....protocol.features.stuck.samples import RESOURCES
from ....protocol.ls_entry import Entry, place
from ....protocol.operations import STACKS
from ....protocol.stacks import Frame, RayDemand, Thread
from ...core.brokers.broker_set import BrokerSet
from ...core.formatting import demands
from ...core.formatting.answers import RankLabels, jobs_json
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from . import stacks

_VALUES_SHOWN = 4
_DEMANDS_SHOWN = 20
_NAMES_SHOWN = 4
_RAY_SECONDS = 30.0
_ALIKE_SHARES = 0.25
_Name = Callable[[Iterable[Entry]], str]


@dataclasses.dataclass
class _Node:
    members: dict[str, Entry] = dataclasses.field(default_factory=dict)
    children: dict[str, _Node] = dataclasses.field(default_factory=dict)
    variables: dict[str, dict[str, dict[str, Entry]]] = dataclasses.field(default_factory=dict)
    shares: dict[str, float] = dataclasses.field(default_factory=dict)  # Of a sample, for each member.

    def who(self, name: _Name) -> str:
        """Name the node's members. In a sample, those whose shares are far apart are named apart."""
        runs: list[list[str]] = []
        for key in sorted(self.shares, key=self.shares.__getitem__, reverse=True):
            if not runs or self.shares[runs[-1][0]] - self.shares[key] > _ALIKE_SHARES:
                runs.append([])
            runs[-1].append(key)
        parts = []
        for run in runs:
            high, low = (f"{self.shares[key]:.0%}" for key in (run[0], run[-1]))
            parts.append(f"{name(self.members[key] for key in run)} ({high if low == high else f'{low[:-1]}-{high}'})")
        return ", ".join(parts) or name(self.members.values())


class StackTree:
    def __init__(
        self, brokers: BrokerSet, process_list: ProcessList, *, with_locals: bool, native: bool, seconds: float
    ) -> None:
        entries = {entry.id: entry for entry in process_list.chosen()}
        # One entry stands for each process, however many of its threads are paused.
        processes = {entry.id: entry for entry in job_list.one_for_each_process(entries.values())}
        self.groups: list[tuple[list[Entry], list[Thread], str | None]] = []
        for group in stacks.take(process_list, with_locals=with_locals, native=native, seconds=seconds):
            members = [processes[entry_id] for entry_id in group.ids if entry_id in processes]
            threads = STACKS.result_of(group) or []
            error = group.error or (None if threads else "its answer was unreadable")
            if members:
                self.groups.append((members, threads, error))
        self.left_out = process_list.left_out()
        self._seconds = seconds
        self._uses_of_name = Counter(entry.name for entry in processes.values())
        self._add_ages(process_list)
        self._rank_labels = RankLabels(entry for entry in processes.values() if node_agent.ROLE not in entry.labels)
        clusters = {entry.job.partition("@")[2] for entry in processes.values() if "ray.job_id" in entry.labels}
        read = process_list.node_agents.ray
        self.demands: list[RayDemand] = [demand for key in clusters & read.keys() for demand in read[key].demands]
        self.ray_problem: str | None = None
        answering = (entry for members, _, error in self.groups if error is None for entry in members)
        in_ray = {entry.job.partition("@")[2]: entry for entry in answering if "ray.job_id" in entry.labels}
        for key, entry in in_ray.items():
            if key not in read and process_list.is_linked(entry):  # No node agent got there.
                deadline = max(process_list.deadline, _RAY_SECONDS)
                for answer in brokers.fan_out(RESOURCES.call(None, ids=[entry.id], running=True, deadline=deadline)):
                    self.demands += RESOURCES.result_of(answer) or []
                    self.ray_problem = self.ray_problem or answer.error
        actors = {entry.labels["ray.actor_id"]: entry for entry in entries.values() if "ray.actor_id" in entry.labels}
        for demand in self.demands:
            if entry_of_actor := actors.get(demand.actor_id):
                demand.detail += f", {entry_of_actor.state} as {entry_of_actor.id}"
                if trial := entry_of_actor.labels.get("tune.trial_id"):
                    demand.detail += f", trial {trial}"

    def to_json(self) -> dict[str, Any]:
        processes = [
            {
                "ids": [entry.id for entry in members],
                "ranks": sorted({entry.rank for entry in members if entry.rank is not None}),
                "error": error,
                "threads": [dataclasses.asdict(thread) for thread in threads],
                **jobs_json(fold.answer_by_job(members), self._rank_labels.job_names),
            }
            for members, threads, error in self.groups
        ]
        return {"processes": processes, "ray": [vars(demand) for demand in self.demands], "left_out": self.left_out}

    def render(self) -> str:
        root = _Node()
        for members, threads, _ in self.groups:
            by_id = {entry.id: entry for entry in members}
            for thread in threads:
                _add(root, thread, by_id, is_sampled=bool(self._seconds))
        title = count(sum(len(members) for members, _, _ in self.groups), "process")
        if self._seconds:
            title += f", over {format_duration(self._seconds)}"
        lines = [title, *_branches(root, "", self._name)]
        lines += [f"Not answering: {self._name(members)}: {error}" for members, _, error in self.groups if error]
        lines += [f"Left out: {reason}" for reason in self.left_out]
        return "".join(f"{one_line(line)}\n" for line in (*lines, *self._ray_lines()))

    def _name(self, members: Iterable[Entry]) -> str:
        """Name these processes. Launchers and ranks' children are named apart, to keep the ranks' names short."""
        by_role: dict[str, list[Entry]] = {}
        for entry in members:
            by_role.setdefault(entry.labels.get(node_agent.ROLE, ""), []).append(entry)
        own, children, launchers = (by_role.get(role, []) for role in ("", node_agent.CHILD, node_agent.LAUNCHER))
        ranks = [entry for entry in own if entry.rank is not None]
        names = [self._rank_labels(ranks)] if ranks else []
        if len(ranks) < len(own):
            names.append(self._by_name([entry for entry in own if entry.rank is None]))
        if children:
            parents = self._rank_labels({(entry.job, entry.rank): entry for entry in children}.values())
            names.append(f"{len(children):,} {'child' if len(children) == 1 else 'children'} of {parents}")
        if launchers:
            names.append(count(len(launchers), "launcher"))
        return " and ".join(names)

    def _by_name(self, members: list[Entry]) -> str:
        """Call processes by their names. One gets its id too, if another process has the same name."""
        by_name: dict[str, list[Entry]] = {}
        for entry in members:
            by_name.setdefault(entry.name, []).append(entry)
        texts = []
        for name, alike in list(by_name.items())[:_NAMES_SHOWN]:
            if len(alike) > 1:
                texts.append(f"{name} x {len(alike):,}")
            else:
                texts.append(f"{name} ({alike[0].id})" if self._uses_of_name[name] > 1 else name)
        return ", ".join(texts) + (", ..." if len(by_name) > _NAMES_SHOWN else "")

    def _add_ages(self, process_list: ProcessList) -> None:
        """Say for how long each Ray call has run. Only Ray's tables know that."""
        ages: dict[tuple[str, str], float] = {}
        for task in (task for tables in process_list.node_agents.ray.values() for task in tables.tasks):
            key = task.actor_id, task.name.rpartition(".")[2]
            ages[key] = max(ages.get(key, 0.0), task.age)
        for members, threads, _ in self.groups:
            for thread in filter(lambda thread: thread.call, threads):
                method = thread.call.partition("(")[0]
                if age := max(ages.get((entry.labels.get("ray.actor_id", ""), method), 0.0) for entry in members):
                    thread.call += f", which has run for {format_duration(age)}"

    def _ray_lines(self) -> Iterator[str]:
        if self.ray_problem:
            yield f"Ray did not say what waits for resources: {self.ray_problem}"
        waiting = [demand for demand in self.demands if demand.waiting]
        holders = demands.holders(self.demands, waiting)
        for title, shown in (("Waiting for resources on Ray:", waiting), ("Held by:", holders)):
            if waiting:
                yield from ("", title)
                yield from (f"  {demands.describe(demand)}" for demand in shown[:_DEMANDS_SHOWN])
                if len(shown) > _DEMANDS_SHOWN:
                    yield f"  and {len(shown) - _DEMANDS_SHOWN} more"
        if waiting and not holders:
            yield "  nobody: the cluster may have no such resources"


def _steps(thread: Thread) -> Iterator[tuple[str, dict[str, str]]]:
    """A thread's path in the tree. A run of library frames is one step, named after the call from the user's code."""
    if not any(not frame.library for frame in thread.frames):
        yield "(threads with none of your code)", {}
    if thread.coroutines:
        yield "(coroutines)", {}
    for (library, native), run in itertools.groupby(thread.frames, lambda frame: (frame.library, frame.native)):
        frames: list[Frame] = list(run)
        if native:
            for frame in frames:
                yield f"{clip(frame.function, 100)}  {place(frame.file, frame.line).removesuffix(':0')}", {}
        elif not library:
            for frame in frames:
                yield (
                    f"{frame.function}  {place(frame.file, frame.line)}" if frame.file else frame.function,
                    frame.locals,
                )
        else:
            yield _folded(frames[0], frames[-1]), {}
    if thread.coroutines > 1:
        yield f"({thread.coroutines:,} await here)", {}
    if thread.call:
        yield f"({'the oldest' if thread.coroutines > 1 else 'it'} serves the call {thread.call})", {}
    if thread.paused:
        yield "(paused)", {}
    if thread.holds_gil:
        yield "(holds the GIL)", {}
    if not (thread.ran or thread.paused or thread.coroutines):
        yield "(never woke)", {}


def _folded(first: Frame, last: Frame) -> str:
    first_file, last_file = (frame.file.rpartition("/")[2] for frame in (first, last))
    if first_file != last_file:
        return f"[{first.function} in {first_file} ... {last.function} in {last_file}]"
    return f"[{' ... '.join(dict.fromkeys((first.function, last.function)))} in {last_file}]"


def _add(node: _Node, thread: Thread, members: dict[str, Entry], *, is_sampled: bool) -> None:
    is_sampled = is_sampled and not all(frame.library for frame in thread.frames)
    for label, variables in _steps(thread):
        node = node.children.setdefault(label, _Node())
        node.members.update(members)
        if is_sampled:
            for key in members:
                node.shares[key] = min(1.0, node.shares.get(key, 0) + thread.share)
        for name, value in variables.items():
            node.variables.setdefault(name, {}).setdefault(value, {}).update(members)


def _branches(parent: _Node, margin: str, name: _Name) -> Iterator[str]:
    """The tree's lines. A chain with no fork stays at one depth, and members are named only where they change."""
    nodes = sorted(parent.children.items(), key=lambda item: (item[0].startswith("(threads"), -len(item[1].members)))
    for index, (label, node) in enumerate(nodes):
        last = index == len(nodes) - 1
        inner = margin + ("   " if last else "|  ")
        yield f"{margin}{'`- ' if last else '|- '}{label}  <- {node.who(name)}"
        yield from _variables(node, inner, name)
        while len(node.children) == 1 and next(iter(node.children.values())).members.keys() == node.members.keys():
            ((label, node),) = node.children.items()
            yield f"{inner}{label}"
            yield from _variables(node, inner, name)
        yield from _branches(node, inner, name)


def _variables(node: _Node, margin: str, name: _Name) -> Iterator[str]:
    for variable, by_value in node.variables.items():
        ordered = sorted(by_value.items(), key=lambda item: -len(item[1]))
        texts = [f"{value} ({name(members.values())})" for value, members in ordered[:_VALUES_SHOWN]]
        rest = f"; and {len(ordered) - _VALUES_SHOWN} more" if len(ordered) > _VALUES_SHOWN else ""
        yield f"{margin}    {clip(variable, 40)} = {ordered[0][0] if len(ordered) == 1 else '; '.join(texts)}{rest}"
