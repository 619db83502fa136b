"""Turns the job's values into the table of values.json, the nearest to the failure first, until a budget is spent.

A value's distance grows with each step from a frame's variable, and least along the names on the line that failed.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import time
from collections.abc import Iterable
from typing import Any

from ...protocol.snapshots import Node, Value
from ..frameworks import values_adapter
from ..frameworks.arrays_adapter import NumpyArray, TorchTensor
from ..support import guard
from . import arrays, credentials
from .classes import Class

_MOST_NODES, _MOST_ITEMS, _MOST_CHARS, _SECONDS = 20_000, 200_000, 2_000_000, 2.0
_INLINE_CHARS, _LONGEST_TEXT, _WIDEST_INT = 200, 100_000, 12_000
_NAMED_STEP, _STEP = 1, 3
_NEAR = 12  # A container that is further than this keeps a tenth as many items.
_SCALARS_KEPT, _OTHERS_KEPT = 10_000, 2000
_SCALARS = set(map(id, (bool, int, float, str, type(None))))
_NAMED_AS_SECRET, _SHAPED_AS_SECRET = "its name is that of a credential", "it looks like a credential, or holds one"


class Values:
    """`named` has the words on the lines at which the innermost frames stand."""

    def __init__(self, secrets: credentials.Credentials, named: set[str]) -> None:
        self.nodes: list[Node] = []
        self._secrets, self._named = secrets, named
        self._classes: dict[int, Class] = {}
        self._seen: dict[int, tuple[Value, object]] = {}  # By id. Holding the value keeps that from being used again.
        self._distances: dict[int, int] = {}  # Of the nodes whose parts have not been read.
        self._queue: list[tuple[int, int]] = []
        self._parts_of: dict[int, tuple[Any, Any]] = {}  # For those: the value, and what holds its items.
        self._arrays: dict[int, arrays.Found] = {}
        self._holders: list[Any] = []  # Every list and dict of the file that may have a string in it.
        self._texts: list[tuple[Node, Any]] = []
        self._items = self._chars = 0

    def by_name(self, pairs: Iterable[tuple[str, object]], distance: int) -> dict[str, Value]:
        found: dict[str, Value] = {}
        self.add_to(found, pairs, distance)
        self._items, self._chars = self._items + len(found), self._chars + sum(map(len, found))
        self._holders.append(found)
        return found

    def add_to(self, names: dict[str, Value], pairs: Iterable[tuple[str, object]], distance: int) -> None:
        """`names` is what `by_name` gave."""
        names.update({name: self._add(each, distance + self._step(name), name) for name, each in pairs})

    def finish(self) -> list[arrays.Found]:
        """Read the parts of what has been added. Gives the arrays, whose data is still to be read."""
        deadline = time.monotonic() + _SECONDS
        while self._queue and self._has_room() and time.monotonic() < deadline:
            distance, number = heapq.heappop(self._queue)
            if self._distances.pop(number, None) is not None:
                try:
                    self._read_parts(self.nodes[number], *self._parts_of.pop(number), distance)
                except Exception as error:
                    self.nodes[number]["why"] = f"reading it raised {guard.describe_fault(error)}"
        self._drop_credentials()
        return list(self._arrays.values())

    def _has_room(self) -> bool:
        return len(self.nodes) < _MOST_NODES and self._items < _MOST_ITEMS and self._chars < _MOST_CHARS

    def _step(self, name: str) -> int:
        return _NAMED_STEP if name in self._named else _STEP

    def _new(self, node: Node) -> Value:
        self.nodes.append(node)
        return [len(self.nodes) - 1]

    def _missing(self, why: str) -> Value:
        return self._new({"kind": "missing", "why": why})

    def _add(self, value: Any, distance: int, name: str = "") -> Value:
        kind = type(value)
        if value is None or kind is bool:
            return value
        try:
            if id(kind) not in _SCALARS and (inner := self._wrapped_in(value)) and not _is_container(inner[0]):
                return self._add(inner[0], distance, name)
            if name and self._secrets.is_named_as_one(name, value):
                return self._missing(_NAMED_AS_SECRET)
            if (kind is int and value.bit_length() < 64) or (kind is float and value - value == 0):
                return value
            if kind is str and len(value) <= _INLINE_CHARS:
                self._chars += len(value)
                return value
            if id(value) not in self._seen:
                self._seen[id(value)] = self._start(value, distance), value
        except Exception as error:
            return self._missing(f"reading it raised {guard.describe_fault(error)}")
        found = self._seen[id(value)][0]
        if type(found) is list:
            self._come_closer(found[0], distance)
        return found

    def _come_closer(self, number: int, distance: int) -> None:
        if distance < self._distances.get(number, 0):
            self._distances[number] = distance
            heapq.heappush(self._queue, (distance, number))
        if number in self._arrays and distance < self._arrays[number].distance:
            self._arrays[number] = self._arrays[number]._replace(distance=distance)

    def _class_of(self, value: object) -> Class:
        kind = type(value)
        if id(kind) not in self._classes:
            self._classes[id(kind)] = Class(kind)
        return self._classes[id(kind)]

    def _wrapped_in(self, value: object) -> list[Any]:
        """The one value that an object such as a UserDict stands for, if it is such."""
        kind = self._class_of(value)
        name = None if kind.base else values_adapter.contents_attribute(kind.lineage)
        return [own[name]] if name and name in (own := kind.own_attributes(value)) else []

    def _start(self, value: Any, distance: int) -> Value:
        """Make its node, with all that needs no other value."""
        kind = self._class_of(value)
        if "os._Environ" in kind.lineage:
            return self._missing("the environment often holds credentials")
        node: Node = {} if kind.is_builtin else {"type": kind.name}
        holder: Any = None
        if "enum.Enum" in kind.lineage and kind.base:
            node["string"] = kind.describe(value).get("text")
        if "numpy.generic" in kind.lineage and kind.base is None and _is_numpys_number(kind, value):
            number = kind.lineage["numpy.generic"].item(value)
            return self._new({**node, **_number(number, int if type(number) is bool else type(number))})
        if kind.base in (int, float, complex):
            node.update(_number(value, kind.base))
            if kind.is_builtin or "numpy.generic" in kind.lineage:
                return self._new(node)
        elif "numpy.ndarray" in kind.lineage or "torch.Tensor" in kind.lineage:
            holder = _start_array(node, value, kind)
        elif kind.base in (str, bytes, bytearray):
            node.update(kind=kind.base.__name__, length=kind.base.__len__(value), text=_text(value, _INLINE_CHARS))
            self._texts.append((node, value))
        elif _is_container(holder := next(iter(self._wrapped_in(value)), value)):
            base = self._class_of(holder).base
            node.update(kind=base.__name__, length=base.__len__(holder))
        else:
            node.update(kind="object", type=kind.name, plain=kind.is_plain)
            node.update({key: it[:1000] if type(it) is str else it for key, it in kind.describe(value).items()})
            self._texts.append((node, None))
        found = self._new(node)
        if node["kind"] == "array":
            self._arrays[found[0]] = arrays.Found(distance, node, holder)
        if kind.is_builtin and not node["length"]:
            node["items"] = node["keys"] = []
        else:
            self._distances[found[0]], self._parts_of[found[0]] = distance, (value, holder)
            heapq.heappush(self._queue, (distance, found[0]))
        return found

    def _read_parts(self, node: Node, value: Any, holder: Any, distance: int) -> None:
        kind = self._class_of(value)
        if node["kind"] in ("str", "bytes", "bytearray"):
            node["text"] = _text(value, _LONGEST_TEXT if distance <= _NEAR else _LONGEST_TEXT // 10)
            self._chars += len(node["text"])
        elif node["kind"] == "dict":
            self._read_pairs(node, holder, distance)
        elif "length" in node:
            self._read_items(node, holder, distance)
        if kind.is_builtin:
            return
        attributes = kind.attributes(value)
        if issubclass(type(holder), (NumpyArray, TorchTensor)):
            attributes = {**holder.attributes, **attributes}
        elif holder is not value and holder is not None:
            attributes = {name: each for name, each in attributes.items() if name[:1] != "_" and each is not holder}
        elif values_adapter.MODULE in kind.lineage:
            attributes, node["roles"] = values_adapter.flatten_module(attributes)
        elif table := values_adapter.table_parts(value):
            attributes, node["rows"] = table[0], len(value)
            node["entries"] = self._add(table[1], distance)
        if type(fields := kind.defined.get("_fields")) is tuple and all(type(each) is str for each in fields):
            node["fields"] = list(fields[:_OTHERS_KEPT])
        kept = [each for each in attributes.items() if len(each[0]) <= _INLINE_CHARS][:_OTHERS_KEPT]
        node["attributes"] = self.by_name(kept, distance)

    def _read_items(self, node: Node, holder: Any, distance: int) -> None:
        """Of a long sequence, the last ones too."""
        head = _take(holder, 0, _allowance(_SCALARS_KEPT, distance))
        if not _are_scalars(head):
            del head[_allowance(_OTHERS_KEPT, distance) :]
        rest = node["length"] - len(head) if node["kind"] in ("list", "tuple", "deque") else 0
        tail = _take(holder, node["length"] - min(rest, len(head) // 10), len(head) // 10) if rest > 0 else []
        taken = head + tail
        names = _names_among(taken, is_pair=node["kind"] == "tuple" and len(taken) == 2)
        items = [self._add(each, distance + _step_to(place), names.get(place, "")) for place, each in enumerate(taken)]
        if not rest > len(tail) and node["kind"] in ("list", "tuple", "deque"):
            node["length"], tail = len(items), []  # Another thread may have changed it meanwhile.
        node.update(items=items, tail=len(tail))
        self._hold(items)

    def _read_pairs(self, node: Node, holder: Any, distance: int) -> None:
        most = _allowance(_SCALARS_KEPT, distance)
        pairs = list(itertools.islice(dict.items(holder), most))
        if (
            issubclass(type(holder), collections.OrderedDict)
            and len(pairs) < most
            and _are_scalars(it[0] for it in pairs)
        ):
            pairs = list(collections.OrderedDict.items(holder))  # It has an order of its own, and hashes its keys.
        if len(pairs) < most:
            node["length"] = len(pairs)
        if not _are_scalars(itertools.chain.from_iterable(pairs)):
            del pairs[_allowance(_OTHERS_KEPT, distance) :]
        keys, items = [], []
        for place, (key, each) in enumerate(pairs):
            name = key if type(key) is str else key.decode("latin-1") if type(key) is bytes else ""
            step = _NAMED_STEP if name in self._named else _step_to(place)
            keys.append(self._add(key, distance + step))
            is_word = type(each) is int and len(pairs) > 200  # A vocabulary has "password" among its words.
            items.append(self._add(each, distance + step, "" if is_word else name))
        node.update(keys=keys, items=items)
        self._hold(keys)
        self._hold(items)

    def _hold(self, items: list[Value]) -> None:
        self._items += len(items)
        self._holders.append(items)

    def _drop_credentials(self) -> None:
        """Last of all, since one may have been met under a harmless name before it was under a telling one."""
        secrets = self._secrets
        for holder in self._holders:
            places = holder.items() if type(holder) is dict else enumerate(holder)
            texts = [(place, each) for place, each in places if type(each) is str]
            if texts and secrets.are_in("\0".join(each for _, each in texts)):
                for place, each in texts:
                    if secrets.are_in(each):
                        holder[place] = self._missing(_SHAPED_AS_SECRET)
        for node, value in self._texts:
            text = node.get("text", "") if value is None else _text(value, len(node["text"]) + _INLINE_CHARS)
            if text and secrets.are_in(text):
                node.clear()
                node.update(kind="missing", why=_SHAPED_AS_SECRET)


def _start_array(node: Node, value: Any, kind: Class) -> NumpyArray | TorchTensor:
    source = NumpyArray(value) if "numpy.ndarray" in kind.lineage else TorchTensor(value)
    if isinstance(source, NumpyArray) and kind.name not in ("numpy.ndarray", "numpy.memmap"):
        node["kind"] = "object"  # Its numbers alone would mislead, as those of a masked array do.
        source.attributes.update(shape=source.shape, dtype=source.dtype, data=source.array)
    elif isinstance(source, NumpyArray) and not source.has_numbers:
        source.check({})
        source.attributes.update(shape=source.shape, dtype=source.dtype)
        node.update({"kind": "list", "length": source.shape[0]} if source.shape else {"kind": "object"})
    elif source.shape is None:
        node["kind"] = "object"
        source.attributes.update(dtype=source.dtype, device=source.device)
    else:
        node.update(kind="array", shape=list(source.shape), dtype=source.dtype, device=source.device)
    return source


def _names_among(items: list[Any], *, is_pair: bool) -> dict[int, str]:
    """By place: the name of each item that follows one, as in a command line or a header's pair."""
    words = [(place + 1, each) for place, each in enumerate(items[:_INLINE_CHARS]) if type(each) is str]
    is_header = is_pair and type(items[1]) is str
    return {place: each for place, each in words if is_header or credentials.is_option_for_one(each)}


