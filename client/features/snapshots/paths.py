"""Follows a path such as `batch["ids"]` or `self.layers[2].weight` through what a snapshot has stored.

It evaluates nothing, and never leaves the file's own data. So a path can come from anyone.
"""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from ....common.errors import BadInput, ErrorCode, RaydbgError
from ....common.text import clip
from .contents import Contents
from .nodes import NO_ROOM, Node

_LONGEST_PATH, _NAMES_SHOWN = 500, 30
_USAGE = "is no path; write a variable with attributes and constant subscripts, such as self.layers[2].weight"


class Step(NamedTuple):
    is_attribute: bool
    key: Any

    def __str__(self) -> str:
        return f".{self.key}" if self.is_attribute else f"[{self.key!r}]"


def parse(path: str) -> list[Step]:
    """The first step is the variable's name. The path is only parsed."""
    steps = []
    try:
        node = ast.parse(path.strip()[:_LONGEST_PATH], mode="eval").body
        while isinstance(node, (ast.Attribute, ast.Subscript)):
            is_attribute = isinstance(node, ast.Attribute)
            steps.append(Step(is_attribute, node.attr if isinstance(node, ast.Attribute) else _constant(node.slice)))
            node = node.value
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        node = ast.Constant(None)
    if not isinstance(node, ast.Name) or len(path) > _LONGEST_PATH:
        raise BadInput(f"{clip(path, 80)!r} {_USAGE}")
    return [Step(True, node.id), *reversed(steps)]


def _constant(node: ast.expr) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*(part and ast.literal_eval(part) for part in (node.lower, node.upper, node.step)))
    return tuple(map(_constant, node.elts)) if isinstance(node, ast.Tuple) else ast.literal_eval(node)


def follow(contents: Contents, saved: Any, steps: list[Step]) -> tuple[Any, list[Step]]:
    """The saved value at the end of the steps. It stops at an array, and gives the subscripts that are left."""
    reached = str(steps[0].key)
    for number, step in enumerate(steps[1:], 1):
        node = contents.nodes.of(saved) or Node(type(saved).__name__)
        if node.kind == "missing":
            raise RaydbgError(f"{reached} was not saved: {node.why}", ErrorCode.NO_MATCH)
        if node.kind in ("array", "sharded") and not step.is_attribute:
            return saved, steps[number:]
        parts = _attributes_of(contents, node) if step.is_attribute else _items_of(contents, node)
        found = [value for key, value in parts if type(key) is type(step.key) and key == step.key]
        if not found:
            raise RaydbgError(f"{reached}{step} was not found: {_describe(node, parts, step)}", ErrorCode.NO_MATCH)
        saved, reached = found[0], f"{reached}{step}"
    return saved, []


def _attributes_of(contents: Contents, node: Node) -> list[tuple[Any, Any]]:
    of_class = Node("") if node.of_class is None else contents.nodes.at(node.of_class)
    own = [*zip(of_class.fields or (), node.items or ()), *(node.attributes or {}).items()]
    shared = list((of_class.attributes or {}).items()) if node.is_whole else []
    return [(name, value) for name, value in own + shared if name not in of_class.properties or node.kind == "array"]


def _items_of(contents: Contents, node: Node) -> list[tuple[Any, Any]]:
    items = node.items or []
    if node.roles is not None:  # A ModuleList, a Sequential or a ModuleDict.
        names = [name for name in node.roles.get("modules", ()) if name in (node.attributes or {})]
        return [(int(name) if name.isdecimal() else name, (node.attributes or {})[name]) for name in names]
    if node.kind == "dict":
        return [(key, item) for key, item in zip(node.keys or (), items) if not isinstance(key, list)]
    if node.kind not in ("list", "tuple", "deque"):
        return []
    indexes = [*range(len(items) - node.tail), *range(node.length - node.tail, node.length)]
    return [*zip(indexes, items), *zip((index - node.length for index in indexes), items)]


def _describe(node: Node, parts: list[tuple[Any, Any]], step: Step) -> str:
    is_whole = node.is_whole if step.is_attribute else len(node.items or ()) >= node.length
    known = [repr(key) for key, _ in parts if not (type(key) is int and key < 0)]
    more = f" and {len(known) - _NAMES_SHOWN:,} more" if len(known) > _NAMES_SHOWN else ""
    kind = "stored attributes" if step.is_attribute else "keys"
    text = (
        f"this {node.name} has the {kind} {', '.join(known[:_NAMES_SHOWN])}{more}"
        if known
        else f"this {node.name} has no {kind}"
    )
    return text if is_whole else f"{text}. There may be others: {node.why or NO_ROOM}"
