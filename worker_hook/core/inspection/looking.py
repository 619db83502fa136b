"""Gets attributes and items for a listing or a completion, where the user has not asked for any code to run."""

from __future__ import annotations

import ast
import collections
import dis
import inspect
import itertools
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

_STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF", "DELETE_ATTR", "DELETE_SUBSCR"}
_CHANGING_CALLS = {
    *("add", "append", "appendleft", "clear", "extend", "insert", "pop", "popitem", "popleft", "remove"),
    *("get_nowait", "next", "put", "read", "readline", "recv", "send", "setattr", "setdefault", "update", "write"),
}
_METHODS = (FunctionType, classmethod, staticmethod, type(str.join), type(str.__add__), type(vars(dict)["fromkeys"]))
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_ITERATING = ("__iter__", "__next__", "items", "keys", "values")
_ABSENT = object()


class WouldChange(Exception):
    """Getting that value might change the object."""


def is_defined(value: Any, name: str) -> bool:
    """Like `hasattr`, but it runs nothing."""
    return inspect.getattr_static(value, name, _ABSENT) is not _ABSENT


def is_stored(value: Any, name: str) -> bool:
    """Whether this attribute is a plain value or a method, so that getting it computes nothing."""
    found = inspect.getattr_static(value, name, _ABSENT)
    return found is not _ABSENT and (type(found) in _METHODS or not is_defined(type(found), "__get__"))


def attribute(value: Any, name: str) -> Any:
    """Like `getattr`, but it fills no cache, and has `__getattr__` make up no name that `dir` does not list."""
    found = inspect.getattr_static(value, name, _ABSENT)
    if found is _ABSENT:
        if name not in dir(value):
            raise AttributeError(name)
    elif found is inspect.getattr_static(type(value), name, None) and _changes_its_owner(found):
        raise WouldChange
    return getattr(value, name)


def item(container: Any, key: Any) -> Any:
    """Like `container[key]`, but only for a key that is there already, so that a `defaultdict` adds none."""
    if hasattr(type(container), "keys"):
        if key not in container.keys():  # noqa: SIM118 (`in` alone may fall back on `[]`)
            raise WouldChange
    elif not issubclass(type(container), (list, tuple, str)) and not hasattr(type(container), "__array__"):
        raise WouldChange  # A dataset, say, whose items draw random numbers.
    return container[key]


def without_own_iterator(value: Any) -> Any:
    """A plain copy of a container whose subclass has its own iteration, which might use it up. Else the value."""
    kind = type(value)
    base: Any = next((base for base in _CONTAINERS if issubclass(kind, base)), kind)
    if base is kind or not any(type(inspect.getattr_static(kind, name, None)) is FunctionType for name in _ITERATING):
        return value
    return dict(dict.items(value)) if base is dict else base(base.__iter__(value))


def pairs_of(mapping: Any, most: int) -> list[tuple[Any, Any]]:
    """The mapping's first items. A mapping that is no dict and is its own iterator raises WouldChange."""
    if is_defined(type(mapping), "__next__") and not issubclass(type(mapping), dict):
        raise WouldChange
    return list(itertools.islice(without_own_iterator(mapping).items(), most))


def follow(path: str, scope: Mapping[str, Any]) -> Any:
    """The value of a name with attributes and constant subscripts. Raises ValueError if `path` is anything else."""
    return _value_of(ast.parse(path.strip(), mode="eval").body, scope)


def _value_of(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return scope[node.id]
    if isinstance(node, ast.Attribute):
        return attribute(_value_of(node.value, scope), node.attr)
    if isinstance(node, ast.Subscript):
        key = scope[node.slice.id] if isinstance(node.slice, ast.Name) else ast.literal_eval(node.slice)
        return item(_value_of(node.value, scope), key)
    raise ValueError("it is no plain path")


def _changes_its_owner(descriptor: Any) -> bool:
    """Whether a getter may change its object, judging by its own bytecode. What it calls is not looked into."""
    is_property = issubclass(type(descriptor), property)
    getters = [descriptor.fget] if is_property else []
    getters.append(inspect.getattr_static(type(descriptor), "__get__", None))
    codes: list[CodeType] = [getter.__code__ for getter in getters if inspect.isfunction(getter)]
    return any(
        instruction.opname in _STORES or (instruction.opcode in dis.hasname and instruction.argval in _CHANGING_CALLS)
        for code in codes
        for instruction in dis.get_instructions(code)
    )
