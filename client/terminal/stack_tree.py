"""`raydbg stacks`: the threads of many processes, merged into one tree."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import Any

from ...protocol import fold
from ...protocol.codec import build
from ...protocol.errors import ProtocolError
from ...protocol.ls_entry import Entry, place
from ...protocol.spelling import count
from ...protocol.stacks import Frame, RayDemand, Thread
from ...protocol.text import clip, one_line
from ..api import Client
from ..formatting.answers import Namer, jobs_json

_VALUES_SHOWN = 4
_DEMANDS_SHOWN = 20
_RAY_SECONDS = 30.0


@dataclasses.dataclass
class _Node:
    members: dict[str, Entry] = dataclasses.field(default_factory=dict)
    children: dict[str, _Node] = dataclasses.field(default_factory=dict)
    variables: dict[str, dict[str, dict[str, Entry]]] = dataclasses.field(default_factory=dict)


class Report:
    def __init__(self, client: Client, selector: str | None, *, with_locals: bool, deadline: float) -> None:
        entries = {entry.id: entry for entry in client.ls(selector, running=True)}
        # One entry stands for each process, however many of its threads are paused.
        processes = {entry.id: entry for entry in {each.process: each for each in entries.values()}.values()}
        self.groups: list[tuple[list[Entry], list[Thread], str | None]] = []
        for group in client.stacks(selector, locals=with_locals, deadline=deadline):
            members = [processes[each] for each in group.ids if each in processes]
            threads, error = _parsed(Thread, group.value), group.error
            if members:
                self.groups.append((members, threads, error or (None if threads else "its answer was unreadable")))
        self._name = Namer(processes.values())
        self.demands: list[RayDemand] = []
        self.ray_problem: str | None = None
        answering = (entry for members, _, error in self.groups if error is None for entry in members)
        for entry in {each.job.partition("@")[2]: each for each in answering if "ray.job_id" in each.labels}.values():
            answer = client.call("resources", f"id={entry.id}", running=True, deadline=max(deadline, _RAY_SECONDS))[0]
            self.demands += _parsed(RayDemand, answer.value)
            self.ray_problem = self.ray_problem or answer.error
        actors = {entry.labels["ray.actor_id"]: entry for entry in entries.values() if "ray.actor_id" in entry.labels}
        for demand in self.demands:
            if entry_of_actor := actors.get(demand.actor_id):
                trial = entry_of_actor.labels.get("tune.trial_id")
                demand.detail += f", {entry_of_actor.state} as {entry_of_actor.id}" + f", trial {trial}" * bool(trial)

    def to_json(self) -> dict[str, Any]:
        processes = [
            {
                "ids": [entry.id for entry in members],
                "ranks": sorted({entry.rank for entry in members if entry.rank is not None}),
                "error": error,
                "threads": [dataclasses.asdict(thread) for thread in threads],
                **jobs_json(fold.answer_by_job(members), self._name.job_names),
            }
            for members, threads, error in self.groups
        ]
        return {"processes": processes, "ray": [vars(each) for each in self.demands]}

    def render(self) -> str:
        root = _Node()
        for members, threads, _ in self.groups:
            for thread in threads:
                _add(root, thread, {entry.id: entry for entry in members})
        lines = [count(sum(len(members) for members, _, _ in self.groups), "process"), *_branches(root, "", self._name)]
        lines += [f"Not answering: {self._name(members)}: {error}" for members, _, error in self.groups if error]
        return "".join(f"{one_line(line)}\n" for line in (*lines, *self._ray_lines()))

    def _ray_lines(self) -> Iterator[str]:
        if self.ray_problem:
            yield f"Ray did not say what waits for resources: {self.ray_problem}"
        waiting = [each for each in self.demands if each.waiting]
        wanted = {name for each in waiting for name in each.resources}
        holders = [each for each in self.demands if not each.waiting and wanted & each.resources.keys()]
        for title, demands in (("Waiting for resources on Ray:", waiting), ("Held by:", holders)):
            if waiting:
                yield from ("", title)
                yield from (f"  {_describe(each)}" for each in demands[:_DEMANDS_SHOWN])
                if len(demands) > _DEMANDS_SHOWN:
                    yield f"  and {len(demands) - _DEMANDS_SHOWN} more"
        if waiting and not holders:
            yield "  nobody: the cluster may have no such resources"


def _parsed(kind: Any, text: str | None) -> list[Any]:
    try:
        return [build(kind, each) for each in json.loads(text or "[]")]
    except (ValueError, TypeError, RecursionError, ProtocolError):
        return []


def _describe(demand: RayDemand) -> str:
    amounts = ", ".join(f"{amount:g} {name}" for name, amount in demand.resources.items())
    times = f" x {demand.count}" if demand.count > 1 else ""
    return f"{demand.kind} {demand.name}{times}: {amounts}" + f" ({demand.detail})" * bool(demand.detail)


def _steps(thread: Thread) -> Iterator[tuple[str, dict[str, str]]]:
    """A run of library frames becomes one step, named after the call that the user's code made."""
    if not any(not frame.library for frame in thread.frames):
        yield "(threads with none of your code)", {}
    for library, run in itertools.groupby(thread.frames, lambda frame: frame.library):
        frames: list[Frame] = list(run)
        if not library:
            for each in frames:
                yield f"{each.function}  {place(each.file, each.line)}" if each.file else each.function, each.locals
        else:
            ends = dict.fromkeys(each.function for each in (frames[0], frames[-1]))
            yield f"[{' ... '.join(ends)} in {frames[0].file.rpartition('/')[2]}]", {}
    if thread.paused:
        yield "(paused)", {}


def _add(node: _Node, thread: Thread, members: dict[str, Entry]) -> None:
    for label, variables in _steps(thread):
        node = node.children.setdefault(label, _Node())
        node.members.update(members)
        for name, value in variables.items():
            node.variables.setdefault(name, {}).setdefault(value, {}).update(members)


def _branches(parent: _Node, margin: str, name: Namer) -> Iterator[str]:
    """A chain with no fork stays at one depth, and members are named only where they change."""
    nodes = sorted(parent.children.items(), key=lambda item: (item[0].startswith("(threads"), -len(item[1].members)))
    for index, (label, node) in enumerate(nodes):
        last = index == len(nodes) - 1
        inner = margin + ("   " if last else "|  ")
        yield f"{margin}{'`- ' if last else '|- '}{label}  <- {name(node.members.values())}"
        yield from _variables(node, inner, name)
        while len(node.children) == 1 and next(iter(node.children.values())).members.keys() == node.members.keys():
            ((label, node),) = node.children.items()
            yield f"{inner}{label}"
            yield from _variables(node, inner, name)
        yield from _branches(node, inner, name)


def _variables(node: _Node, margin: str, name: Namer) -> Iterator[str]:
    for variable, values in node.variables.items():
        ordered = sorted(values.items(), key=lambda item: -len(item[1]))
        texts = [f"{value} ({name(members.values())})" for value, members in ordered[:_VALUES_SHOWN]]
        rest = f"; and {len(ordered) - _VALUES_SHOWN} more" if len(ordered) > _VALUES_SHOWN else ""
        yield f"{margin}    {clip(variable, 40)} = {ordered[0][0] if len(ordered) == 1 else '; '.join(texts)}{rest}"
