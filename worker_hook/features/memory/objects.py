"""What one object takes, and what it refers to. Only Python's own C functions are called on it, never its class's."""

from __future__ import annotations

import gc
import keyword
from collections import deque
from enum import Enum, auto
from functools import partial
from types import (
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any, Callable, Optional

from ...integrations import buffers_adapter
from ...integrations.buffers_adapter import Buffer, is_instance
from ...integrations.ray import adapter
from ...runtime import job
from . import sampling
from .sampling import Part

_NAME, _MRO, _NAMES, _FLAGS = (vars(type)[name].__get__ for name in ("__name__", "__mro__", "__dict__", "__flags__"))
_IS_COLLECTED, _COLLECTORS_HEADER = 1 << 14, 16
_INLINE_VALUES_BYTES = 32  # From Python 3.11 on, an instance has no dict until one is asked for.
_SIZED_BY_PYTHON = ("builtins", "collections", "array", "_io")
_MOST_NAMED_ITEMS = 16
_MOST_ATTRIBUTES = 1000
_LONGEST_KEY = 60
_MEMBERS = ("_parameters", "_buffers", "_modules")  # Of a torch module.
_FUNCTIONS_PARTS = ("__defaults__", "__kwdefaults__", "__closure__")

# The step to a value, such as ".name" or "[0]", if one can be written; the value; and how many it stands for.
Child = tuple[Optional[str], Any, float]


class Form(Enum):
    LEAF = auto()  # It refers to nothing that counts as its own.
    SEQUENCE = auto()
    DICT = auto()
    SET = auto()
    ARRAY = auto()
    TENSOR = auto()
    ARROW = auto()
    OBJECT_REF = auto()
    MODULE = auto()  # torch's.
    CLASS = auto()
    FUNCTION = auto()
    FRAME = auto()
    OTHER = auto()


_CONTAINERS: dict[Any, Form] = {
    **dict.fromkeys((list, tuple, deque), Form.SEQUENCE),
    **dict.fromkeys((set, frozenset), Form.SET),
    dict: Form.DICT,
}
_LEAVES = (str, bytes, bytearray, int, float, complex, type(None), ModuleType, CodeType, range)


class Kind:
    """What is known of one class."""

    def __init__(self, kind: type, *, is_users: bool) -> None:
        self.type, self.name, self.is_users = kind, _NAME(kind), is_users
        self.container: Any = next((base for base in _CONTAINERS if issubclass(kind, base)), None)
        self.form = _CONTAINERS[self.container] if self.container else _form_of(kind)
        self.is_opaque = buffers_adapter.is_opaque(kind)
        self.is_lru_cache = kind is job.peek("functools", "_lru_cache_wrapper")
        members = [(name, member) for base in _MRO(kind) for name, member in list(_NAMES(base).items())]
        self._size_of = next(member for name, member in members if name == "__sizeof__" and _is_pythons(member))
        self._header = _COLLECTORS_HEADER if _FLAGS(kind) & _IS_COLLECTED else 0
        readers = [member for name, member in members if name == "__dict__" and _is_stored(member)]
        self._read_dict = readers[0].__get__ if readers else None
        self._slots = [
            (name, member)
            for name, member in members
            if type(member) is MemberDescriptorType and "__slots__" in _NAMES(member.__objclass__)
        ]

    def size_of(self, value: object) -> int:
        """The object's own bytes. Python's allocator rounds up to 16."""
        return int(self._size_of(value) + self._header + 15) & -16

    @property
    def has_dict(self) -> bool:
        return self._read_dict is not None

    def dict_of(self, value: object) -> dict[str, Any]:
        found = self._read_dict(value) if self._read_dict else None
        return found if issubclass(type(found), dict) else {}  # type: ignore[return-value]

    def attributes_of(self, value: object) -> list[tuple[Any, object]]:
        found: list[tuple[Any, object]] = _items(self.dict_of(value))
        for name, slot in self._slots:
            try:
                found.append((name, slot.__get__(value)))
            except AttributeError:
                continue
        return found


class Listing:
    """What one object holds, at one moment."""

    __slots__ = ("buffers", "capacity", "children", "extra_bytes", "length", "members", "own_dict")

    def __init__(self) -> None:
        self.children: list[Child] = []
        self.buffers: list[Buffer] = []
        self.extra_bytes = 0
        self.length: int | None = None
        self.capacity: int | None = None  # The most items that it will ever keep.
        self.members = 0  # So many of a module's first children are its parameters, buffers and modules.
        self.own_dict: object = None


Choose = Callable[[int], list[Part]]  # Given a container's length, says which of its items to measure.


class Lister:
    def __init__(self, is_users_class: Callable[[type], bool]) -> None:
        self._is_users_class = is_users_class
        self._kinds: dict[int, Kind] = {}
        self.reads_gradients = False

    def kind_of(self, value: object) -> Kind:
        kind = type(value)
        if id(kind) not in self._kinds:  # Hashing the class itself could run its metaclass's code.
            self._kinds[id(kind)] = Kind(kind, is_users=self._is_users_class(kind))
        return self._kinds[id(kind)]

    def is_leaf(self, value: Any, kind: Kind) -> bool:
        if kind.form is Form.CLASS:
            return not self._is_users_class(value)
        is_empty = kind.container is not None and not kind.is_users and not kind.container.__len__(value)
        return kind.form is Form.LEAF or is_empty

    def list(self, value: Any, choose: Choose, *, with_steps: bool) -> Listing:
        kind, found = self.kind_of(value), Listing()
        if kind.container is not None:
            _add_items(found, value, kind, choose, with_steps=with_steps)
        elif kind.form is Form.ARRAY:
            _add_array(found, value, choose)
        elif kind.form is Form.TENSOR:
            self._add_tensor(found, value)
        elif kind.form is Form.CLASS:
            classes = filter(self._is_users_class, reversed(_MRO(value)))
            names = {name: member for base in classes for name, member in list(_NAMES(base).items())}
            found.children = _as_attributes([pair for pair in names.items() if not str(pair[0]).startswith("__")])
        elif kind.form is Form.FUNCTION:
            found.children = [(f".{name}", getattr(value, name), 1.0) for name in _FUNCTIONS_PARTS]
        elif kind.form is Form.MODULE:
            _add_members(found, value, kind)
        elif kind.type is CellType:
            found.children = [(".cell_contents", content, 1.0) for content in gc.get_referents(value)]
        if _has_attributes_to_read(kind, with_steps=with_steps):
            _add_attributes(found, value, kind)
        if kind.form in (Form.OTHER, Form.FRAME) and kind.type is not CellType:
            _add_referents(found, value, kind, choose)
        return found

    def _add_tensor(self, found: Listing, tensor: Any) -> None:
        if (buffer := buffers_adapter.tensor_buffer(tensor)) is not None:
            found.buffers.append(buffer)
        found.extra_bytes = buffers_adapter.TENSOR_BYTES
        if self.reads_gradients and buffers_adapter.tensor_field(tensor, "is_leaf"):
            found.children.append((None, buffers_adapter.tensor_field(tensor, "grad"), 1.0))


def _form_of(kind: type) -> Form:
    forms = {
        Form.LEAF: issubclass(kind, _LEAVES),
        Form.CLASS: issubclass(kind, type),
        Form.FUNCTION: kind is FunctionType,
        Form.FRAME: kind is FrameType,
        Form.ARRAY: buffers_adapter.is_array(kind),
        Form.TENSOR: buffers_adapter.is_tensor(kind),
        Form.ARROW: buffers_adapter.is_arrow(kind),
        Form.OBJECT_REF: adapter.is_object_ref(kind),
        Form.MODULE: is_instance(kind, "torch.nn", "Module"),
    }
    return next((form for form, is_of_it in forms.items() if is_of_it), Form.OTHER)


def _is_pythons(method: Any) -> bool:
    return type(method) is MethodDescriptorType and method.__objclass__.__module__ in _SIZED_BY_PYTHON


def _is_stored(member: object) -> bool:
    """Whether reading this `__dict__` computes nothing. A proxy's could be written in C too, but not in a subclass."""
    return type(member) in (GetSetDescriptorType, MemberDescriptorType) and "Proxy" not in _NAME(member.__objclass__)  # type: ignore[attr-defined]


def _has_attributes_to_read(kind: Kind, *, with_steps: bool) -> bool:
    """Asking for `__dict__` can make one, so that is done only for a name, or where nothing else finds the values."""
    if kind.form is Form.OTHER:
        return with_steps
    if kind.form is Form.TENSOR:
        return kind.name not in ("Tensor", "Parameter")
    return kind.form not in (Form.CLASS, Form.FRAME, Form.ARROW, Form.OBJECT_REF)


def _items(mapping: dict[Any, Any]) -> list[tuple[Any, object]]:
    whole = [Part(0, _MOST_ATTRIBUTES, _MOST_ATTRIBUTES)]
    return [pair for pair, _ in sampling.from_ends(whole, dict.items(mapping), is_ordered=True)]


def _as_attributes(pairs: list[tuple[Any, object]]) -> list[Child]:
    return [(f".{name}" if _is_a_name(name) else None, value, 1.0) for name, value in pairs]


def _is_a_name(name: object) -> bool:
    return type(name) is str and name.isidentifier() and not keyword.iskeyword(name)


def _subscript(key: object) -> str | None:
    if type(key) is int and key.bit_length() < 64:
        return f"[{key}]"
    if type(key) is not str or len(key) > _LONGEST_KEY:
        return None
    return f'["{key}"]' if repr(key) == f"'{key}'" and '"' not in key else f"[{key!r}]"


def _add_items(found: Listing, container: Any, kind: Kind, choose: Choose, *, with_steps: bool) -> None:
    base = kind.container
    found.length = base.__len__(container)
    parts = choose(base.__len__(container))
    has_steps = with_steps and all(part.weight == 1 for part in parts)
    if kind.form is Form.DICT:
        for (key, value), weight in sampling.from_ends(parts, dict.items(container), is_ordered=True):
            found.children += [(_subscript(key) if has_steps else None, value, weight), (None, key, weight)]
    elif kind.form is Form.SET:
        items = sampling.from_ends(parts, _Items(base, container), is_ordered=False)
        found.children = [(None, item, weight) for item, weight in items]
    else:
        items = sampling.by_index(parts, partial(base.__getitem__, container))
        has_steps &= len(items) <= _MOST_NAMED_ITEMS
        found.children = [(f"[{at}]" if has_steps else None, item, weight) for at, (item, weight) in enumerate(items)]
        if base is deque:
            found.capacity = vars(deque)["maxlen"].__get__(container)


class _Items:
    """A container's items, past the `__iter__` of its subclass."""

    def __init__(self, base: Any, container: object) -> None:
        self._base, self._container = base, container

    def __iter__(self) -> Any:
        return self._base.__iter__(self._container)


def _add_array(found: Listing, array: Any, choose: Choose) -> None:
    base = buffers_adapter.array_field(array, "base")
    if base is not None:
        found.children.append((None, base, 1.0))
    kind = type(base)
    if buffers_adapter.is_array(kind) or buffers_adapter.is_tensor(kind) or issubclass(kind, (bytes, bytearray)):
        return
    found.buffers.append(buffers_adapter.array_buffer(array))
    if buffers_adapter.array_field(array, "dtype").kind == "O":
        parts = choose(buffers_adapter.array_field(array, "size"))
        items = sampling.by_index(parts, partial(buffers_adapter.array_item, array))
        found.children += [(None, item, weight) for item, weight in items]


def _add_members(found: Listing, module: object, kind: Kind) -> None:
    """A torch module's members, by the names that its users write."""
    is_numbered = is_instance(kind.type, "torch.nn", "Sequential", "ModuleList", "ParameterList")
    for role in _MEMBERS:
        table = dict.get(kind.dict_of(module), role)
        for name, member in _items(table) if issubclass(type(table), dict) else ():  # type: ignore[arg-type]
            step = f".{name}" if _is_a_name(name) else f".{role}{_subscript(name)}"
            is_number = is_numbered and type(name) is str and name.isdecimal()
            found.children.append((f"[{name}]" if is_number else step, member, 1.0))
    found.members = len(found.children)


def _add_attributes(found: Listing, value: object, kind: Kind) -> None:
    pairs = kind.attributes_of(value)
    if kind.form is Form.MODULE:
        pairs = [(name, member) for name, member in pairs if type(name) is not str or name not in _MEMBERS]
    found.children += _as_attributes(pairs)
    if kind.is_users:
        found.children.append((".__class__", kind.type, 1.0))
    if kind.has_dict and len(pairs) < _MOST_ATTRIBUTES:
        found.own_dict = kind.dict_of(value)


def _add_referents(found: Listing, value: Any, kind: Kind, choose: Choose) -> None:
    """Whatever the collector knows that it refers to. This finds the contents of classes that are written in C."""
    referents = gc.get_referents(value)
    if kind.form is Form.FRAME:
        referents = [other for other in referents if other is not value.f_globals and other is not value.f_builtins]
    if kind.has_dict and found.own_dict is None and not any(type(other) is dict for other in referents):
        found.extra_bytes = _INLINE_VALUES_BYTES + 8 * len(referents)
    if len(referents) > _MOST_NAMED_ITEMS:
        picked = sampling.by_index(choose(len(referents)), referents.__getitem__)
    else:
        picked = [(other, 1.0) for other in referents]
    found.children += [(None, other, weight) for other, weight in picked]
    if kind.is_lru_cache:
        *_, found.capacity, found.length = kind.type.cache_info(value)  # type: ignore[attr-defined]
