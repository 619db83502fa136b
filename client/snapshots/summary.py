"""What `info`, `whatis`, Tab and an editor's panes show of a saved value."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ...protocol import nests, parameter_table
from ...protocol.parameter_table import Parameter
from . import arrays
from .containers import Cut, CutMapping, CutSequence, Subclassed
from .nodes import Node, NotSaved
from .stand_ins import Instance, Module, StandIn, brief

Parts = Iterable[tuple[str, Any]]


def describe(value: object) -> str:
    try:
        if isinstance(value, Module):
            parameters = [_parameter(*each) for each in value.named_parameters()]
            buffers = [(name, _parameter(name, each).values) for name, each in value.named_buffers()]
            return parameter_table.render(type_of(value).rpartition(".")[2], parameters, buffers)
        return "\n".join([nests.describe(value, _look), *(arrays.spread_of(value) if arrays.is_array(value) else ())])
    except NotSaved as error:
        return f"{type_of(value)}: {error}"


def node_of(value: Any) -> Node | None:
    has_one = isinstance(value, (StandIn, Subclassed)) or arrays.is_array(value)
    return getattr(value, "_saved_node", None) if has_one else None


def type_of(value: object) -> str:
    """The name of the class that it had in the job."""
    node = node_of(value)
    return (
        (node.type or node.kind)
        if node
        else f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    )


def keys_of(value: Any) -> Iterable[object]:
    return value._saved_head if isinstance(value, CutMapping) else value if isinstance(value, dict) else ()


def items_of(value: Any) -> Iterator[tuple[Any, Any]]:
    """Those that were saved, each with its key or its place."""
    if isinstance(value, (dict, CutMapping)):
        yield from value.items() if isinstance(value, dict) else value._saved_pairs()
    elif isinstance(value, (list, tuple, set, frozenset)):
        yield from enumerate(value)
    elif isinstance(value, Cut) and value._saved_node.text is None:
        yield from enumerate(value._saved_head)
        yield from enumerate(value._saved_tail, len(value) - len(value._saved_tail))


def attributes_of(value: Any) -> Iterator[tuple[str, Any]]:
    node = node_of(value)
    if node is not None and not getattr(value, "_saved_is_part", False):
        yield from ((name, value._saved_load(each)) for name, each in (node.attributes or {}).items())


def _parameter(name: str, value: Any) -> Parameter:
    if not arrays.is_array(value):
        return Parameter(name, (), False, None, False, None)
    attributes = dict(attributes_of(value))
    gradient, is_trained = attributes.get("grad"), attributes.get("requires_grad") is True
    known = arrays.statistics_of(gradient) if arrays.is_array(gradient) else None
    return Parameter(name, value.shape, is_trained, arrays.statistics_of(value), gradient is not None, known)


def _look(value: Any) -> tuple[str, Parts]:
    kind, node = type_of(value).rpartition(".")[2], node_of(value)
    if arrays.is_array(value):
        return arrays.describe(value), ()
    if isinstance(value, Module):
        return kind, value.named_parameters()
    cut = f" ({value._saved_lack()})" if isinstance(value, Cut) and not value._saved_is_all else ""
    if isinstance(value, (dict, CutMapping)):
        return f"{kind} of {len(value)}{cut}", ((brief(key, 60), each) for key, each in items_of(value))
    if isinstance(value, (list, tuple)) or (isinstance(value, CutSequence) and value._saved_node.text is None):
        names = itertools.chain(node.fields if node else (), itertools.repeat(""))
        parts = ((name or f"[{place}]", each) for name, (place, each) in zip(names, items_of(value)))
        return f"{kind} of {len(value)}{cut}", parts
    if isinstance(value, Instance) and node and node.text is None and node.attributes:
        columns = ((brief(key, 60), each) for key, each in items_of(value._saved_load(node.entries)))
        return kind, itertools.chain(attributes_of(value), columns)
    return f"{kind} {brief(value, 100)}".removeprefix("missing "), ()
