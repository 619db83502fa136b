"""Walks from the user's variables through what they refer to, and counts each object once, under its nearest name.

The job must never find that we hold one of its values: it may be a batch away from its limit, and `ndarray.resize`
fails on an array with another reference. So the walk works in turns, during which no other thread runs, and between
them it holds nothing. Its queue has only the way to each value, which it follows anew in the next turn.
"""

from __future__ import annotations

import contextlib
import heapq
import sys
import time
from collections.abc import Iterator
from functools import partial
from types import TracebackType
from typing import Any, Union

from ....common.errors import ErrorCode, RaydbgError
from ....common.memory.report import HOST, OBJECT_STORE
from ...integrations import buffers_adapter
from ...integrations.buffers_adapter import Buffer
from ...integrations.ray import adapter
from ...integrations.torch import graphs_adapter
from ...runtime import threads
from ...runtime.undisturbed import Undisturbed
from . import mappings, tree
from .mappings import Backing, Mappings
from .objects import Child, Form, Lister, Listing
from .sampling import Part, Plan
from .scopes import Scope, Scopes
from .tree import Named

_TURN_SECONDS = 0.018
_UNDISTURBED_SECONDS = 0.15  # It must outlast a turn in which the kernel throttles the cgroup, for a period of 0.1 s.
_LONGEST_WAIT_FOR_BACKWARD = 0.3  # Seconds, in one walk.
_DEEPEST = 50
_LEAST_NAMED = 10_000  # Bytes.
# How many of a container's items are measured: early in a walk, late in it, and inside another sample.
_EARLY_PICKS, _LATE_PICKS, _NESTED_PICKS = 256, 32, 8
_OUR_REFERENCES = 3
_FEW_OWNERS = 3  # More are taken to be the other items of the same container.
_NAMED_TWICE = 2  # The extra distance of `.__class__`, which mostly has a name of its own.
_LEAST_SHARES = {Form.SEQUENCE: 0.6, Form.DICT: 0.3, Form.TENSOR: 2.0, Form.ARRAY: 2.0}
_LEAST_SHARE_OF_ATTRIBUTE = 0.05
# What reading an object can raise if it changes meanwhile, or is half built.
UNREADABLE = (AttributeError, LookupError, RuntimeError, TypeError, ValueError)

# Finds a child again in its parent: the step to it, or else its class's id and its number among those of that class.
Key = Union[str, tuple[int, int]]


class Visit:
    """The way to one value."""

    __slots__ = ("depth", "distance", "has_path", "in_traceback", "key", "named", "parent", "parts", "weight")

    def __init__(self, parent: Visit | Scope, key: Key, named: Named, weight: float, distance: int) -> None:
        self.parent, self.key = parent, key
        self.named, self.has_path = named, False  # Its own entry in the tree, or else that of what holds it.
        self.weight, self.distance = weight, distance
        self.depth: int = parent.depth + 1 if isinstance(parent, Visit) else 0
        self.in_traceback: bool = isinstance(parent, Visit) and parent.in_traceback
        self.parts: list[Part] | None = None


