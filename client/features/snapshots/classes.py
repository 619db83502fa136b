"""Rebuilds the job's classes with none of their code.

Each class gets the job's name, bases and metaclass. Its methods and properties all raise NotSaved. So Python's
own rules say which operations still work, what `isinstance` gives, and which attribute is missing.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import inspect
import re
import reprlib
from typing import Any, Callable, NoReturn

from . import known_methods, standard_types
from .nodes import NO_ROOM, Node
from .stand_ins import OPERATORS, SAVED_HINT, Loader, NotSaved, brief, is_showing

# Python uses these itself, as it makes, checks or frees a class or an instance.
_LEFT_ALONE = re.compile(
    r"__(dict|weakref|module|name|qualname|slots|del|init_subclass|set_name|abstractmethods|mro_entries|subclasshook"
    r"|subclasscheck|getattribute|dir|prepare|bases|mro|array_interface|array_struct|buffer)__|_abc_impl|mro"
)
# An instance may have had these special names, which are never saved. Libraries ask for other special names to learn
# what an object can do, and must get a plain AttributeError.
_SET_ON_INSTANCES = ("__name__", "__qualname__", "__file__", "__version__", "__wrapped__", "__path__", "__all__")
_NOT_IF_PLAIN = ("__eq__", "__ne__", "__hash__", "__bool__", "__len__")
_ATTRIBUTE_CHARS, _MOST_SHOWN, _CONTENTS_CHARS = 60, 20, 100_000


class _Attribute:
    """A class attribute that is loaded when read. An instance's attribute of the same name hides it."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self._read()


class _Property(_Attribute):
    def __set__(self, instance: object, value: object) -> None:
        self._read()


