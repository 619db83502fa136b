"""Rebuilds the values of values.json, each when it is first asked for."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections import deque
from typing import Any, Callable

from ...protocol import snapshots
from ...protocol.codec import build
from ...protocol.errors import ProtocolError
from ...transport.snapshot_file import SnapshotFile
from . import arrays
from .nodes import Node, NotSaved
from .stand_ins import Cut, CutMapping, CutSequence, Instance, Missing, Module, Subclassed

_NUMBERS: dict[str, Callable[[str], Any]] = {"int": functools.partial(int, base=16), "float": float, "complex": complex}
_TEXTS: dict[str, Any] = {"str": str, "bytes": bytes, "bytearray": bytearray}
_DEEPEST = 100  # Of tuples and keys, which cannot be made first and filled later.
_HEAVIEST_KEY = 10_000  # Tuples that share their parts could take for ever to hash.
_MOST_AXES, _LONGEST_NUMBER = 64, 4000
_DAMAGED = Node("missing", why="it is damaged in the file")


class Values:
    """Call it with a value as the file has it."""

    def __init__(self, file: SnapshotFile) -> None:
        self._file, self._raw = file, file.read_json(snapshots.VALUES)
        if not isinstance(self._raw, list):
            raise file.damaged()
        self._nodes: dict[int, Node] = {}
        self._built: dict[int, Any] = {}
        self._weights: dict[int, int] = {}
        self._unfilled: deque[Callable[[], object]] = deque()
        self._read = functools.cache(lambda member: memoryview(file.read(member, snapshots.DATA_BYTES)))

    def __call__(self, saved: Any) -> Any:
        value = self._value(saved, 0)
        while self._unfilled:  # One stays listed until it is done, so that Ctrl-C leaves no container half filled.
            self._unfilled[0]()
            self._unfilled.popleft()
        return value

    def node_of(self, saved: Any) -> Node | None:
        """None for a value that JSON holds as it is."""
        if not isinstance(saved, (list, dict)):
            return None
        if not (
            isinstance(saved, list) and len(saved) == 1 and type(saved[0]) is int and 0 <= saved[0] < len(self._raw)
        ):
            return _DAMAGED
        if saved[0] not in self._nodes:
            try:
                self._nodes[saved[0]] = _checked(build(Node, self._raw[saved[0]]))
            except (ProtocolError, ValueError):
                self._nodes[saved[0]] = _DAMAGED
        return self._nodes[saved[0]]

    def _value(self, saved: Any, depth: int) -> Any:
        if (node := self.node_of(saved)) is None:
            return saved
        if node is _DAMAGED or (depth > _DEEPEST and saved[0] not in self._built):
            return Missing(node if node is _DAMAGED else Node("missing", why="it is nested too deep"), self)
        if saved[0] not in self._built:
            self._built[saved[0]] = Missing(Node("missing", why="it is a tuple or a key that holds itself"), self)
            try:
                self._built[saved[0]] = self._make(node, saved[0], depth + 1)
            except ValueError:
                self._built[saved[0]] = Missing(_DAMAGED, self)
            except BaseException:
                del self._built[saved[0]]
                raise
        return self._built[saved[0]]

    def _make(self, node: Node, number: int, depth: int) -> Any:
        if node.kind in _NUMBERS:
            return self._as_its_class(node, _NUMBERS[node.kind]((node.text or "")[:_LONGEST_NUMBER]))
        if node.kind in _TEXTS:
            text = node.text or ""
            head = text if node.kind == "str" else _TEXTS[node.kind](text, "latin-1")
            return self._as_its_class(node, head) if len(head) == node.length else self._cut(CutSequence, node, head)
        if node.kind in ("list", "tuple", "deque"):
            return self._sequence(node, number, depth)
        if node.kind in ("dict", "set", "frozenset"):
            return self._hashed(node, number, depth)
        if node.kind == "array":
            return self._array(node)._saved_best()
        if node.kind == "object":
            library = arrays.numpy() if node.module == "numpy" else math if node.module == "math" else None
            return library or (Instance if node.roles is None else Module)(node, self)
        return Missing(node if node.kind == "missing" else Node("missing", why="a newer raydbg is needed for it"), self)

    def _sequence(self, node: Node, number: int, depth: int) -> Any:
        saved = node.items or []
        if len(saved) == node.length and node.kind == "tuple":
            made = tuple(self._value(each, depth) for each in saved)
            self._weights[number] = 1 + sum(map(self._weight, saved))
            return self._as_its_class(node, made)
        if len(saved) == node.length:
            return self._filled(self._as_its_class(node, []), saved)
        split = len(saved) - node.tail
        return self._cut(CutSequence, node, self._filled([], saved[:split]), self._filled([], saved[split:]))

    def _filled(self, items: list[Any], saved: list[Any]) -> list[Any]:
        self._unfilled.append(lambda: items.__setitem__(slice(None), [self._value(each, 0) for each in saved]))
        return items

    def _hashed(self, node: Node, number: int, depth: int) -> Any:
        """A key that cannot be rebuilt leaves its container cut."""
        saved_keys = (node.keys if node.kind == "dict" else node.items) or []
        table: dict[Any, Any] = {}
        for saved_key, saved in zip(saved_keys, node.items or []):
            key_node = self.node_of(saved_key)
            try:
                key = self._array(key_node) if key_node and key_node.kind == "array" else self._value(saved_key, depth)
                if self._weight(saved_key) <= _HEAVIEST_KEY:
                    table[key] = saved
            except (TypeError, NotSaved):
                continue
        if node.kind != "dict":
            self._weights[number] = 1 + sum(map(self._weight, saved_keys))
            made = set(table) if node.kind == "set" else frozenset(table)
            return self._as_its_class(node, made) if len(made) == node.length else self._cut(Cut, node, made)
        pairs: dict[Any, Any] = self._as_its_class(node, {}) if len(table) == node.length else {}
        self._unfilled.append(lambda: pairs.update([(key, self._value(saved, 0)) for key, saved in table.items()]))
        return pairs if len(table) == node.length else self._cut(CutMapping, node, pairs)

    def _weight(self, saved: Any) -> int:
        node = self.node_of(saved)
        return 1 if node is None or node is _DAMAGED else self._weights.get(saved[0], 1)

    def _array(self, node: Node) -> arrays.SavedArray:
        def read() -> memoryview:
            data = self._read(node.data) if node.kept else memoryview(b"")
            if len(data) != node.kept * int(node.stored_as[2:]):
                raise self._file.damaged()
            return data

        return arrays.SavedArray(node, self, read)

    def _cut(self, kind: type[Cut], node: Node, head: Any, tail: Any = ()) -> Cut:
        made = kind(node, self)
        made._saved_head, made._saved_tail = head, tail
        return made

    def _as_its_class(self, node: Node, value: Any) -> Any:
        if not node.type and node.kind != "deque":
            return value
        base: Any = type(value)
        made = _subclass(base, re.sub(r"\W", "", node.name, flags=re.ASCII)[:100])(value)
        made._saved_node, made._saved_load, made._saved_base = node, self, base
        return made


@functools.lru_cache(maxsize=1024)
def _subclass(base: Any, name: str) -> Any:
    return type(name, (Subclassed, base), {})


def _checked(node: Node) -> Node:
    """Raises ValueError if its numbers contradict each other."""
    sizes = [node.length, node.rows or 0, node.kept, *node.shape]
    known, items = node.statistics, len(node.items or ())
    figures = () if known is None else (known.min, known.max, known.mean)
    is_sound = (
        len(node.shape) <= _MOST_AXES
        and all(0 <= each < 2**63 for each in sizes)
        and 0 <= node.tail <= items <= node.length
        and node.kept <= math.prod(node.shape) < 2**63
        and (node.stored_as in snapshots.ELEMENTS or not (node.stored_as or node.kept))
        and all(
            each is None or (isinstance(each, (int, float)) and abs(each) <= sys.float_info.max) for each in figures
        )
        and (known is None or (known.min is None) == (known.max is None))
    )
    if not is_sound:
        raise ValueError
    return node