class Walk:
    def __init__(self, scopes: Scopes, plan: Plan, most_objects: int) -> None:
        self.root = Named("", "")
        self.with_graphs: list[Visit] = []
        self.is_cut = self.lacks_gradients = False
        self._scopes, self._plan, self._most_objects = scopes, plan, most_objects
        self._lister, self._mappings = Lister(scopes.is_users_class), Mappings()
        self._queue: list[tuple[int, int, Visit]] = []
        self._seen: set[int] = set()
        self._seen_buffers: set[tuple[str, int]] = set()
        self._queued = self._looked_at = 0
        self._waited = 0.0
        # Only these refer to the job's values: the first during a turn, and the others until just after it.
        self._children: dict[Visit, dict[Key, object]] = {}
        self._object_refs: list[tuple[Visit, Any]] = []
        self._in_arrow: list[tuple[Visit, Any]] = []

    def run(self, deadline: float) -> None:
        with self.turn() as end:
            self._seen = self._scopes.boundaries()
            for scope in self._scopes.current():
                self._push(Visit(scope, "", self.root, 1.0, scope.distance))
            self._visit_until(end)
        while self._has_more and time.monotonic() < deadline:
            with self.turn() as end:
                self._visit_until(end)
        for _, _, visit in self._queue:
            self._leave_unread(visit)
        self._queue.clear()

    def finish(self) -> Named:
        self.root.add_up(_LEAST_NAMED)
        return self.root

    @contextlib.contextmanager
    def turn(self) -> Iterator[float]:
        """Only in this block may the job's values be held. Gives the time by which it should end."""
        while True:
            began = time.monotonic()
            with Undisturbed(_UNDISTURBED_SECONDS), buffers_adapter.without_torch_function():
                if threads.is_exiting():
                    raise RaydbgError("it has ended", ErrorCode.ENDED)
                self._lister.reads_gradients = not graphs_adapter.is_in_backward()
                if self.may_read_graphs or self._waited > _LONGEST_WAIT_FOR_BACKWARD:
                    try:
                        yield time.monotonic() + _TURN_SECONDS
                    finally:
                        self._children.clear()
                    break
            self._waited += time.monotonic() - began
        self._measure_the_rest()

    @property
    def may_read_graphs(self) -> bool:
        """False in a turn during a backward pass."""
        return self._lister.reads_gradients

    def value_of(self, visit: Visit) -> Any:
        """What is at that place now. Raises KeyError if nothing is."""
        parent = visit.parent
        assert isinstance(parent, Visit)
        if parent not in self._children:
            self._children[parent] = _by_key(self._list(parent)[1].children)
        return self._children[parent][visit.key]

    def measure(self, buffer: Buffer) -> dict[str, int]:
        """What a buffer adds to the counts. Nothing if it has been counted."""
        if (key := (buffer.place, buffer.address)) in self._seen_buffers and buffer.address:
            return {}
        self._seen_buffers.add(key)
        if buffer.place != HOST:
            return {buffer.place: buffer.size}
        backing = self._mappings.backing_at(buffer.address)
        if backing is Backing.FILE:  # The kernel can drop it, and the row for files has what it has not.
            return {}
        if backing is Backing.OBJECT_STORE:
            return {OBJECT_STORE: buffer.size}
        size = buffer.size if buffer.is_scattered else mappings.resident_bytes(buffer.address, buffer.size)
        in_shared_memory = size if backing is Backing.SHARED_MEMORY else 0
        return {HOST: size, tree.UNWRITTEN: buffer.size - size, tree.IN_SHARED_MEMORY: in_shared_memory}

    @property
    def _has_more(self) -> bool:
        return bool(self._queue) and self._looked_at < self._most_objects

    def _visit_until(self, end: float) -> None:
        while self._has_more:
            visit = heapq.heappop(self._queue)[2]
            try:
                self._visit(visit)
            except UNREADABLE:
                visit.named.add(tree.UNREAD, 1)
            if time.monotonic() > end:
                return

    def _leave_unread(self, visit: Visit) -> None:
        visit.named.add(tree.UNREAD, 1)
        self.is_cut = True

    def _measure_the_rest(self) -> None:
        """Ray and Arrow let other threads run while they answer, so they are asked once all else has been let go."""
        refs, self._object_refs = self._object_refs, []
        sizes = adapter.object_sizes([ref for _, ref in refs]) if refs else {}
        for visit, ref in refs:
            visit.named.add(OBJECT_STORE, visit.weight * sizes.pop(ref, 0))
        while self._in_arrow:
            visit, value = self._in_arrow.pop()
            with contextlib.suppress(*UNREADABLE):
                for buffer in buffers_adapter.arrow_buffers(value):
                    self._count(visit, self.measure(buffer), visit.weight)

    def _push(self, visit: Visit) -> None:
        self._queued += 1
        heapq.heappush(self._queue, (visit.distance, self._queued, visit))

    def _list(self, visit: Visit) -> tuple[Any, Listing]:
        if isinstance(visit.parent, Scope):
            listing = Listing()
            listing.children = [(visit.parent.prefix + name, value, 1.0) for name, value in visit.parent.read()]
            return None, listing
        value = self.value_of(visit)
        return value, self._lister.list(value, partial(self._choose, visit, id(value)), with_steps=visit.has_path)

    def _choose(self, visit: Visit, identity: int, length: int) -> list[Part]:
        if visit.parts is None:
            most = _EARLY_PICKS if self._looked_at < self._most_objects / 3 else _LATE_PICKS
            is_nested = visit.weight > 1
            visit.parts = self._plan.parts(identity, length, _NESTED_PICKS if is_nested else most, is_nested=is_nested)
        return visit.parts

    def _visit(self, visit: Visit) -> None:
        value, listing = self._list(visit)
        if isinstance(visit.parent, Visit):
            self._count_own(visit, value, listing)
        queued = self._queued
        children = _by_key(listing.children)
        for place, (key, child) in enumerate(zip(children, listing.children)):
            if id(child[1]) not in self._seen:
                self._add_child(visit, child, key, is_member=place < listing.members)
        self._looked_at += len(listing.children)
        if self._queued > queued:
            self._children[visit] = children

    def _count_own(self, visit: Visit, value: Any, listing: Listing) -> None:
        kind, named = self._lister.kind_of(value), visit.named
        size = listing.extra_bytes
        if listing.own_dict is not None and id(listing.own_dict) not in self._seen:
            self._seen.add(id(listing.own_dict))
            size += dict.__sizeof__(listing.own_dict)
        self._count(visit, {HOST: size}, visit.weight)
        for buffer in listing.buffers:
            counts = self.measure(buffer)
            if kind.form is Form.TENSOR and named.is_member:
                counts[tree.IN_PARAMETERS] = counts.get(buffer.place, 0)
            self._count(visit, counts, _shared_among(buffer.owners, visit.weight))
        if kind.form is Form.OBJECT_REF:
            self._object_refs.append((visit, value))
        elif kind.form is Form.ARROW:
            self._in_arrow.append((visit, value))
        elif kind.form is Form.TENSOR and graphs_adapter.has_graph(value):
            named.add(tree.GRAPHS, visit.weight)
            self.with_graphs.append(visit)
        elif kind.name == "Parameter" and not self._lister.reads_gradients:
            self.lacks_gradients = True
        visit.in_traceback |= kind.type is TracebackType
        if visit.has_path:
            named.length, named.capacity = listing.length, listing.capacity
            named.least_share = 2.0 if kind.is_opaque else _LEAST_SHARES.get(kind.form, _LEAST_SHARE_OF_ATTRIBUTE)

    def _add_child(self, parent: Visit, child: Child, key: Key, *, is_member: bool) -> None:
        step, value, weight = child
        kind = self._lister.kind_of(value)
        weight *= parent.weight
        if weight > 1:
            weight = _shared_among(sys.getrefcount(value) - _OUR_REFERENCES, weight)
        is_leaf, size = self._lister.is_leaf(value, kind), 0 if kind.form is Form.CLASS else kind.size_of(value)
        self._seen.add(id(value))
        distance = parent.distance + 1 + (_NAMED_TWICE if step == ".__class__" else 0)
        visit = Visit(parent, key, parent.named, weight, distance)
        has_steps = parent.has_path or isinstance(parent.parent, Scope)
        if step is not None and has_steps and (size >= _LEAST_NAMED or not is_leaf):
            start = parent.parent if isinstance(parent.parent, Scope) else parent.named
            visit.named, visit.has_path = Named(parent.named.path + step, start.function, kind.name, start.thread), True
            visit.named.is_member, visit.named.identity = is_member, id(value)
            parent.named.children.append(visit.named)
        self._count(visit, {HOST: size, tree.OBJECTS: 1}, weight)
        if not is_leaf and visit.depth < _DEEPEST:
            self._push(visit)
        elif not is_leaf:
            self._leave_unread(visit)

    def _count(self, visit: Visit, counts: dict[str, int], weight: float) -> None:
        totals = visit.named.counts
        for name, amount in counts.items():
            totals[name] += round(amount * weight)
        size = round(weight * sum(amount for name, amount in counts.items() if name not in tree.NO_PLACES))
        if weight > 1:
            totals[tree.ESTIMATES] += size
        if visit.in_traceback:
            totals[tree.IN_TRACEBACKS] += size


def _by_key(children: list[Child]) -> dict[Key, object]:
    """A bare position would not do: that of an object's referent shifts when the object gets a `__dict__`."""
    found: dict[Key, object] = {}
    numbers: dict[int, int] = {}
    for step, value, _ in children:
        if step is None or step in found:
            kind = id(type(value))
            numbers[kind] = numbers.get(kind, 0) + 1
            found[kind, numbers[kind]] = value
        else:
            found[step] = value
    return found


def _shared_among(owners: int, weight: float) -> float:
    """How many a sampled value stands for. If a million items refer to one string, there is still only one."""
    return weight if owners <= _FEW_OWNERS else max(1.0, weight / owners)
