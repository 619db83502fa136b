"""Walks from the user's variables through what they refer to, and counts each object once, under its nearest name.

The job runs on meanwhile, and may be a batch away from its limit, so the walk must not keep what the job has dropped.
It works in turns, each shorter than Python's switch interval, and between them it holds none of the job's values. Its
queue has only the way to each value, which it follows anew in the next turn.
"""

from __future__ import annotations

import contextlib
import heapq
import sys
import time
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
from . import mappings, tree
from .mappings import Backing, Mappings
from .objects import Child, Form, Lister, Listing
from .sampling import Part, Plan
from .scopes import Scope, Scopes
from .tree import Named

_SHARE_OF_SWITCH_INTERVAL, _LONGEST_TURN = 0.7, 0.004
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
        self._seen = scopes.boundaries()
        self._seen_buffers: set[tuple[str, int]] = set()
        self._queued = self._looked_at = 0
        self._waited = 0.0
        # Only these two refer to the job's values, and only during a turn.
        self._children: dict[Visit, dict[Key, object]] = {}
        self._object_refs: list[tuple[Visit, Any]] = []

    def run(self, deadline: float) -> None:
        for scope in self._scopes.current():
            self._push(Visit(scope, "", self.root, 1.0, scope.distance))
        while self._queue and self._looked_at < self._most_objects and time.monotonic() < deadline:
            self._lister.reads_gradients = self.await_turn()
            try:
                with buffers_adapter.without_torch_function():
                    self._take_turn()
            finally:
                self.let_go()
        self.is_cut |= bool(self._queue)
        self._queue.clear()

    def finish(self) -> Named:
        self.root.add_up(_LEAST_NAMED)
        return self.root

    def await_turn(self) -> bool:
        """Give up the GIL and take it anew, to have it for a whole switch interval. False during a backward pass."""
        while True:
            began = time.monotonic()
            time.sleep(0.0001)
            if threads.is_exiting():
                raise RaydbgError("it has ended", ErrorCode.ENDED)
            if not graphs_adapter.is_in_backward():
                return True
            if self._waited > _LONGEST_WAIT_FOR_BACKWARD:
                return False
            time.sleep(0.002)
            self._waited += time.monotonic() - began

    def let_go(self) -> None:
        self._children.clear()
        refs, self._object_refs = self._object_refs, []
        sizes = adapter.object_sizes([ref for _, ref in refs]) if refs else {}  # This lets other threads run.
        for visit, ref in refs:
            visit.named.add(OBJECT_STORE, visit.weight * sizes.pop(ref, 0))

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

    def _take_turn(self) -> None:
        end = time.monotonic() + min(_LONGEST_TURN, _SHARE_OF_SWITCH_INTERVAL * sys.getswitchinterval())
        while self._queue and self._looked_at < self._most_objects:
            with contextlib.suppress(*UNREADABLE):
                self._visit(heapq.heappop(self._queue)[2])
            if time.monotonic() > end:
                return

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
            visit.parts = self._plan.parts(identity, length, most if visit.weight == 1 else _NESTED_PICKS)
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
            function = parent.parent.function if isinstance(parent.parent, Scope) else parent.named.function
            visit.named, visit.has_path = Named(parent.named.path + step, function, kind.name), True
            visit.named.is_member = is_member
            parent.named.children.append(visit.named)
        self._count(visit, {HOST: size, tree.OBJECTS: 1}, weight)
        if not is_leaf and visit.depth < _DEEPEST:
            self._push(visit)
        elif not is_leaf:
            self.is_cut = True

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
