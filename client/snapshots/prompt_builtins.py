"""Python's builtins, with those replaced that would tell of a stand-in where the user asks about the job's value."""

from __future__ import annotations

import builtins
import functools
import io
from collections.abc import Iterable
from typing import Any

from . import summary
from .nodes import NotSaved
from .stand_ins import Instance, StandIn
from .values import Values

_KINDS = ("list", "tuple", "dict", "set", "frozenset", "str", "bytes", "bytearray")
_CALLABLES = ("<class ", "<function ", "<bound method ", "<built-in function ")


def builtins_for(values: Values, names: dict[str, Any], variables: Iterable[str], out: io.StringIO) -> dict[str, Any]:
    def saved_locals() -> dict[str, Any]:
        return {name: names[name] for name in variables if name in names}

    def saved_vars(*given: object) -> dict[str, Any]:
        if not given:
            return saved_locals()
        return dict(summary.attributes_of(given[0])) if summary.node_of(given[0]) else vars(*given)

    def saved_type(*given: Any) -> Any:
        if len(given) != 1 or summary.node_of(given[0]) is None:
            return type(*given)
        name = summary.type_of(given[0])
        return getattr(builtins, name) if name in _KINDS else values.class_named(name)

    ours = {"locals": saved_locals, "vars": saved_vars, "type": saved_type, "print": functools.partial(print, file=out)}
    return {**vars(builtins), **ours, "isinstance": _is_instance, "callable": _is_callable}


def _is_instance(value: object, kinds: Any) -> bool:
    """A snapshot has the name of each value's class, but not those of its ancestors."""
    node, unknown = summary.node_of(value), None
    for kind in kinds if isinstance(kinds, tuple) else [kinds]:
        if isinstance(kind, Instance):
            if repr(kind) == f"<class '{summary.type_of(value)}'>":
                return True
            unknown = kind if node is not None and node.type else unknown
        elif isinstance(value, StandIn) and node is not None and kind is not object:
            if node.kind == kind.__name__ and not node.type.startswith("numpy."):
                return True
            unknown = kind if node.kind == "missing" or kind.__module__ != "builtins" else unknown
        elif isinstance(value, kind):
            return True
    if unknown is not None:
        raise NotSaved(f"a snapshot does not say whether {summary.type_of(value)} derives from {unknown!r}")
    return False


def _is_callable(value: object) -> bool:
    if isinstance(value, StandIn) and value._saved_node.kind in ("object", "missing"):
        return (value._saved_node.text or "").startswith(_CALLABLES) or value._saved_refuse()
    return callable(value) and not isinstance(value, StandIn)
