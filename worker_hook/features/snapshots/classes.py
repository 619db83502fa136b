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
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from ...core.inspection import frames
from ...integrations import values_adapter
from ...runtime import job

_MRO, _NAMES = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__
_MODULE, _QUALNAME = vars(type)["__module__"].__get__, vars(type)["__qualname__"].__get__
_BASES_OF = vars(type)["__bases__"].__get__
_BASES = (int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset, collections.deque)
_PLAIN = {id(kind) for kind in (*_BASES, bool, type(None))}
_METHODS = set(map(id, (FunctionType, MethodDescriptorType, WrapperDescriptorType, classmethod, staticmethod)))
# The repr of these classes shows no other object, so it cannot lead into the job's code.
_SELF_CONTAINED = {
    *("builtins.range", "builtins.ellipsis", "builtins.NotImplementedType", "builtins.code", "re.Pattern"),
    *("_thread.lock", "_thread.RLock", "decimal.Decimal", "uuid.UUID"),
    *("datetime.date", "datetime.datetime", "datetime.time", "datetime.timedelta"),
    *("pathlib.PurePath", "pathlib._local.PurePath", *values_adapter.SELF_CONTAINED),
}
_BUILT_IN_ATTRIBUTES = {
    BaseException: ("args",),
    slice: ("start", "stop", "step"),
    range: ("start", "stop", "step"),
    collections.deque: ("maxlen",),
}
_PLAIN_LOOKUP = ("builtins", "collections", "types")  # Their classes' `__getattribute__` is the usual one.
_MOST_ATTRIBUTES, _MOST_NAMES, _LONGEST_TEXT = 10_000, 2000, 1000


class Class:
    """What is worked out once for each class."""

    def __init__(self, kind: type) -> None:
        self._kind = kind  # So that its id is not used again.
        ancestors = _MRO(kind)
        self.name = name_of(kind)
        self.lineage = {f"{_module_of(ancestor)}.{_QUALNAME(ancestor)}": ancestor for ancestor in ancestors}
        self.base: Any = next((base for base in _BASES if issubclass(kind, base)), None)
        self.is_array = "numpy.ndarray" in self.lineage or "torch.Tensor" in self.lineage
        self.is_builtin = kind is self.base and kind is not collections.deque
        self.defined: dict[str, Any] = {}
        for ancestor in reversed(ancestors[:-1]):
            self.defined.update(_names_in(_NAMES(ancestor)))
        self._dict = self.defined.get("__dict__")
        self._slots = [(name, slot) for name, slot in self.defined.items() if type(slot) is MemberDescriptorType]
        for base, names in _BUILT_IN_ATTRIBUTES.items():
            if issubclass(kind, base):
                self._slots += [(name, vars(base)[name]) for name in names]
        shown_by = (name for name, ancestor in self.lineage.items() if "__repr__" in _NAMES(ancestor))
        self._has_safe_repr = next(shown_by, "") in _SELF_CONTAINED
        lookup = self.defined.get("__getattribute__")
        has_c_lookup = type(lookup) is WrapperDescriptorType and _module_of(lookup.__objclass__) not in _PLAIN_LOOKUP
        is_code = issubclass(kind, (ModuleType, FunctionType, BuiltinFunctionType, MethodType))
        has_hidden_dict = self._dict is not None and not self._has_plain_dict
        # Whether `attributes` gives all that an instance has of its own.
        self.shows_all = not (has_c_lookup or is_code or has_hidden_dict or "enum.Enum" in self.lineage)

    @property
    def _has_plain_dict(self) -> bool:
        return issubclass(type(self._dict), (GetSetDescriptorType, MemberDescriptorType))

    def own_attributes(self, value: object) -> dict[str, Any]:
        found = _names_in(self._dict.__get__(value)) if self._has_plain_dict else {}  # type: ignore[union-attr]
        for name, slot in self._slots:
            try:  # noqa: SIM105
                found[name] = slot.__get__(value)
            except AttributeError:
                pass
        return {name: attribute for name, attribute in found.items() if not is_special(name)}

    def attributes(self, value: Any) -> dict[str, Any]:
        """The attributes of `value` that are worth keeping."""
        kind = type(value)
        if issubclass(kind, ModuleType):
            file = job.peek(_module_name(value), "__file__")
            is_users = type(file) is str and frames.is_users_file(file)
            is_ours = _module_name(value).partition(".")[0] == "raydbg"  # One of them holds the environment.
            return self.own_attributes(value) if is_users and not is_ours else {}
        if kind is FunctionType or kind is BuiltinFunctionType:
            return {}
        own = self.own_attributes(value)
        if "enum.Enum" in self.lineage:
            return {"_name_": own.get("_name_"), "_value_": own.get("_value_")}
        return own

    def describe(self, value: Any) -> dict[str, Any]:
        """The fields of a value's node that say what it is, where its attributes would not."""
        kind = type(value)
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
        if (file := self.lineage.get("_io.TextIOWrapper")) and type(name := vars(file)["name"].__get__(value)) is str:
            return {"text": f"<{self.name} name={name[:_LONGEST_TEXT]!r}>"}
        is_huge = "decimal.Decimal" in self.lineage and self.lineage["decimal.Decimal"].__sizeof__(value) > 1000
        if not self._has_safe_repr or is_huge or self._has_foreign_zone(value) or _is_users(kind):
            return {}
        text = repr(value)
        return {"text": text, "string": str(value)} if len(text) <= _LONGEST_TEXT else {}

    def _has_foreign_zone(self, value: Any) -> bool:
        zone = value.tzinfo if "tzinfo" in self.defined and not _is_users(type(value)) else None
        return name_of(type(zone)) not in ("NoneType", "datetime.timezone", "zoneinfo.ZoneInfo")


