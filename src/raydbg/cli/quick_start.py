"""Spares a command the parts of Python's start and end that it has no use for."""

from __future__ import annotations

import gc
import importlib
import sys
from types import ModuleType
from typing import Any

_METADATA = "importlib.metadata"
_YOUNG_OBJECTS = 50_000  # Imports make little garbage, so collections that come sooner find nothing.


class _Metadata(ModuleType):
    """Stands in until it is used. websockets and Pygments import that module, which is slow, and seldom call it."""

    def __getattr__(self, name: str) -> Any:
        if name == "__path__" and sys.modules.get(_METADATA) is self:  # `from ... import` asks for it.
            raise AttributeError(name)
        if sys.modules.get(_METADATA) is self:
            del sys.modules[_METADATA]
        return getattr(importlib.import_module(_METADATA), name)

    def entry_points(self, **options: Any) -> Any:
        return self.__getattr__("entry_points")(**options)


def begin() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    if _METADATA not in sys.modules:
        sys.modules[_METADATA] = vars(importlib)["metadata"] = _Metadata(_METADATA)


def end() -> None:
    """Python's exit then walks none of the objects."""
    gc.freeze()
