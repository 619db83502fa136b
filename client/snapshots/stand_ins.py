"""What stands at the prompt for a value that cannot be rebuilt whole. Whatever one does not know raises NotSaved."""

from __future__ import annotations

import contextlib
import itertools
import operator
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NoReturn

from ...protocol import bounded_repr
from .nodes import NO_ROOM, Node, NotSaved

Load = Callable[[Any], Any]  # From a value as the file has it, to what it is at the prompt.
_REPR_CHARS, _ATTRIBUTE_CHARS, _MOST_SHOWN = 2000, 60, 20
_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OPERATIONS = (
    *(*_BINARY, *(f"r{each}" for each in _BINARY), "lt", "le", "gt", "ge", "neg", "abs", "invert", "round"),
    *("bool", "int", "float", "index", "len", "iter", "contains", "getitem", "call", "array", "reduce_ex", "fspath"),
)


class StandIn:
    """Its own names start with `_saved`, so that they hide none of the job's."""

    def __init__(self, node: Node, load: Load) -> None:
        self._saved_node, self._saved_load = node, load

    def _saved_refuse(self, *_: object, **__: object) -> NoReturn:
        raise NotSaved(self._saved_lack())

    def _saved_lack(self) -> str:
        return f"that needs the code of {self._saved_node.type or self._saved_node.kind}; a snapshot has only its data"

    def __eq__(self, other: object) -> bool:
        return self is other or self._saved_refuse()

    def __hash__(self) -> int:
        self._saved_refuse()

    def __getattr__(self, name: str) -> Any:
        return attribute(self._saved_node, self._saved_load, name)

    def __dir__(self) -> Iterable[str]:
        return [*(self._saved_node.attributes or ()), *(each for each in dir(type(self)) if each[:1] != "_")]


for _name in _OPERATIONS:
    setattr(StandIn, f"__{_name}__", StandIn._saved_refuse)


def attribute(node: Node, load: Load, name: str) -> Any:
    """A special name never comes from the file: numpy would take `__array_interface__` for an address in memory."""
    if name == "__name__" and node.text and node.text.startswith(("<class '", "<function ")):
        return node.text.rstrip("'>").replace("'", " ").split()[-1].rpartition(".")[2]
    if name.startswith(("__", "_saved")) and (name.endswith("__") or name[:2] != "__"):
        raise AttributeError(name)
    if node.attributes is not None and name in node.attributes:
        return load(node.attributes[name])
    if node.module:
        hint = "; tensors come back as numpy's arrays, so use np" * (node.module.partition(".")[0] == "torch")
        raise NotSaved(f"a snapshot does not have {node.module}.{name}{hint}")
    if node.attributes is None and node.kind == "object":
        raise NotSaved(f"the attributes of this {node.name} were not saved: {node.why or NO_ROOM}")
    hint = f", but it has _{name}" * (f"_{name}" in (node.attributes or ()))
    raise NotSaved(f"this {node.name} has no saved attribute {name!r}; properties and methods are not saved{hint}")


def is_same(one: object, other: object) -> bool:
    """Whether they were surely equal in the job: one object, or two such as paths, whose text says all about them."""
    if one is other:
        return True
    if not (isinstance(one, StandIn) and not vars(one).get("_saved_is_part") and hasattr(other, "_saved_node")):
        return False
    ours, theirs = one._saved_node, other._saved_node
    if ours is theirs:
        return not vars(other).get("_saved_is_part")
    return theirs is not None and ours.string is not None and (ours.type, ours.text) == (theirs.type, theirs.text)


class Missing(StandIn):
    def _saved_lack(self) -> str:
        return f"this value was left out: {self._saved_node.why}"

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith(("__", "_saved")) else self._saved_refuse()

    def __repr__(self) -> str:
        return f"<left out: {self._saved_node.why}>"


class Instance(StandIn):
    """An object of any other class, with its attributes."""

    def __hash__(self) -> int:
        return id(self) if self._saved_node.plain else self._saved_refuse()

    def __eq__(self, other: object) -> bool:
        return is_same(self, other) or (False if self._saved_node.plain or other is None else self._saved_refuse())

    def __bool__(self) -> bool:
        return self._saved_node.plain or self._saved_refuse()

    def __len__(self) -> int:
        return self._saved_refuse() if self._saved_node.rows is None else self._saved_node.rows

    def __getitem__(self, key: object) -> Any:
        entries = self._saved_load(self._saved_node.entries)
        return self._saved_refuse() if entries is None else entries[key]

    def __str__(self) -> str:
        return repr(self) if self._saved_node.string is None else self._saved_node.string

    def __repr__(self) -> str:
        node = self._saved_node
        if node.text is not None:
            return node.text
        if node.attributes is None:
            return f"<{node.name}; its attributes were not saved>"
        names = [each for each in node.attributes if each[:1] != "_"] or list(node.attributes)
        parts = [f"{each}={glance(self._saved_load, node.attributes[each])}" for each in names[:_MOST_SHOWN]]
        return f"{node.name}({', '.join(parts + ['...'] * (len(names) > _MOST_SHOWN))})" if names else f"<{node.type}>"