def outline_of(kind: type) -> dict[str, Any]:
    """The fields of a class's node: which names it defines, so that a reader knows what needs its code."""
    node: dict[str, Any] = {"kind": "class", "type": name_of(kind), "module": _module_of(kind)}
    names = _names_in(_NAMES(kind))
    if id(kind) in _PLAIN or node["type"] in values_adapter.REBUILT_CLASSES or len(names) > _MOST_NAMES:
        return node
    node.update(methods=[], properties=[], others=[], slots=[])
    fields = names.get("_fields")
    is_named_tuple = "_make" in names and type(fields) is tuple and all(type(field) is str for field in fields)
    if is_named_tuple:
        node["fields"] = list(fields or ())
    for name, value in names.items():
        if not (is_named_tuple and _is_of_namedtuple(name, value)) and (group := _group_of(name, value)):
            node[group].append(name[:200])
    return node


def parents_of(kind: type) -> tuple[type, ...]:
    return _BASES_OF(kind)  # type: ignore[no-any-return]


def data_of(kind: type) -> list[tuple[str, Any]]:
    """The members of an enum, or the plain data of a class of the user's."""
    names = _names_in(_NAMES(kind))
    if type(members := names.get("_member_map_")) is dict:
        return list(_names_in(members).items())
    if not _is_users(kind):
        return []
    return [
        (name, value)
        for name, value in names.items()
        if name[:1] != "_" and (id(type(value)) in _PLAIN or type(value) is kind)
    ]


def name_of(kind: type) -> str:
    return f"{_module_of(kind)}.{_QUALNAME(kind)}".removeprefix("builtins.")[-200:]


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _group_of(name: str, value: object) -> str:
    kind = type(value)
    if name == "__getattribute__":
        return "" if kind is WrapperDescriptorType else "methods"
    if id(kind) in _METHODS:
        return "methods"
    if kind is MemberDescriptorType:
        return "slots"
    if id(kind) in _PLAIN:
        return "others"
    hides_an_attribute = any("__set__" in _NAMES(ancestor) for ancestor in _MRO(kind))
    if hides_an_attribute:
        return "properties"
    return "methods" if is_special(name) and callable(value) else "others"


def _is_of_namedtuple(name: str, value: Any) -> bool:
    """Whether `collections.namedtuple` has put this in the class."""
    function = value.__func__ if type(value) is classmethod else value
    if type(function) is FunctionType:
        return function.__code__.co_filename.endswith("/collections/__init__.py")
    return name == "_fields" or _QUALNAME(type(value)) == "_tuplegetter"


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
    """Whether the user has defined this class. One that Ray has pickled names a module that is not here."""
    module = _module_of(kind)
    file = job.peek(module, "__file__")
    if module == "__main__" or job.peek(module, "__name__") is None:
        return bool(vars(type)["__flags__"].__get__(kind) & (1 << 9))  # It was made at run time.
    return type(file) is str and frames.is_users_file(file)


def _names_in(table: Any) -> dict[str, Any]:
    """Copy the entries that have a string for a key, in one step, since another thread may be changing the table."""
    items = dict.items(table) if issubclass(type(table), dict) else table.items()
    return {name: value for name, value in list(itertools.islice(items, _MOST_ATTRIBUTES)) if type(name) is str}


def _place_of(function: FunctionType) -> dict[str, Any]:
    return {"file": function.__code__.co_filename, "line": function.__code__.co_firstlineno}
