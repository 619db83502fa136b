"""Reads a frame's source, and the values that it names, without running any of the job's code."""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FrameType, MemberDescriptorType, ModuleType
from typing import Any, Union

from ...core.inspection import frames, source
from ...cpython import code_objects, variables
from ...runtime import job, job_warnings

UNKNOWN = object()
_MOST_ITEMS = 256
_MOST_NAMES = 500
_CONTAINERS = (list, tuple, set, deque)
Node = Union[ast.With, ast.Call, ast.While, ast.For, ast.If]
_NODE_TYPES = (ast.With, ast.Call, ast.While, ast.For, ast.If)


class Trees:
    """The syntax trees of the files that one sample has needed."""

    def __init__(self) -> None:
        self._nodes: dict[str, list[Node]] = {}

    def nodes_of(self, frame: FrameType) -> list[Node]:
        """The `with` blocks, loops, `if`s and calls that begin on lines of the frame's own code, in order."""
        file, lines = frames.file_of(frame), code_objects.lines_of(frame.f_code)
        if file not in self._nodes:
            text = source.of_frame(frame)
            self._nodes[file] = []
            with contextlib.suppress(SyntaxError, ValueError, RecursionError), job_warnings.ignored():
                nodes = ast.walk(ast.parse("" if text.warning else "".join(text.lines)))
                kept = [node for node in nodes if isinstance(node, _NODE_TYPES)]
                self._nodes[file] = sorted(kept, key=lambda node: node.lineno)
        first = frame.f_code.co_firstlineno
        # Before Python 3.10, a `while True:` has no instruction on its line.
        return [
            node
            for node in self._nodes[file]
            if node.lineno in lines
            or (isinstance(node, ast.While) and node.lineno >= first and node.body[0].lineno in lines)
        ]


def attribute(owner: object, name: str) -> Any:
    """A stored attribute, or UNKNOWN. No property runs."""
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if type(found) is MemberDescriptorType and not issubclass(type(owner), type):
        with contextlib.suppress(AttributeError):
            return found.__get__(owner)
    return found


def is_a(value: object, module: str, name: str) -> bool:
    """Whether the value is of this class of the job's, or of a subclass."""
    kind = job.peek(module, name)
    return kind is not None and any(base is kind for base in type.__getattribute__(type(value), "__mro__"))


def own_variables(frame: FrameType) -> dict[str, Any]:
    """A function's variables. For a module, those of its globals that its own code names."""
    found = variables.read(frame)
    if type(found) is not dict:
        return {}
    return _picked(found, frame.f_code.co_names if found is frame.f_globals else list(found))


def used_by(frame: FrameType) -> dict[str, Any]:
    """The values that the frame's code can get at in one step, by name: variables, globals, and their attributes."""
    names = frame.f_code.co_names[:_MOST_NAMES]
    found = _picked(frame.f_globals, names)
    found.update(islice(own_variables(frame).items(), _MOST_NAMES))
    for owner_name, owner in list(found.items()):
        stored = _picked(_stored_attributes(owner), names)
        found.update({f"{owner_name}.{name}": value for name, value in stored.items()})
    return found


def with_items(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """These values, and the first items of those that are plain containers."""
    for name, value in named.items():
        yield name, value
        kind = type(value)
        if kind is dict or any(kind is container for container in _CONTAINERS):
            with contextlib.suppress(RuntimeError):  # It has changed just now.
                for key, item in _without_arrays(
                    islice(value.items() if kind is dict else enumerate(value), _MOST_ITEMS)
                ):
                    yield f"{name}[{key!r}]" if type(key) is int or type(key) is str else f"{name}[...]", item


def _picked(namespace: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    pairs = ((name, dict.get(namespace, name)) for name in names if dict.__contains__(namespace, name))
    return dict(_without_arrays(pairs))


def _without_arrays(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """No wait is for an array, and the job's `ndarray.resize` would fail on one that we hold."""
    array = _array_class()
    return [pair for pair in pairs if not issubclass(type(pair[1]), array)]


def _array_class() -> Any:
    found = job.peek("numpy", "ndarray")
    return found if type(found) is type else ()


def _stored_attributes(owner: object) -> dict[str, Any]:
    kind = type(owner)
    if issubclass(kind, (type, ModuleType)) or not type.__getattribute__(kind, "__dictoffset__"):
        return {}
    for base in type.__getattribute__(kind, "__mro__"):
        descriptor = type.__getattribute__(base, "__dict__").get("__dict__")
        if descriptor is not None:
            is_pythons = type(descriptor).__name__ in ("getset_descriptor", "member_descriptor")
            stored = descriptor.__get__(owner) if is_pythons else None
            return stored if type(stored) is dict else {}
    return {}


def value_of(node: ast.expr, frame: FrameType) -> Any:
    """The value of a name, of its attributes, or of an item of a plain list or dict. Otherwise UNKNOWN."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        own = variables.read(frame)
        return (own if type(own) is dict and node.id in own else frame.f_globals).get(node.id, UNKNOWN)
    if isinstance(node, ast.Attribute):
        return attribute(value_of(node.value, frame), node.attr)
    if isinstance(node, ast.Tuple):
        return tuple(value_of(item, frame) for item in node.elts)
    if isinstance(node, ast.Subscript):
        container, key = value_of(node.value, frame), value_of(node.slice, frame)
        if any(type(container) is kind for kind in (list, tuple, dict)) and (type(key) is int or type(key) is str):
            with contextlib.suppress(LookupError, TypeError):
                return container[key]
    return UNKNOWN


def text_of(node: ast.expr, frame: FrameType) -> str | None:
    """The value of a string or a path, which may be put together from parts. None if it cannot be told."""
    if isinstance(node, ast.FormattedValue):
        return text_of(node.value, frame) if node.format_spec is None and node.conversion == -1 else None
    if isinstance(node, ast.JoinedStr):
        return _joined(node.values, frame, as_path=False)
    if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Div)):
        return _joined([node.left, node.right], frame, as_path=isinstance(node.op, ast.Div))
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("path.join", "Path")) and node.args:
        return _joined(node.args, frame, as_path=True)
    return plain_text(value_of(node, frame))


def plain_text(value: object) -> str | None:
    kind = type(value)
    is_path = kind is job.peek("pathlib", "PosixPath") or kind is job.peek("pathlib", "PurePosixPath")
    return str(value) if kind is str or kind is int or is_path else None


def _joined(nodes: list[ast.expr], frame: FrameType, *, as_path: bool) -> str | None:
    parts = [text for node in nodes if (text := text_of(node, frame)) is not None]
    if len(parts) < len(nodes):
        return None
    return os.path.join(*parts) if as_path else "".join(parts)


def name_called(node: ast.Call) -> str:
    return node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