def _is_container(value: object) -> bool:
    return issubclass(type(value), (list, tuple, dict, set, frozenset, collections.deque))


def _is_numpys_number(kind: Class, value: Any) -> bool:
    dtype = kind.lineage["numpy.generic"].dtype.__get__(value)
    return dtype.kind in "biufc" and dtype.char not in "gG"


def _are_scalars(values: Iterable[object]) -> bool:
    return _SCALARS.issuperset(map(id, map(type, values)))


def _allowance(most: int, distance: int) -> int:
    return most if distance <= _NEAR else most // 10


def _step_to(place: int) -> int:
    """So that one long list does not crowd out all that lies deeper elsewhere."""
    return _STEP * (1 + (place >= 10) + 2 * (place >= 100))


def _number(value: Any, base: Any) -> Node:
    if base is not int:
        return {"kind": base.__name__, "text": base.__repr__(value)}
    if (bits := int.bit_length(value)) > _WIDEST_INT:
        return {"kind": "missing", "why": f"it is a number of {bits:,} bits"}
    return {"kind": "int", "text": hex(int.__index__(value))}


def _text(value: Any, most: int) -> str:
    base: Any = next(each for each in (str, bytes, bytearray) if issubclass(type(value), each))
    part = base.__getitem__(value, slice(most))
    return str.__str__(part) if base is str else str(part.decode("latin-1"))


def _take(holder: Any, start: int, most: int) -> list[Any]:
    """In one step, since another thread may be changing it."""
    if type(holder) is NumpyArray:
        part = holder.array[start : start + min(most, _MOST_CHARS // max(holder.array.itemsize, 1))]
        return list(part) if part.ndim > 1 or part.dtype.kind in "mM" else list(part.tolist())
    base: Any = next(it for it in (list, tuple, set, frozenset, collections.deque) if issubclass(type(holder), it))
    if base in (list, tuple):
        return list(base.__getitem__(holder, slice(start, start + most)))
    if start:
        return list(itertools.islice(base.__reversed__(holder), base.__len__(holder) - start))[::-1]
    return list(itertools.islice(base.__iter__(holder), most))
