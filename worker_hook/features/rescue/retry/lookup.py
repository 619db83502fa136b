"""What an expression in the source stands for, where that can be told without running any of the job's code."""

from __future__ import annotations

import ast
import inspect
import sys
from types import FrameType
from typing import Any, Union

from ....cpython import variables

UNKNOWN = object()

Scope = Union[FrameType, "dict[str, Any]"]  # A frame, or the globals of a function that is not running.


def value_of(node: ast.expr, scope: Scope) -> Any:
    """That is a name, with any attributes and constant subscripts after it."""
    if isinstance(node, ast.Attribute):
        return _attribute(value_of(node.value, scope), node.attr)
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        container = value_of(node.value, scope)
        items = dict(enumerate(container)) if type(container) in (list, tuple) else container
        return items.get(node.slice.value, UNKNOWN) if type(items) is dict else UNKNOWN
    if not isinstance(node, ast.Name):
        return UNKNOWN
    if isinstance(scope, dict):
        return scope.get(node.id, vars(sys.modules["builtins"]).get(node.id, UNKNOWN))
    if node.id in variables.names_of(scope.f_code):
        return variables.read(scope).get(node.id, UNKNOWN)
    return scope.f_globals.get(node.id, scope.f_builtins.get(node.id, UNKNOWN))


def _attribute(owner: object, name: str) -> Any:
    if owner is UNKNOWN:
        return UNKNOWN
    submodules = inspect.getattr_static(owner, "_modules", None)  # Of a module of torch's.
    default = submodules.get(name, UNKNOWN) if issubclass(type(submodules), dict) else UNKNOWN
    return inspect.getattr_static(owner, name, default)
