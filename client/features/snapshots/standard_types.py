"""The classes of the standard library that are the same here as in the job. No other name in a file is looked up."""

from __future__ import annotations

import abc
import argparse
import builtins
import collections
import collections.abc
import datetime
import decimal
import pathlib
import re
import types
import uuid
from typing import Any, Callable, NoReturn

from .nodes import Node
from .stand_ins import NotSaved


class Path(pathlib.PurePosixPath):
    """A path of the job's. Its files are not here, so only the operations on a path's text work."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotSaved(f"Path.{name} needs the job's files, and a snapshot has only the path")

    def __fspath__(self) -> str:
        raise NotSaved("the job's files are not here; str(...) gives the path")

    def __new__(cls, *parts: Any) -> Any:
        return super().__new__(PosixPath, *parts)


class PosixPath(Path):
    pass


Path.__module__ = PosixPath.__module__ = "pathlib"

BASES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset, collections.deque)
}
_ERRORS = [
    kind
    for kind in vars(builtins).values()
    if isinstance(kind, type) and issubclass(kind, BaseException) and "Group" not in kind.__name__
]
_OTHERS: tuple[Any, ...] = (
    *(object, type, bool, range, slice, type(None), abc.ABC, abc.ABCMeta, argparse.Namespace, types.SimpleNamespace),
    *(
        collections.OrderedDict,
        collections.defaultdict,
        collections.Counter,
        collections.UserDict,
        collections.UserList,
    ),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, decimal.Decimal, uuid.UUID),
    *(getattr(collections.abc, name) for name in collections.abc.__all__ if name != "ByteString"),
)
CLASSES: dict[str, Any] = {
    f"{kind.__module__}.{kind.__name__}".removeprefix("builtins."): kind
    for kind in (*BASES.values(), *_ERRORS, *_OTHERS)
}
for _module in ("pathlib", "pathlib._local"):
    CLASSES.update({f"{_module}.{kind.__name__}": kind for kind in (Path, PosixPath, pathlib.PurePosixPath)})


def _duration(node: Node) -> datetime.timedelta:
    return datetime.timedelta(**{unit: int(number) for unit, number in re.findall(r"(\w+)=(-?\d+)", node.text or "")})


_FROM_TEXT: dict[Any, Callable[[Node], Any]] = {
    **{kind: lambda node, kind=kind: kind(node.string) for kind in (PosixPath, pathlib.PurePosixPath)},
    decimal.Decimal: lambda node: decimal.Decimal(node.string or ""),
    uuid.UUID: lambda node: uuid.UUID(node.string),
    datetime.date: lambda node: datetime.date.fromisoformat(node.string or ""),
    datetime.time: lambda node: datetime.time.fromisoformat(node.string or ""),
    datetime.datetime: lambda node: datetime.datetime.fromisoformat(node.string or ""),
    datetime.timedelta: _duration,
    range: lambda node: range(*map(int, re.findall(r"-?\d+", node.text or ""))),
}
_SINGLETONS = {"ellipsis": ..., "NotImplementedType": NotImplemented}


def from_text(node: Node) -> list[Any]:
    """A list with the value rebuilt from the node's text. Empty unless it prints as the job's value did."""
    if node.type in _SINGLETONS:
        return [_SINGLETONS[node.type]]
    try:
        value = _FROM_TEXT[CLASSES[node.type]](node)
    except (LookupError, ValueError, TypeError, ArithmeticError):
        return []
    return [value] if repr(value) == node.text else []


def needs_text(kind: type) -> bool:
    """Whether an instance of this class has state beyond its attributes."""
    return issubclass(kind, (*_FROM_TEXT, pathlib.PurePath, slice, type, bool, type(None)))
