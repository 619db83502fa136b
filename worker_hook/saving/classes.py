"""Reads an object's class and attributes with none of its code: no property, `__getattr__` or metaclass is run."""

from __future__ import annotations

import collections
import itertools
from types import (
    BuiltinFunctionType,
    CoroutineType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from ..frameworks import values_adapter
from ..inspection import frames
from ..support import job

_MRO, _NAMES = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__
_MODULE, _QUALNAME = vars(type)["__module__"].__get__, vars(type)["__qualname__"].__get__
_BASES = (int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset, collections.deque)
_PLAIN = {id(each) for each in (*_BASES, bool, type(None))}
# The repr of each shows no other object, so it cannot lead into the job's code.
_SELF_CONTAINED = {
    *("builtins.range", "builtins.ellipsis", "builtins.NotImplementedType", "builtins.code", "re.Pattern"),
    *("_thread.lock", "_thread.RLock", "decimal.Decimal", "fractions.Fraction", "uuid.UUID"),
    *("datetime.date", "datetime.datetime", "datetime.time", "datetime.timedelta"),
    *("pathlib.PurePath", "pathlib._local.PurePath", *values_adapter.SELF_CONTAINED),
}
_OTHERS = {
    BaseException: ("args",),
    slice: ("start", "stop", "step"),
    range: ("start", "stop", "step"),
}
_MOST_ATTRIBUTES = 10_000


class Class:
    """What is worked out once for each class."""

    def __init__(self, kind: type) -> None:
        self._kind = kind  # So that its id is not used again.
        ancestors = _MRO(kind)
        self.name = name_of(kind)
        self.lineage = {f"{_module_of(each)}.{_QUALNAME(each)}": each for each in ancestors}
        self.base: Any = next((each for each in _BASES if issubclass(kind, each)), None)
        self.is_builtin = kind is self.base
        self.defined: dict[str, Any] = {}
        for each in reversed(ancestors[:-1]):
            self.defined.update(_names_in(_NAMES(each)))
        self._dict = self.defined.get("__dict__")
        self._slots = [each for each in self.defined.items() if type(each[1]) is MemberDescriptorType]
        self._slots += [(name, vars(it)[name]) for it in _OTHERS if issubclass(kind, it) for name in _OTHERS[it]]
        self._shared = {
            name: value for each in reversed(ancestors) if _is_users(each) for name, value in _data_of(each)
        }
        shown_by = (name for name, each in self.lineage.items() if "__repr__" in _NAMES(each))
        self._has_safe_repr = next(shown_by, "") in _SELF_CONTAINED
        # Whether `==` and `bool` need none of its code.
        self.is_plain = not any(name in self.defined for name in ("__eq__", "__bool__", "__len__"))

    def own_attributes(self, value: object) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if issubclass(type(self._dict), (GetSetDescriptorType, MemberDescriptorType)):
            found = _names_in(self._dict.__get__(value))  # type: ignore[union-attr]
        for name, slot in self._slots:
            try:  # noqa: SIM105
                found[name] = slot.__get__(value)
            except AttributeError:
                pass
        return {name: each for name, each in found.items() if not is_special(name)}

    def attributes(self, value: Any) -> dict[str, Any]:
        """Those worth keeping, with the plain data of the user's classes."""
        kind = type(value)
        if issubclass(kind, type):
            return {name: it for each in reversed(_MRO(value)) if _is_users(each) for name, it in _data_of(each)}
        if issubclass(kind, ModuleType):
            file = job.peek(_module_name(value), "__file__")
            return self.own_attributes(value) if type(file) is str and frames.is_users_file(file) else {}
        if kind is FunctionType or kind is BuiltinFunctionType:
            return {}
        own = self.own_attributes(value)
        if "enum.Enum" in self.lineage:
            return {"name": own.get("_name_"), "value": own.get("_value_")}
        return {**own, **{name: each for name, each in self._shared.items() if name not in own}}

    def describe(self, value: Any) -> dict[str, Any]:
        """The fields of its node that say what it is, where its attributes would not."""
        kind = type(value)
        if issubclass(kind, type):
            return {"text": f"<class '{name_of(value)}'>"}
        if issubclass(kind, ModuleType):
            return {"text": f"<module '{_module_name(value)}'>", "module": _module_name(value)}
        if kind is MethodType and type(value.__func__) is FunctionType:
            return {**_place_of(value.__func__), "text": f"<bound method {value.__func__.__qualname__}>"}
        if kind is FunctionType:
            return {**_place_of(value), "text": f"<function {value.__qualname__}>"}
        if kind is BuiltinFunctionType:
            return {"text": f"<built-in function {value.__name__}>"}
        if kind is GeneratorType or kind is CoroutineType:
            return {"text": f"<{kind.__name__} object {value.__qualname__}>"}
        if "enum.Enum" in self.lineage and type(name := self.own_attributes(value).get("_name_")) is str:
            return {"text": f"{_QUALNAME(kind)}.{name}"}
        if (file := self.lineage.get("_io.TextIOWrapper")) and type(name := vars(file)["name"].__get__(value)) is str:
            return {"text": f"<{self.name} name={name!r}>"}
        is_safe = self._has_safe_repr and not self._has_foreign_zone(value) and not _is_users(kind)
        return {"text": repr(value), "string": str(value)} if is_safe else {}

    def _has_foreign_zone(self, value: Any) -> bool:
        zone = value.tzinfo if "tzinfo" in self.defined and not _is_users(type(value)) else None
        return name_of(type(zone)) not in ("NoneType", "datetime.timezone", "zoneinfo.ZoneInfo")


def name_of(kind: type) -> str:
    return f"{_module_of(kind)}.{_QUALNAME(kind)}".removeprefix("builtins.")[-200:]


def _module_of(kind: type) -> str:
    try:
        name = _MODULE(kind)
    except AttributeError:
        return "?"
    return name if type(name) is str else "?"


def _module_name(module: Any) -> str:
    name = vars(ModuleType)["__dict__"].__get__(module).get("__name__")
    return name if type(name) is str else "?"


def _is_users(kind: type) -> bool:
    """A class that Ray has pickled names a module that is not here."""
    module = _module_of(kind)
    file = job.peek(module, "__file__")
    if module == "__main__" or job.peek(module, "__name__") is None:
        return bool(vars(type)["__flags__"].__get__(kind) & (1 << 9))  # It was made at run time.
    return type(file) is str and frames.is_users_file(file)


def _data_of(kind: type) -> list[tuple[str, Any]]:
    names = _names_in(_NAMES(kind)).items()
    return [(name, it) for name, it in names if name[:1] != "_" and (id(type(it)) in _PLAIN or type(it) is kind)]


def _names_in(table: Any) -> dict[str, Any]:
    """A copy, made in one step, since another thread may be changing it."""
    items = dict.items(table) if issubclass(type(table), dict) else table.items()
    return {name: each for name, each in list(itertools.islice(items, _MOST_ATTRIBUTES)) if type(name) is str}


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _place_of(function: FunctionType) -> dict[str, Any]:
    return {"file": function.__code__.co_filename, "line": function.__code__.co_firstlineno}
