"""Turns the job's values into the table of values.json, the nearest to the failure first, until a budget is spent.

A value's distance grows with each step from a frame's variable, and least along the names on the line that failed.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import time

from ....common import credential_rules
from ...core.inspection import credentials
from ...integrations import pandas_adapter, values_adapter
from ...runtime import guard
from . import classes
from .classes import Class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from ....protocol.features.snapshots import Node, Value
    from ...integrations.arrays_adapter import NumpyArray, TorchTensor
    from ...runtime.pages import Pages
    from .arrays import Found

_MOST_NODES, _MOST_ITEMS, _MOST_CHARS = 20_000, 200_000, 2_000_000
_INLINE_CHARS, _LONGEST_TEXT, _WIDEST_INT = 200, 100_000, 12_000
_NAMED_STEP, _STEP = 1, 3
_NEAR = 12  # A container that is further than this keeps a tenth as many items.
_SCALARS_KEPT, _OTHERS_KEPT, _LEAST_KEPT = 10_000, 2000, 20
_TEXTS = ("str", "bytes", "bytearray")
_SCALARS = set(map(id, (bool, int, float, str, type(None))))
_MOST_COLUMNS, _MOST_CONVERTED_BYTES = 1000, 400_000  # The latter, of an array's texts that become Python's at once.
_SPARE_BYTES = 24 << 20  # Of pages that this process has not read yet, though the node has them in memory.
_NAMED_AS_SECRET = "its name is that of a credential"


class Values:
    """The table of values, and the queue of those whose parts are still to be read.

    `named` has the words on the lines that the innermost frames are at. `share` scales each budget.
    """

    def __init__(self, secrets: credentials.Credentials, named: set[str], share: float = 1.0) -> None:
        self._share = share
        self.nodes: list[Node] = []
        self._secrets, self._named = secrets, named
        self._classes: dict[int, Class] = {}
        self._seen: dict[int, tuple[Value, object]] = {}  # By id. Holding the value keeps that from being used again.
        self._distances: dict[int, int] = {}  # Of the nodes whose parts have not been read.
        self._queue: list[tuple[int, int]] = []
        self._parts_of: dict[int, tuple[Any, Any]] = {}  # For those: the value, and what holds its items.
        self._arrays: dict[int, Found] = {}
        self.after_the_cut: dict[int, str] = {}  # By its node: how a text goes on. A credential may span the cut.
        self._pages: Pages | None = None
        self._items = self._chars = 0

    def by_name(self, pairs: Iterable[tuple[str, object]], distance: int) -> dict[str, Value]:
        found: dict[str, Value] = {}
        self.add_to(found, pairs, distance)
        self._items += len(found)
        self._chars += sum(map(len, found))
        return found

    def add_to(self, names: dict[str, Value], pairs: Iterable[tuple[str, object]], distance: int) -> None:
        """Add more values to `names`, which is what `by_name` gave."""
        names.update({name: self._add(value, distance + self._step(name), name) for name, value in pairs})

    def read_parts(
        self, deadline: float, clock: Callable[[], float] = time.monotonic, *, may_be_resized: bool = False
    ) -> list[Found]:
        """Read the parts of what has been added. Gives the arrays, with their data unread, and holds no more."""
        while self._queue and self._has_room() and clock() < deadline:
            distance, number = heapq.heappop(self._queue)
            if self._distances.pop(number, None) is not None:
                try:
                    self._read_parts(number, *self._parts_of.pop(number), distance)
                except Exception as error:
                    self.nodes[number]["why"] = _why(error)
        self._seen, self._parts_of = {}, {}
        if may_be_resized:
            from . import resizing

            self._arrays = resizing.copies_of(self._arrays)
        for array in self._arrays.values():
            array.is_borrowed = array.source.let_go()
        return list(self._arrays.values())

    def leave_out_arrays(self, why: str) -> None:
        """Keep no reference to an array, not even a weak one. Call this after `read_parts`."""
        while self._arrays:
            self._arrays.popitem()[1].node["why"] = why

    def _has_room(self) -> bool:
        used = len(self.nodes) / _MOST_NODES, self._items / _MOST_ITEMS, self._chars / _MOST_CHARS
        return max(used) < self._share

    def _allowance(self, most: int, distance: int) -> int:
        return max(int(most * self._share * (1 if distance <= _NEAR else 0.1)), min(most, _LEAST_KEPT))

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
            if issubclass(kind, type):
                return [self._class_node(value, distance)]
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
            return self._missing(_why(error))
        found = self._seen[id(value)][0]
        if type(found) is list:
            self._shorten_distance(found[0], distance)
        return found

    def _shorten_distance(self, number: int, distance: int) -> None:
        if distance < self._distances.get(number, 0):
            self._distances[number] = distance
            heapq.heappush(self._queue, (distance, number))
        if number in self._arrays and distance < self._arrays[number].distance:
            self._arrays[number].distance = distance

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

    def _class_node(self, kind: type, distance: int) -> int:
        """The place of the class's node. Its bases and its metaclass come before it."""
        if id(kind) not in self._seen:
            node = classes.outline_of(kind)
            node["bases"] = [self._class_node(parent, distance) for parent in classes.parents_of(kind)]
            if type(kind) is not type and not issubclass(kind, type):
                node["of_class"] = self._class_node(type(kind), distance)
            self._seen[id(kind)] = self._new(node), kind
            self._queue_parts(len(self.nodes) - 1, kind, None, distance + _STEP)
        number: int = self._seen[id(kind)][0][0]
        self._shorten_distance(number, distance + _STEP)
        return number

    def _queue_parts(self, number: int, value: Any, contents: Any, distance: int) -> None:
        self._distances[number], self._parts_of[number] = distance, (value, contents)
        heapq.heappush(self._queue, (distance, number))

    def _start(self, value: Any, distance: int) -> Value:
        """Make the value's node, with all that needs no other value."""
        kind = self._class_of(value)
        contents = value
        if "os._Environ" in kind.lineage:
            return self._missing("the environment often holds credentials")
        node: Node = {} if kind.is_builtin else {"type": kind.name}
        if "numpy.generic" in kind.lineage and kind.name.startswith("numpy.") and _is_numpys_number(kind, value):
            number = kind.lineage["numpy.generic"].item(value)
            return self._new({**node, **_number(number, int if type(number) is bool else type(number))})
        if type(value) is pandas_adapter.Strings:
            node = {"kind": "list", "length": value.length}
        elif type(value) is pandas_adapter.Column:
            node = {"kind": "column"}
        elif pandas_adapter.is_table(value) or pandas_adapter.is_index(value):
            node.update(kind="table", shape=list(value.shape))
        elif kind.base in (int, float, complex):
            node.update(_number(value, kind.base))
            if kind.is_builtin or node["kind"] == "missing":
                return self._new(node)
        elif kind.is_array:
            contents = self._start_array(node, value, kind, distance)
        elif kind.base in (str, bytes, bytearray):
            node.update(kind=kind.base.__name__, length=kind.base.__len__(value))
        elif _is_container(contents := next(iter(self._wrapped_in(value)), value)):
            base = self._class_of(contents).base
            node.update(kind=base.__name__, length=base.__len__(contents))
        else:
            node.update(kind="object", **(pandas_adapter.describe_time(value) or kind.describe(value)))
        if "type" in node:
            node["of_class"] = self._class_node(type(value), distance)
        found = self._new(node)
        if node["kind"] in _TEXTS:
            self._read_text(found[0], value, _INLINE_CHARS)
        if node["kind"] == "array":
            from .arrays import Found

            self._arrays[found[0]] = Found(distance, node, contents)
        if kind.is_builtin and not node["length"]:
            node["items"] = node["keys"] = []
        else:
            self._queue_parts(found[0], value, contents, distance)
        return found

    def _start_array(self, node: Node, value: Any, kind: Class, distance: int) -> NumpyArray | TorchTensor:
        from ...integrations.arrays_adapter import NumpyArray, TorchTensor
        from ...integrations.torch import shards_adapter
        from ...runtime.pages import Pages

        source = NumpyArray(value) if "numpy.ndarray" in kind.lineage else TorchTensor(value)
        source.pages = self._pages = self._pages or Pages(_SPARE_BYTES)
        if source.shape is None or (isinstance(source, NumpyArray) and not (source.has_numbers or source.shape)):
            node["kind"] = "object"
            return source
        node.update(kind="array", shape=list(source.shape), dtype=source.dtype, device=source.device, **source.facts)
        if isinstance(source, NumpyArray) and not source.has_numbers:
            source.check({})
            node.update(kind="list", length=source.length)
        elif shards_adapter.is_dtensor(value):
            node.update(kind="sharded", shard=vars(shards_adapter.describe(value)))
            node["local"] = self._add(value._local_tensor, distance)
        return source

    def _read_parts(self, number: int, value: Any, contents: Any, distance: int) -> None:
        node = self.nodes[number]
        if node["kind"] == "class":
            node["attributes"] = self.by_name(classes.data_of(value)[:_OTHERS_KEPT], distance)
        elif node["kind"] == "table":
            self._read_table(node, value, distance)
        elif node["kind"] == "column":
            node["dtype"], parts = value.parts()
            node["attributes"] = self.by_name(parts.items(), distance - _STEP)
        else:
            if node["kind"] in _TEXTS:
                self._read_text(number, value, max(self._allowance(_LONGEST_TEXT, distance), _INLINE_CHARS))
            elif node["kind"] == "dict":
                self._read_pairs(node, contents, distance)
            elif "length" in node:
                self._read_items(node, contents, distance)
            if "type" in node:
                self._read_attributes(node, value, contents, distance)

    def _read_text(self, number: int, value: Any, most: int) -> None:
        text = _text(value, most + _INLINE_CHARS)
        self.nodes[number]["text"], self.after_the_cut[number] = text[:most], text[most:]
        self._chars += len(text)

    def _read_attributes(self, node: Node, value: Any, contents: Any, distance: int) -> None:
        kind = self._class_of(value)
        attributes, is_whole = kind.attributes(value), kind.shows_all
        if node["kind"] == "sharded":
            self._add(attributes.pop("_local_tensor", None), distance)
            attributes, is_whole = {**contents.attributes, "_is_param": attributes.get("_is_param", False)}, False
        elif kind.is_array:
            attributes = {**contents.attributes, **attributes}
        elif contents is not value and node["kind"] != "object":
            attributes = {name: part for name, part in attributes.items() if name[:1] != "_" and part is not contents}
        elif values_adapter.MODULE in kind.lineage:
            attributes, node["roles"] = values_adapter.flatten_module(attributes)
        kept = [(name, attribute) for name, attribute in attributes.items() if len(name) <= _INLINE_CHARS]
        del kept[max(self._allowance(_OTHERS_KEPT, 0), 5 * _LEAST_KEPT) :]
        node["attributes"] = self.by_name(kept, distance)
        node["is_whole"] = is_whole and len(kept) == len(attributes)
        if type(label := attributes.get("name")) is str and "value" in node["attributes"]:
            node["attributes"]["value"] = self._add(attributes["value"], distance + _STEP, label)

    def _read_table(self, node: Node, table: Any, distance: int) -> None:
        if pandas_adapter.is_index(table):
            node["index"] = self._add(pandas_adapter.column_of(table), distance)
            return
        node["index"] = self._add(pandas_adapter.column_of(table.index), distance)
        if len(node["shape"]) == 2:
            node["labels"] = self._add(pandas_adapter.column_of(table.columns), distance)
        for label, text in pandas_adapter.labelled_texts(table, _INLINE_CHARS):
            self._secrets.is_named_as_one(label if type(label) is str else "", text)
        node["items"] = []
        for place, (label, column) in enumerate(pandas_adapter.columns_of(table, self._allowance(_MOST_COLUMNS, 0))):
            name = label if type(label) is str else ""
            if credential_rules.meaning_of(name[-100:]) in (credential_rules.ANY_VALUE, credential_rules.ANY_TEXT):
                node["items"].append(self._missing(_NAMED_AS_SECRET))
            else:
                step = _NAMED_STEP if name in self._named else _step_to(place)
                node["items"].append(self._add(column, distance + step))
        node["length"] = node["shape"][1] if len(node["shape"]) == 2 else 1

    def _read_items(self, node: Node, contents: Any, distance: int) -> None:
        """Read a container's first items, and of a long sequence the last ones too."""
        head = _take(contents, 0, self._allowance(_SCALARS_KEPT, distance))
        if not _are_scalars(head):
            del head[self._allowance(_OTHERS_KEPT, distance) :]
        rest = node["length"] - len(head) if node["kind"] in ("list", "tuple", "deque") else 0
        wanted = max(0, min(rest, len(head) // 10))
        tail = _take(contents, node["length"] - wanted, wanted) if wanted else []
        if len(tail) != wanted:
            tail = []
        taken = head + tail
        if not _is_container(contents):  # These were made just now, and stay until their turn comes.
            self._chars += sum(len(item) for item in taken if type(item) in (str, bytes) and len(item) > _INLINE_CHARS)
        names = _names_among(taken, is_tuple=node["kind"] == "tuple")
        items = [self._add(item, distance + _step_to(place), names.get(place, "")) for place, item in enumerate(taken)]
        if rest <= len(tail) and node["kind"] in ("list", "tuple", "deque"):
            node["length"], tail = len(items), []  # Another thread may have changed it meanwhile.
        node.update(items=items, tail=len(tail))
        self._items += len(items)

    def _read_pairs(self, node: Node, contents: Any, distance: int) -> None:
        most = self._allowance(_SCALARS_KEPT, distance)
        pairs = list(itertools.islice(dict.items(contents), most))
        if issubclass(type(contents), collections.OrderedDict):
            pairs = self._in_own_order(node, contents, pairs)
        if len(pairs) < most:
            node["length"] = len(pairs)
        if not _are_scalars(itertools.chain.from_iterable(pairs)):
            del pairs[self._allowance(_OTHERS_KEPT, distance) :]
        names = [key if type(key) is str else (credentials.text_of(key) or "")[:_INLINE_CHARS] for key, _ in pairs]
        # As in a Kubernetes manifest: {"name": "DB_PASSWORD", "value": ...}.
        labels = [value for name, (_, value) in zip(names[:10], pairs) if name in ("name", "key", "Name", "Key")]
        # A vocabulary has "password" among its words. Settings with a number for a password would have some text too.
        is_vocabulary = len(pairs) > 200 or (len(pairs) > 1 and all(type(value) is int for _, value in pairs))
        keys, items = [], []
        for place, (name, (key, value)) in enumerate(zip(names, pairs)):
            step = _NAMED_STEP if name in self._named else _step_to(place)
            if type(value) is int and is_vocabulary:
                name = ""
            elif labels and name in ("value", "Value"):
                name = credentials.text_of(labels[0]) or ""
            keys.append(self._add(key, distance + step))
            items.append(self._add(value, distance + step, name))
        node.update(keys=keys, items=items)
        self._items += 2 * len(items)

    def _in_own_order(self, node: Node, contents: Any, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """An OrderedDict's pairs in its own order, if hashing its keys for that runs none of the job's code."""
        keys = dict.keys(contents) if dict.__len__(contents) <= _MOST_ITEMS else [[]]
        if all(map(_is_plain_key, keys)):
            return list(itertools.islice(collections.OrderedDict.items(contents), len(pairs)))
        node["lacks_order"] = True
        return pairs


def _why(error: Exception) -> str:
    """Why a value is missing. A brief capture runs on the job's thread, so a signal handler's error must pass."""
    if guard.raised_by_handler(error.__traceback__):
        raise error
    return f"reading it raised {guard.describe_fault(error)}"


def _names_among(items: list[Any], *, is_tuple: bool) -> dict[int, str]:
    """By place: the name of each item that follows one, as in a header's pair or after an option."""
    name, value = map(credentials.text_of, items) if len(items) == 2 else (None, None)
    # ["password", "username"] is more likely a list of fields, and ("secret", "NOUN") a word with its tag.
    is_word = bool(value) and len(value or "") < 16 and (value or "").replace("_", "").isalpha()
    if name and value and (not is_word or (is_tuple and "passw" in name.lower() and not value.isupper())):
        return {1: name}
    return {
        place + 1: word
        for place, word in enumerate(items[:_INLINE_CHARS])
        if type(word) is str and word.startswith("--") and "=" not in word
    }


def _is_container(value: object) -> bool:
    return issubclass(type(value), (list, tuple, dict, set, frozenset, collections.deque))


def _is_numpys_number(kind: Class, value: Any) -> bool:
    dtype = kind.lineage["numpy.generic"].dtype.__get__(value)
    return dtype.kind in "biufc" and dtype.char not in "gG"


def _are_scalars(values: Iterable[object]) -> bool:
    return _SCALARS.issuperset(map(id, map(type, values)))


def _is_plain_key(key: Any, depth: int = 0) -> bool:
    if type(key) is tuple and depth < 5 and len(key) < 100:
        return all(_is_plain_key(part, depth + 1) for part in key)
    return id(type(key)) in _SCALARS or type(key) is bytes


def _step_to(place: int) -> int:
    """The distance to an item. Late ones are further, so that a long list does not crowd out deeper values."""
    if place < 10:
        return _STEP
    return 2 * _STEP if place < 100 else 4 * _STEP


def _number(value: Any, base: Any) -> Node:
    if base is not int:
        return {"kind": base.__name__, "text": base.__repr__(value)}
    if (bits := int.bit_length(value)) > _WIDEST_INT:
        return {"kind": "missing", "why": f"it is a number of {bits:,} bits"}
    return {"kind": "int", "text": hex(int.__index__(value))}


def _text(value: Any, most: int) -> str:
    base: Any = next(kind for kind in (str, bytes, bytearray) if issubclass(type(value), kind))
    part = base.__getitem__(value, slice(most))
    return str.__str__(part) if base is str else str(part.decode("latin-1"))


def _take(contents: Any, start: int, most: int) -> list[Any]:
    """Copy some items in one step, since another thread may be changing the container."""
    if not _is_container(contents):  # It stands for an array of numpy's, or a column of pandas'.
        return contents.items(start, most, _MOST_CONVERTED_BYTES)  # type: ignore[no-any-return]
    base: Any = next(
        kind for kind in (list, tuple, set, frozenset, collections.deque) if issubclass(type(contents), kind)
    )
    if base in (list, tuple):
        return list(base.__getitem__(contents, slice(start, start + most)))
    if start:
        return list(itertools.islice(base.__reversed__(contents), base.__len__(contents) - start))[::-1]
    return list(itertools.islice(base.__iter__(contents), most))