class Module(Instance):
    """One of torch's."""

    def _saved_members(self, *roles: str) -> dict[str, Any]:
        names = [name for role in roles for name in (self._saved_node.roles or {}).get(role, ())]
        return {name: attribute(self._saved_node, self._saved_load, name) for name in names}

    def _saved_held(self) -> dict[str, Any]:
        """What a Sequential, a ModuleDict or a ParameterList holds."""
        return self._saved_members("modules") or self._saved_members("parameters")

    def __len__(self) -> int:
        return len(self._saved_held())

    def __iter__(self) -> Iterator[Any]:
        held = self._saved_held()
        return iter(held if self._saved_node.name.endswith("Dict") else held.values())

    def __getitem__(self, key: Any) -> Any:
        return self._saved_held()[key] if isinstance(key, str) else list(self._saved_held().values())[key]

    def named_children(self) -> Iterator[tuple[str, Any]]:
        return iter(self._saved_members("modules").items())

    def named_modules(self) -> Iterator[tuple[str, Any]]:
        waiting: list[tuple[str, Any]] = [("", self)]
        seen: set[int] = set()
        while waiting:
            path, module = waiting.pop()
            if not isinstance(module, Module):
                raise NotSaved(f"the module {path} was not saved: {NO_ROOM}")
            if id(module) not in seen:
                seen.add(id(module))
                yield path, module
                waiting += [(f"{path}.{name}".lstrip("."), each) for name, each in module.named_children()][::-1]

    def _saved_tensors(self, *roles: str) -> Iterator[tuple[str, Any]]:
        for path, module in self.named_modules():
            yield from ((f"{path}.{name}".lstrip("."), each) for name, each in module._saved_members(*roles).items())

    def named_parameters(self) -> Iterator[tuple[str, Any]]:
        """As in torch, one that is shared comes once."""
        seen: set[int] = set()
        for name, each in self._saved_tensors("parameters"):
            if id(each) not in seen:
                seen.add(id(each))
                yield name, each

    def parameters(self) -> Iterator[Any]:
        return (each for _, each in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Any]]:
        return self._saved_tensors("buffers")

    def state_dict(self) -> dict[str, Any]:
        transient = dict(self._saved_tensors("transient"))
        return {name: each for name, each in self._saved_tensors("parameters", "buffers") if name not in transient}


class Cut(StandIn):
    """A container or a text that Python's own type would get wrong. Its length is the true one.

    Usually only a part of it was saved. Or all of it was, but the job's code said how it, or one of its keys, compares.
    """

    _saved_head: Any = ()
    _saved_tail: Any = ()

    @property
    def _saved_is_all(self) -> bool:
        return len(self._saved_head) == self._saved_node.length

    def _saved_lack(self) -> str:
        node, head, tail = self._saved_node, len(self._saved_head), len(self._saved_tail)
        units = {"str": "characters", "bytes": "bytes", "bytearray": "bytes"}.get(node.kind, "items")
        whole = f"this {node.name}'s {node.length:,} {units}"
        if self._saved_is_all:
            return f"that needs the job's code, for this {node.name} or for what is in it; go through it in a loop"
        if not head:
            return f"none of {whole} was saved: {node.why or NO_ROOM}"
        part = f"{head:,}" if node.kind in ("dict", "set", "frozenset") else f"the first {head:,}"
        return f"only {part}{f' and the last {tail:,}' * bool(tail)} of {whole} were saved; the rest was cut"

    def __len__(self) -> int:
        return self._saved_node.length

    def __bool__(self) -> bool:
        return bool(self._saved_node.length)

    def __iter__(self) -> Iterator[Any]:
        yield from self._saved_head
        if not self._saved_is_all:
            self._saved_refuse()

    def __contains__(self, item: Any) -> bool:
        if self._saved_node.text is not None:
            return item in self._saved_head or self._saved_refuse()
        return _place_of(item, [*self._saved_head, *self._saved_tail]) is not None or self._saved_refuse()

    def __getattr__(self, name: str) -> Any:
        is_method = name[:1] != "_" and name not in (self._saved_node.attributes or ())
        return self._saved_refuse() if is_method else super().__getattr__(name)

    def __str__(self) -> str:
        return repr(self) if self._saved_is_all else self._saved_refuse()

    def _saved_shown(self) -> str:
        return brief(self._saved_head, _REPR_CHARS)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        if self._saved_is_all:
            return f"{self._saved_node.name}({self._saved_shown()})"
        return f"{self._saved_shown()} <{self._saved_lack()}>" if self._saved_head else f"<{self._saved_lack()}>"


