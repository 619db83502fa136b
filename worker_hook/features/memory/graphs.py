"""Adds what autograd's graphs keep alive to the tensors that a walk has found."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from typing import NamedTuple

from ....common.memory.report import HOST
from ...integrations import buffers_adapter
from ...integrations.torch import graphs_adapter
from . import tree
from .tree import Named
from .walk import UNREADABLE, Visit, Walk

_LEAST_SECONDS_FOR_A_GRAPH = 0.012
_MOST_TURNS = 6
_MANY, _MEASURED_OF_MANY = 8, 3

Counts = dict[str, float]


class _Sum(NamedTuple):
    """The graph of a running sum, which can be too long to read: what each operation adds, from one of them on."""

    for_each_operation: Counts
    oldest: int


class Graphs:
    """Serves all the walks of one sample. A later walk uses the first one's figures for what is estimated."""

    def __init__(self) -> None:
        self._typical: dict[str, Counts] = {}  # One graph of many, by the path of their holder.
        self._sums: dict[str, _Sum] = {}

    def add_to(self, walk: Walk) -> None:
        by_holder: dict[Named, list[Visit]] = {}
        for visit in walk.with_graphs:
            by_holder.setdefault(visit.named, []).append(visit)
        many = [named for named in by_holder if named.counts[tree.GRAPHS] >= _MANY]
        many.sort(key=lambda named: -named.counts[tree.GRAPHS])
        few = [visit for named, visits in by_holder.items() if named not in many for visit in visits]
        unknown = [named for named in many if named.path not in self._typical]
        waiting = [visit for named in unknown for visit in _spread(by_holder[named])] + few
        measured = self._measure_all(walk, waiting)
        for named in unknown:
            graphs = [measured[visit] for visit in by_holder[named] if visit in measured]
            # The first has also been given what they all share.
            if others := graphs[1:] or graphs:
                names = {name for graph in others for name in graph}
                self._typical[named.path] = {
                    name: sum(graph.get(name, 0) for graph in others) / len(others) for name in names
                }
        for named in many:
            _add(named, self._typical.get(named.path, {}), named.counts[tree.GRAPHS])
        for visit in few:
            _add(visit.named, measured.get(visit, {}), 1)

    def _measure_all(self, walk: Walk, waiting: list[Visit]) -> dict[Visit, Counts]:
        reader, measured = graphs_adapter.Reader(), {}
        waiting = waiting[::-1]
        for _ in range(_MOST_TURNS):
            if not waiting:
                break
            with walk.turn() as end:
                if not walk.may_read_graphs:
                    break
                while waiting and time.monotonic() < end - _LEAST_SECONDS_FOR_A_GRAPH:
                    visit = waiting.pop()
                    with contextlib.suppress(*UNREADABLE):
                        measured[visit] = self._measure(walk, reader, visit, end)
        return measured

    def _measure(self, walk: Walk, reader: graphs_adapter.Reader, visit: Visit, deadline: float) -> Counts:
        tensor, path = walk.value_of(visit), visit.named.path
        if not buffers_adapter.is_tensor(type(tensor)) or not graphs_adapter.has_graph(tensor):
            return {}
        is_sum = visit.has_path and graphs_adapter.is_running_sum(tensor)
        graph = reader.read(tensor, 0.0 if is_sum and path in self._sums else deadline)
        totals: Counter[str] = Counter({HOST: graph.nodes * graphs_adapter.NODE_BYTES, tree.OBJECTS: graph.nodes})
        for buffer in graph.buffers:
            totals.update(walk.measure(buffer))
        if not is_sum:
            return dict(totals)
        operations = graph.newest - graph.oldest + 1
        known = self._sums.setdefault(
            path, _Sum({name: size / operations for name, size in totals.items()}, graph.oldest)
        )
        operations = max(graph.newest - known.oldest + 1, 0)
        return {**{name: size * operations for name, size in known.for_each_operation.items()}, tree.RUNNING_SUMS: 1}


def _spread(visits: list[Visit]) -> list[Visit]:
    return visits[:: max(1, len(visits) // _MEASURED_OF_MANY)][:_MEASURED_OF_MANY]


def _add(named: Named, counts: Counts, times: float) -> None:
    for name, amount in counts.items():
        named.add(name, amount * times)
        if name not in tree.NO_PLACES:
            named.add(tree.ESTIMATES, amount * times)
