"""Rebuilds the values of values.json, each when it is first asked for."""

from __future__ import annotations

import collections
import functools
import inspect
import types
from typing import Any, Callable

from . import arrays, modules, standard_types, tables, tensors
from .classes import Classes
from .containers import SavedFrozenSet, SavedItems, SavedMapping, SavedSequence, SavedSet
from .nodes import DAMAGED, NO_ROOM, Node, Nodes
from .stand_ins import NeedsLibrary, NotSaved, SavedNothing, StandIn, is_a, refusals
from .standard_types import BASES

_NUMBERS: dict[str, Callable[[str], Any]] = {"int": functools.partial(int, base=16), "float": float, "complex": complex}
_DEEPEST = 100  # The nesting limit for tuples and keys, which cannot be made first and filled later.
_HEAVIEST_KEY = 10_000  # Tuples that share their parts could take for ever to hash.
_LONGEST_NUMBER = 4000
_C_ATTRIBUTES = (types.MemberDescriptorType, types.GetSetDescriptorType)


class Values:
    """Loads saved values: call it with a value as the file has it.

    Without `uses_libraries`, it imports neither torch nor pandas.
    """

    def __init__(self, nodes: Nodes, format: int, libraries: modules.Libraries, *, uses_libraries: bool) -> None:
        self.nodes, self.format, self.libraries, self.uses_libraries = nodes, format, libraries, uses_libraries
        self.classes = Classes(self)
        self.lacks_strides = False  # Some array here may not be laid out as the job's was.
        self._built: dict[int, Any] = {}
        self._origins: dict[int, tuple[Any, Node]] = {}  # By the id of a value that does not know its own node.
        self._contents: dict[int, Any] = {}  # By the id of an object that only wraps a container.
        self._weights: dict[int, int] = {}
        self._unfilled: collections.deque[Callable[[], object]] = collections.deque()
        self._is_building = False

    def __call__(self, saved: Any) -> Any:
        """Load a value. A nested call, as for a table's column, fills only the containers that it has made."""
        was_building, earlier = self._is_building, self._unfilled
        self._is_building = True
        if was_building:
            self._unfilled = collections.deque()
        try:
            with refusals():
                value = self._value(saved, 0)
                while self._unfilled:  # A container stays listed until it is filled, so Ctrl-C leaves none half filled.
                    self._unfilled[0]()
                    self._unfilled.popleft()
            return value
        finally:
            if was_building:
                earlier.extend(self._unfilled)
            self._is_building, self._unfilled = was_building, earlier

    def library(self, name: str) -> Any:
        """Import torch or pandas. None if this machine lacks it, or without `uses_libraries`."""
        return self.libraries.get(name) if self.uses_libraries else None

    def need(self, name: str, otherwise: str = "") -> Any:
        if (library := self.library(name)) is None:
            hint = f". {otherwise}" if otherwise else ""
            raise NeedsLibrary(f"that needs {name} on this machine: pip install {name}{hint}")
        return library

    def remember(self, value: Any, node: Node) -> Any:
        self._origins[id(value)] = value, node
        return value

    def node_for(self, value: Any) -> Node | None:
        return value._saved_node if is_a(value, StandIn) else self._origins.get(id(value), (None, None))[1]

    def class_of(self, node: Node) -> Any:
        if node.of_class is None and node.kind in BASES:
            return BASES[node.kind]
        if (real := modules.real_class(node.type, self)) is not None:
            return real
        kind = self([node.of_class])
        if is_a(kind, StandIn):
            raise NotSaved(f"the class of this {node.name} was not saved")
        return kind

    def attribute_names(self, value: Any) -> list[str]:
        node = self.node_for(value)
        return list((node and node.attributes) or ())

    def attributes_of(self, value: Any) -> dict[str, Any]:
        node = self.node_for(value)
        saved = (node and node.attributes) or {}
        return {name: self(part) for name, part in saved.items() if not (name.startswith("__") and name.endswith("__"))}

    def data_of(self, value: Any) -> Any:
        """What the value holds, as plain Python or numpy, without running its class's code."""
        node = self.node_for(value)
        if id(value) in self._contents:
            return self._contents[id(value)]
        if is_a(value, StandIn):
            return value._saved_data()
        if arrays.is_array(value):
            return arrays.numbers_of(value)
        if node is None or node.kind not in BASES:
            return value if node is None or node.string is not None else self.attributes_of(value)
        base = collections.OrderedDict if is_a(value, collections.OrderedDict) else BASES[node.kind]
        if node.kind == "dict":
            return dict(base.items(value))
        if node.kind in _NUMBERS:
            return _NUMBERS[node.kind](node.text or "")
        return base.__getitem__(value, slice(None)) if node.text is not None else base(base.__iter__(value))

    def _value(self, saved: Any, depth: int) -> Any:
        if (node := self.nodes.of(saved)) is None:
            return saved
        if node is DAMAGED:
            return SavedNothing(node, self)
        if depth > _DEEPEST and saved[0] not in self._built:
            return self._nothing("it is nested too deep")
        if saved[0] not in self._built:
            self._built[saved[0]] = self._nothing("it is a tuple or a key that holds itself")
            try:
                self._built[saved[0]] = self._make(node, saved[0], depth + 1)
            except (ValueError, ArithmeticError, TypeError, RuntimeError, AttributeError, NotSaved):
                self._built[saved[0]] = self._nothing(f"this {node.name} cannot be rebuilt from what was saved")
            except BaseException:
                del self._built[saved[0]]
                raise
        return self._built[saved[0]]

    def _nothing(self, why: str) -> SavedNothing:
        return SavedNothing(Node("missing", why=why), self)

    def _make(self, node: Node, number: int, depth: int) -> Any:
        if found := arrays.scalar(node, self) or tensors.simple_value(node, self):
            return found[0]
        if node.kind in _NUMBERS:
            return self._as_its_class(node, _NUMBERS[node.kind]((node.text or "")[:_LONGEST_NUMBER]))
        if node.kind in ("str", "bytes", "bytearray"):
            head = (node.text or "") if node.kind == "str" else BASES[node.kind](node.text or "", "latin-1")
            return self._as_its_class(node, head) if len(head) == node.length else self._cut(SavedSequence, node, head)
        if node.kind == "array" or (node.kind == "list" and node.dtype):
            is_numpys = node.requires_grad is None and "torch" not in node.dtype
            return arrays.rebuilt(node, self) if is_numpys else tensors.rebuilt(node, self)
        if node.kind in ("list", "tuple", "deque"):
            return self._sequence(node, number, depth)
        if node.kind in ("dict", "set", "frozenset"):
            return self._hashed(node, number, depth)
        if node.kind == "sharded":
            return tensors.SavedDTensor(node, self)
        if node.kind == "table":
            return tables.rebuilt(node, self)
        if node.kind == "class":
            real = modules.real_class(node.type, self)
            return self.classes.at(number) if real is None else real
        if node.kind == "object":
            return self._object(node)
        return SavedNothing(node, self) if node.kind == "missing" else self._nothing("a newer raydbg is needed for it")

    def _object(self, node: Node) -> Any:
        if found := standard_types.from_text(node) or modules.module(node, self) or tables.scalar(node, self):
            return found[0]
        kind = self.classes.at(node.of_class)
        if kind is slice and node.attributes:
            return slice(*(self(node.attributes.get(name)) for name in ("start", "stop", "step")))
        if standard_types.needs_text(kind):
            return self._nothing(f"{node.text or node.name} cannot be rebuilt here")
        if self.classes.node_of(kind) is None and node.attributes is None:
            return self._nothing(f"the attributes of this {node.name} were not saved: {NO_ROOM}")
        return self._with_attributes(self._real_base(kind).__new__(kind), node)

    def _sequence(self, node: Node, number: int, depth: int) -> Any:
        saved = node.items or []
        # torch crashes on a real list or tuple that refuses iteration.
        is_whole = len(saved) == node.length and not self._has_own_iteration(node)
        if is_whole and node.kind == "tuple":
            made = tuple(self._value(item, depth) for item in saved)
            self._weights[number] = 1 + sum(map(self._weight, saved))
            return self._as_its_class(node, made)
        if is_whole and (node.kind == "list" or "maxlen" in (node.attributes or ())):
            items = self._filled([], saved)
            return self._as_its_class(node, items) if node.type else items
        split = len(saved) - node.tail
        return self._cut(SavedSequence, node, self._filled([], saved[:split]), self._filled([], saved[split:]))

    def _has_own_iteration(self, node: Node) -> bool:
        kind = self.classes.at(node.of_class) if node.type else list
        base = BASES[node.kind]
        found = [inspect.getattr_static(kind, name) for name in ("__iter__", "__len__") if issubclass(kind, base)]
        return any(type(method) is types.FunctionType for method in found)

    def _filled(self, items: list[Any], saved: list[Any]) -> list[Any]:
        self._unfilled.append(lambda: items.__setitem__(slice(None), [self._value(item, 0) for item in saved]))
        return items

    def _hashed(self, node: Node, number: int, depth: int) -> Any:
        """Rebuild a dict or a set. The result is real only if all its keys were saved, and compare as they did."""
        saved_keys = ((node.keys if node.kind == "dict" else node.items) or [])[: len(node.items or ())]
        saved = (node.items or [])[: len(saved_keys)]
        keys = [self._value(key, depth) for key in saved_keys]
        self._weights[number] = 1 + sum(map(self._weight, saved_keys))
        is_whole = not node.lacks_order and all(self._weight(key) <= _HEAVIEST_KEY for key in saved_keys)
        try:
            is_whole = is_whole and len(set(keys)) == node.length
        except (TypeError, NotSaved):
            is_whole = False
        if node.kind != "dict":
            return self._set(node, keys) if is_whole else self._cut(SavedItems, node, keys)
        if not is_whole:
            mapping = self._cut(SavedMapping, node, keys)
            mapping._saved_items = self._filled([], saved)
            return mapping
        pairs: dict[Any, Any] = {}
        self._unfilled.append(lambda: pairs.update(zip(keys, [self._value(item, 0) for item in saved])))
        return self._as_its_class(node, pairs)

    def _set(self, node: Node, items: list[Any]) -> Any:
        made = BASES[node.kind](items)
        if all(ours is theirs for ours, theirs in zip(made, items)) and not (node.type and len(items) > 1):
            return self._as_its_class(node, made)
        if node.type:
            return self._cut(SavedItems, node, items)
        made = (SavedSet if node.kind == "set" else SavedFrozenSet)(items)
        made.order = items
        return made

    def _weight(self, saved: Any) -> int:
        node = self.nodes.of(saved)
        return 1 if node is None or node is DAMAGED else self._weights.get(saved[0], 1)

    def _cut(self, kind: type[SavedItems], node: Node, head: Any, tail: Any = ()) -> Any:
        made = kind(node, self)
        made._saved_base, made._saved_head, made._saved_tail = BASES[node.kind], head, tail
        return made

    def _as_its_class(self, node: Node, plain: Any) -> Any:
        """Convert `plain` to the node's class. A list or a dict in `plain` is filled later, and so is the result."""
        if not node.type:
            return plain
        kind, base = self.classes.at(node.of_class), BASES[node.kind]
        if not issubclass(kind, base):  # The object only wraps a container, or its class is not known.
            made = self._real_base(kind).__new__(kind)
            self._contents[id(made)] = plain
            if issubclass(kind, (collections.UserDict, collections.UserList)):
                object.__getattribute__(made, "__dict__")["data"] = plain
        elif node.kind in ("list", "deque", "dict", "set", "bytearray"):
            made = self._real_base(kind).__new__(kind)
            self._unfilled.append(lambda: self._fill(made, plain, node))
        else:
            made = base.__new__(kind, plain)
        return self._with_attributes(made, node)

    def _fill(self, made: Any, plain: Any, node: Node) -> None:
        if node.kind == "dict":
            base: Any = collections.OrderedDict if is_a(made, collections.OrderedDict) else dict
            for key, value in plain.items():
                base.__setitem__(made, key, value)
        elif node.kind == "deque":
            limit = (node.attributes or {})["maxlen"]
            collections.deque.__init__(made, plain, limit if type(limit) is int and 0 <= limit < 2**63 else None)
        else:
            BASES[node.kind].__init__(made, plain)

    def _with_attributes(self, made: Any, node: Node) -> Any:
        """Give `made` its saved attributes. An instance of a rebuilt class loads its own, except those stored in C."""
        kind, saved = type(made), node.attributes or {}
        has_c_attributes = issubclass(kind, (BaseException, collections.defaultdict))
        if has_c_attributes and node.attributes is None:
            raise ValueError
        for name in [name for name in saved if not name.startswith("__")]:
            descriptor: Any = inspect.getattr_static(kind, name, None) if has_c_attributes else None
            if type(descriptor) in _C_ATTRIBUTES:
                if saved[name] is not None:  # An OSError prints otherwise once its file has been set, even to None.
                    descriptor.__set__(made, self._value(saved[name], _DEEPEST // 2))
            elif self.classes.node_of(kind) is None and hasattr(made, "__dict__"):
                self._unfilled.append(lambda name=name: vars(made).update({name: self._value(saved[name], 0)}))  # type: ignore[misc]
        return self.remember(made, node)

    def _real_base(self, kind: type) -> Any:
        """The nearest real ancestor of `kind` that defines `__new__`."""
        ancestors = type.__dict__["__mro__"].__get__(kind)
        return next(base for base in ancestors if self.classes.node_of(base) is None and "__new__" in vars(base))