def _place_of(wanted: object, items: list[Any]) -> int | None:
    """That of an item which is surely equal to it."""
    for place, each in enumerate(items):
        with contextlib.suppress(NotSaved, ValueError):
            if is_same(each, wanted) or (not isinstance(each, StandIn) and (each == wanted) is True):
                return place
    return None


class CutSequence(Cut):
    def __getitem__(self, key: Any) -> Any:
        head, tail, places = self._saved_head, self._saved_tail, range(self._saved_node.length)
        if not isinstance(key, slice):
            if not -len(places) <= operator.index(key) < len(places):
                raise IndexError(f"{self._saved_node.name} index out of range")
            if (place := places[key]) < len(head):
                return head[place]
            return tail[place - len(places)] if place >= len(places) - len(tail) else self._saved_refuse()
        items = [self[place] for place in places[key]]
        if isinstance(head, str):
            return "".join(items)
        return tuple(items) if self._saved_node.kind == "tuple" else type(head)(items)


class CutArray(CutSequence):
    """One of numpy's, of strings or objects. As a list, it would compare and add differently."""

    def tolist(self) -> list[Any]:
        return [each.tolist() if isinstance(each, CutArray) else each for each in self]


class CutMapping(Cut):
    """`_saved_head` has its keys."""

    _saved_values: list[Any]

    def _saved_pairs(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._saved_head, self._saved_values)

    def _saved_shown(self) -> str:
        pairs = (f"{brief(key, 200)}: {brief(each, 200)}" for key, each in itertools.islice(self._saved_pairs(), 20))
        return f"{{{', '.join(pairs)}{', ...' * (len(self._saved_head) > 20)}}}"

    def __getitem__(self, key: object) -> Any:
        place = _place_of(key, self._saved_head)
        return self._saved_refuse() if place is None else self._saved_values[place]

    def __getattr__(self, name: str) -> Any:
        is_key = self._saved_node.type and name[:1] != "_" and _place_of(name, self._saved_head) is not None
        return self[name] if is_key else super().__getattr__(name)

    def get(self, key: object, default: object = None) -> Any:
        return self[key]

    def keys(self) -> Iterator[Any]:
        return iter(self)

    def values(self) -> Iterator[Any]:
        return (each for _, each in self.items())

    def items(self) -> Iterator[tuple[Any, Any]]:
        return zip(self, self._saved_values)


class Subclassed:
    """Mixed into a list, a dict, a number and so on, where the job's was of a subclass."""

    _saved_node: Node
    _saved_load: Load
    _saved_base: Any

    def __getattr__(self: Any, name: str) -> Any:
        node = self._saved_node
        if name in node.fields[: len(self) if isinstance(self, tuple) else 0]:
            return self[node.fields.index(name)]
        if isinstance(self, dict) and name in self and name[:2] != "__" and name not in (node.attributes or ()):
            return self[name]
        return attribute(node, self._saved_load, name)

    def __dir__(self: Any) -> Iterable[str]:
        keys = (
            [each for each in self if isinstance(each, str) and each.isidentifier()] if isinstance(self, dict) else []
        )
        return [*dir(self._saved_base), *(self._saved_node.attributes or ()), *self._saved_node.fields, *keys]

    def __missing__(self, key: object) -> NoReturn:
        if self._saved_node.type == "collections.OrderedDict":
            raise KeyError(key)
        raise NotSaved(
            f"this {self._saved_node.name} had no key {brief(key, 100)}, though its class may have made one up"
        )

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._saved_base, (self._saved_base(self),)

    def __str__(self: Any) -> str:
        return self[:] if isinstance(self, str) else repr(self)

    @reprlib.recursive_repr()
    def __repr__(self: Any) -> str:
        node = self._saved_node
        if not isinstance(self, (list, tuple, dict, set, frozenset)):
            return str(node.string or self._saved_base.__repr__(self))
        if node.fields:
            return f"{node.name}({', '.join(f'{a}={brief(b, _REPR_CHARS)}' for a, b in zip(node.fields[:100], self))})"
        return f"{node.name}({brief(dict(self) if isinstance(self, dict) else list(self), 50 * _REPR_CHARS)})"


def brief(value: object, limit: int) -> str:
    text, is_all = bounded_repr.joined(value, limit)
    return text if is_all else f"{text}..."


def glance(load: Any, saved: Any) -> str:
    """A few words on a value, for which no array is read and no other object is gone into."""
    node = load.node_of(saved)
    if node is None or node.kind in ("int", "float", "complex", "str", "bytes", "missing") or node.text:
        return brief(load(saved), _ATTRIBUTE_CHARS)
    if node.kind == "array":
        return f"<{node.name} {tuple(node.shape)}>"
    if node.kind == "object":
        return f"{node.name}(...)"
    is_flat = not any(isinstance(each, list) for each in (*(node.items or [[]]), *(node.keys or ())))
    return brief(load(saved), _ATTRIBUTE_CHARS) if is_flat or not node.length else f"<{node.name} of {node.length:,}>"
