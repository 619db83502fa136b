"""What stands at the prompt for a value that cannot be rebuilt whole. Whatever one does not know raises NotSaved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Callable, NoReturn

from ...protocol import bounded_repr
from .nodes import NO_ROOM, Node, NotSaved

Load = Callable[[Any], Any]  # From a value as the file has it, to what it is at the prompt.
_ATTRIBUTE_CHARS, _MOST_SHOWN = 60, 20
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
