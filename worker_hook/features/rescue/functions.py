"""Finds the job's functions, wherever it keeps them: in modules, classes, closures and other objects."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from functools import partial
from types import CellType, FunctionType
from typing import Any

from ...core.inspection import namespaces

_CONTAINERS = (CellType, classmethod, partial, property, staticmethod)
_DEEPEST = 8


def of_the_job() -> list[FunctionType]:
    """Every function refers to the builtins, or before Python 3.10 its globals do.

    A list of all objects would keep other threads from finishing a tuple, and copy the pages of a forked process.
    """
    builtins = sys.modules["builtins"]
    found = gc.get_referrers(vars(builtins))
    if sys.version_info < (3, 10):
        all_globals = [value for value in found + gc.get_referrers(builtins) if type(value) is dict]
        found = gc.get_referrers(*filter(_may_be_reloaded, all_globals))
    if gc.get_freeze_count():
        for names in filter(namespaces.is_users, namespaces.of_modules().values()):
            found += _within(list(names.values()), names.get("__name__"), _DEEPEST)
    return list({id(value): value for value in found if type(value) is FunctionType}.values())


def _may_be_reloaded(names: dict[str, Any]) -> bool:
    return "__builtins__" in names and type(names.get("__file__")) is str


def _within(values: list[Any], module: object, depth: int) -> Iterator[FunctionType]:
    """The functions that a module's names lead to. The collector does not list what `gc.freeze` has set aside."""
    for value in values if depth else ():
        inner: list[Any] = []
        if type(value) is FunctionType:
            yield value
            inner = [*(value.__closure__ or ()), vars(value).get("__wrapped__")]
        elif issubclass(type(value), type):
            members = type.__dict__["__dict__"].__get__(value)
            inner = list(members.values()) if members.get("__module__") == module else []
        elif type(value) in _CONTAINERS or type(value).__name__ == "_lru_cache_wrapper":
            inner = gc.get_referents(value)
        yield from _within(inner, module, depth - 1)
