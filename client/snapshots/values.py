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
from .containers import Cut, CutArray, CutMapping, CutSequence, Subclassed
from .nodes import Node, NotSaved
from .stand_ins import Instance, Missing, Module

_NUMBERS: dict[str, Callable[[str], Any]] = {"int": functools.partial(int, base=16), "float": float, "complex": complex}
_TEXTS: dict[str, Any] = {"str": str, "bytes": bytes, "bytearray": bytearray}
_NUMPYS_NUMBER = re.compile(r"numpy\.(bool_?|u?int(8|16|32|64)|float(16|32|64)|complex(64|128))")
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
        self._classes: dict[str, Instance] = {}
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
            except (ValueError, OverflowError, TypeError):
                self._built[saved[0]] = Missing(_DAMAGED, self)
            except BaseException:
                del self._built[saved[0]]
                raise
        return self._built[saved[0]]

    def _make(self, node: Node, number: int, depth: int) -> Any:
        if node.kind in _NUMBERS:
            parsed = _NUMBERS[node.kind]((node.text or "")[:_LONGEST_NUMBER])
            if _NUMPYS_NUMBER.fullmatch(node.type):
                return arrays.scalar(node.name.rstrip("_"), parsed)
            return self._as_its_class(node, parsed)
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
            return library or _subclass(node.name, Instance if node.roles is None else Module)(node, self)
        return Missing(node if node.kind == "missing" else Node("missing", why="a newer raydbg is needed for it"), self)

    def _sequence(self, node: Node, number: int, depth: int) -> Any:
        saved = node.items or []
        if len(saved) == node.length and node.kind == "tuple":
            made = tuple(self._value(each, depth) for each in saved)
            self._weights[number] = 1 + sum(map(self._weight, saved))
            return self._as_its_class(node, made)
        is_array = node.type.startswith("numpy.")
        if len(saved) == node.length and not is_array:
            return self._filled(self._as_its_class(node, []), saved)
        split = len(saved) - node.tail
        return self._cut(
            CutArray if is_array else CutSequence,
            node,
            self._filled([], saved[:split]),
            self._filled([], saved[split:]),
        )

    def _filled(self, items: list[Any], saved: list[Any]) -> list[Any]:
        self._unfilled.append(lambda: items.__setitem__(slice(None), [self._value(each, 0) for each in saved]))
        return items

    def _hashed(self, node: Node, number: int, depth: int) -> Any:
        """It is Python's own only if all its keys are there, and compare as they did."""
        saved_keys = (node.keys if node.kind == "dict" else node.items) or []
        saved_keys, saved = saved_keys[: len(node.items or ())], (node.items or [])[: len(saved_keys)]
        keys = [self._key(each, depth) for each in saved_keys]
        self._weights[number] = 1 + sum(map(self._weight, saved_keys))
        try:
            is_whole = all(self._weight(each) <= _HEAVIEST_KEY for each in saved_keys) and len(set(keys)) == node.length
        except (TypeError, NotSaved):
            is_whole = False
        if node.kind != "dict":
            kind = set if node.kind == "set" else frozenset
            return self._as_its_class(node, kind(keys)) if is_whole else self._cut(Cut, node, keys)
        if not is_whole:
            mapping = CutMapping(node, self)
            mapping._saved_head, mapping._saved_values = keys, self._filled([], saved)
            return mapping
        pairs = self._as_its_class(node, {})
        self._unfilled.append(lambda: pairs.update(zip(keys, [self._value(each, 0) for each in saved])))
        return pairs

    def _key(self, saved: Any, depth: int) -> Any:
        """An optimizer's state has tensors for keys, whose data need not be read."""
        node = self.node_of(saved)
        return self._array(node) if node and node.kind == "array" else self._value(saved, depth)

    def class_named(self, name: str) -> Any:
        """What stands for the job's class of this name: the one that its variables hold, if they do."""
        wanted = f"<class '{name}'>"
        held = (
            number for number, each in enumerate(self._raw) if isinstance(each, dict) and each.get("text") == wanted
        )
        if (number := next(held, None)) is not None:
            return self([number])
        return self._classes.setdefault(name, Instance(Node("object", "type", text=wanted, plain=True), self))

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
        made = _subclass(node.name, Subclassed, base)(value)
        made._saved_node, made._saved_load, made._saved_base = node, self, base
        return made


@functools.lru_cache(maxsize=1024)
def _subclass(name: str, *bases: Any) -> Any:
    return type(re.sub(r"\W", "", name, flags=re.ASCII)[:100], bases, {})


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