class Classes:
    def __init__(self, values: Loader) -> None:
        self._values = values
        self._built: dict[Any, type] = {}
        self._nodes: dict[int, Node] = {}  # By the id of each class that was made here.

    def at(self, number: int | None) -> Any:
        """The class with this node number. Raises TypeError or ValueError if the file has no valid class there."""
        if number not in self._built:
            if (node := self._values.nodes.at(number)).kind != "class":
                raise ValueError
            self._built[number] = standard_types.CLASSES.get(node.type) or self._make(node, number)
        return self._built[number]

    def node_of(self, kind: type) -> Node | None:
        """The node from which this class was rebuilt. None for a real class."""
        return self._nodes.get(id(kind))

    def is_known(self, kind: type) -> bool:
        """Whether the class's members are known. Format 1 saved only a class's name."""
        return self.node_of(kind) is None or self._values.format > 1

    def check_comparable(self, one: Any, other: Any) -> None:
        """Refuse to compare a rebuilt object with a real one whose class has the same name: they may be equal."""
        are_rebuilt = {self.node_of(type(value)) is not None for value in (one, other)}
        if len(are_rebuilt) == 2 and type(one).__name__ == type(other).__name__:
            raise NotSaved(f"a snapshot cannot tell whether the job's {type(one).__name__} is this machine's")

    def mentions_unknown_class(self, message: str) -> bool:
        words = set(re.findall(r"\w+", message)) if self._values.format == 1 else set()
        return any(node.name in words for node in self._nodes.values())

    def _make(self, node: Node, number: Any) -> type:
        referenced = list(node.bases or ())
        if node.of_class is not None:
            referenced.append(node.of_class)
        if self._values.format > 1 and any(other >= number for other in referenced):
            raise ValueError  # A class comes after its bases, so none can derive from itself.
        bases = tuple(map(self.at, node.bases or ())) or (object,)
        name = node.name.replace("\0", "")
        metaclass = type if node.of_class is None else self.at(node.of_class)
        make = abc.ABCMeta.__new__ if issubclass(metaclass, abc.ABCMeta) else type.__new__
        qualified = node.type.removeprefix(f"{node.module}.")
        try:
            kind: type = make(metaclass, name, bases, {"__module__": node.module, "__qualname__": qualified})
        except NotSaved:
            raise TypeError from None
        self._nodes[id(kind)] = node
        type.__setattr__(kind, "__abstractmethods__", frozenset())
        for name, member in self._members(node, kind).items():
            with contextlib.suppress(AttributeError, TypeError):  # A few special names are fixed in any class.
                type.__setattr__(kind, name, member)
        return kind

    def _members(self, node: Node, kind: type) -> dict[str, Any]:
        known, methods = known_methods.of_class(node.type, self._values), node.methods
        if methods is None:
            operators = [name for name in OPERATORS if not (node.plain and name in _NOT_IF_PLAIN)]
            methods = [*operators, "__getattr__", *known]
        members: dict[str, Any] = {}
        if node.fields is not None and issubclass(kind, tuple):
            members.update(vars(collections.namedtuple("Fields", node.fields, rename=True)))
        members.update({name: _Attribute(self._reader(node, name)) for name in node.others + node.slots})
        members.update({name: _Property(_refusal(node, name)) for name in node.properties})
        members.update({name: _refusal(node, name) for name in (*methods, "__new__")})
        members.update({name: known[name] for name in known.keys() & members.keys()})
        members = {name: member for name, member in members.items() if not _LEFT_ALONE.fullmatch(name)}
        if issubclass(kind, type):  # Python's own tables must be able to hold the classes that it makes.
            return {name: member for name, member in members.items() if name not in ("__eq__", "__hash__", "__repr__")}
        has_default_repr = inspect.getattr_static(kind, "__repr__") is object.__repr__
        if "__repr__" not in known and ("__repr__" in methods or (has_default_repr and "__repr__" not in members)):
            members["__repr__"] = self._shown_or(_refusal(node, "__repr__"))
        if "__str__" in members and "__str__" not in known:
            members["__str__"] = self._shown_or(members["__str__"])
        if "__eq__" not in members and inspect.getattr_static(kind, "__eq__") is object.__eq__:
            members["__eq__"] = lambda one, other: self._equals(one, other)
        members["__getattribute__"] = lambda instance, name: self._attribute(instance, name)
        members["__dir__"] = lambda instance: [*type.__dir__(type(instance)), *self._values.attribute_names(instance)]
        return members

    def _equals(self, one: Any, other: Any) -> Any:
        self.check_comparable(one, other)
        return object.__eq__(one, other)

    def _reader(self, node: Node, name: str) -> Callable[[], Any]:
        if name in (node.attributes or ()) and not name.startswith("__"):
            return lambda: self._values((node.attributes or {})[name])
        return _refusal(node, name)

    def _shown_or(self, refuse: Callable[[], Any]) -> Callable[[Any], str]:
        describe = reprlib.recursive_repr()(self._describe)
        return lambda instance: describe(instance) if is_showing() else refuse()

    def _attribute(self, instance: Any, name: str) -> Any:
        """An instance's attributes are loaded one by one, so that looking at one reads no other."""
        kind, node = type(instance), self._values.node_for(instance)
        if node is None or name == "__class__":
            return object.__getattribute__(instance, name)
        ancestors = list(filter(None, map(self.node_of, kind.__mro__)))
        saved, own = node.attributes or {}, object.__getattribute__(instance, "__dict__")
        for ancestor in ancestors:
            is_trusted = name in saved and known_methods.leaves_attributes_alone(ancestor.type, saved)
            if "__getattribute__" in (ancestor.methods or ()) and not is_trusted:
                _refusal(ancestor, "__getattribute__")()
        # The private attributes of a torch module, or of an object that only wraps a container, were left out.
        is_rearranged = node.roles is not None or not issubclass(kind, standard_types.BASES.get(node.kind, object))
        if name == "__dict__":
            has_slots = any(ancestor.slots for ancestor in ancestors) or issubclass(kind, BaseException)
            has_dict = any("__dict__" in ancestor.properties for ancestor in ancestors)
            if not node.is_whole or is_rearranged or has_slots or not has_dict:
                raise NotSaved(f"this {node.name}'s `vars` were not saved as such; {SAVED_HINT}")
            everything = {**self._values.attributes_of(instance), **own}
            own.clear()
            own.update(everything)
        is_special = name.startswith("__") and name.endswith("__")
        if name in saved and name not in own and not is_special:
            own[name] = self._values(saved[name])
        is_hidden = is_rearranged and name.startswith("_")
        is_sure = name in own or (node.is_whole and not is_hidden and not is_special)
        try:
            found = object.__getattribute__(instance, name)
        except AttributeError:
            if name in ("__name__", "__qualname__") and (node.text or "").startswith("<function "):
                return (node.text or "")[len("<function ") : -1].rpartition("." if name == "__name__" else " ")[2]
            if is_sure or (is_special and name not in _SET_ON_INSTANCES):
                raise
        else:
            is_never_hidden = inspect.isdatadescriptor(inspect.getattr_static(kind, name, None))
            if is_sure or is_special or is_never_hidden or inspect.isroutine(found):
                return found
        if node.module and not node.attributes:  # A module of the user's own would have attributes.
            raise NotSaved(f"{node.module}.{name} is the job's own; `import {node.module}` gives this machine's")
        if node.attributes is None:
            raise NotSaved(f"the attributes of this {node.name} were not saved: {node.why or NO_ROOM}")
        raise NotSaved(f"this {node.name} has no saved attribute {name!r}; properties and methods are not saved")

    def _describe(self, instance: Any) -> str:
        node = self._values.node_for(instance) or Node("object", type(instance).__name__)
        if node.kind == "object" and node.text is not None:
            return node.text if node.text.startswith("<") else f"<{node.text}>"
        if node.kind != "object":
            return f"<{node.name} of {brief(self._values.data_of(instance), _CONTENTS_CHARS)}>"
        if node.attributes is None:
            return f"<{node.name}; its attributes were not saved>"
        names = [name for name in node.attributes if name[:1] != "_"] or list(node.attributes)
        parts = [f"{name}={self._describe_briefly(node.attributes[name])}" for name in names[:_MOST_SHOWN]]
        if len(names) > _MOST_SHOWN:
            parts.append("...")
        return f"<{node.name} {', '.join(parts)}>" if parts else f"<{node.type}>"

    def _describe_briefly(self, saved: Any) -> str:
        """Describe a value in a few words, without reading an array or loading another object."""
        node = self._values.nodes.of(saved)
        if node is None or node.text or node.kind in ("missing", "class"):
            return brief(self._values(saved), _ATTRIBUTE_CHARS)
        if node.kind in ("array", "sharded", "table"):
            return f"<{node.name} {tuple(node.shape)}>"
        if type(member := (node.attributes or {}).get("_name_")) is str:  # The value is a member of an enum.
            return f"{node.name}.{member[:_ATTRIBUTE_CHARS]}"
        if node.kind == "object":
            return f"<{node.name}>"
        is_flat = not any(isinstance(part, list) for part in (*(node.items or [[]]), *(node.keys or ())))
        if is_flat or not node.length:
            return brief(self._values(saved), _ATTRIBUTE_CHARS)
        return f"<{node.name} of {node.length:,}>"


def _refusal(owner: Node, name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        if owner.methods is None:
            raise NotSaved(f"this snapshot does not say what {owner.name}.{name} does; {SAVED_HINT}")
        raise NotSaved(f"that needs {owner.name}.{name}, and a snapshot has only the data; {SAVED_HINT}")

    return refuse
