"""The methods of libraries' classes that only read the object's data, and so can be done in a snapshot too."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from .stand_ins import SAVED_HINT, Loader, NotSaved

Methods = dict[str, Any]
Named = Iterator[tuple[str, Any]]
_CONTAINER = "torch.nn.modules.container."


def of_class(name: str, values: Loader) -> Methods:
    """The known methods of the class with this name. One is used only if that very class defines it."""
    if name == "torch.nn.modules.module.Module":
        return _of_module(Modules(values))
    if name in (f"{_CONTAINER}Sequential", f"{_CONTAINER}ModuleList", f"{_CONTAINER}ModuleDict"):
        return _of_module_container(Modules(values), is_dict=name.endswith("Dict"))
    if name == "enum.Enum":
        return _of_enum()
    if name.startswith("transformers.") and name.endswith((".BatchEncoding", ".BatchFeature", ".ModelOutput")):
        return _of_record(values, has_keys_as_attributes=not name.endswith("ModelOutput"))
    if name.startswith("omegaconf.") and name.endswith((".DictConfig", ".ListConfig", ".BaseContainer")):
        return _of_config(values)
    return {}


def leaves_attributes_alone(name: str, attributes: dict[str, Any]) -> bool:
    """Whether this class's `__getattribute__` gives each of an instance's own attributes as it is."""
    is_config = name.startswith("transformers.") and name.endswith(("rainedConfig", "HeterogeneousConfigMixin"))
    return is_config and attributes.get("_heterogeneity_spec") is None


class Modules:
    """Goes through torch's modules by what was saved of them, past any method of their classes."""

    def __init__(self, values: Loader) -> None:
        self._values = values

    def roles_of(self, module: Any) -> dict[str, list[str]]:
        node = self._values.node_for(module)
        if node is None or node.roles is None:
            raise NotSaved("a module of it was not saved: the snapshot had no room for it")
        return node.roles

    def members(self, module: Any, role: str) -> dict[str, Any]:
        names, node = self.roles_of(module).get(role, ()), self._values.node_for(module)
        saved = (node and node.attributes) or {}
        if not set(names) <= set(saved):
            raise NotSaved(f"not all of a module's {role} were saved: the snapshot had no room for them")
        return {name: self._values(saved[name]) for name in names}

    def walk(self, root: Any, *, repeats: bool = False) -> Named:
        waiting: list[tuple[str, Any, tuple[int, ...]]] = [("", root, ())]
        seen: set[int] = set()
        while waiting:
            path, module, above = waiting.pop()
            if id(module) not in (above if repeats else seen):
                seen.add(id(module))
                yield path, module
                for name, child in reversed(self.members(module, "modules").items()):
                    waiting.append((_joined(path, name), child, (*above, id(module))))

    def tensors(self, root: Any, role: str) -> Named:
        """The named parameters or buffers under `root`. As in torch, a shared tensor comes once."""
        return _once(
            (_joined(path, name), tensor)
            for path, module in self.walk(root)
            for name, tensor in self.members(module, role).items()
        )

    def check(self, root: Any, *methods: str) -> None:
        """Refuse if a module in the tree overrides any of these methods, which torch would call on each module."""
        for _, module in self.walk(root):
            for kind in type(module).__mro__:
                is_torchs = kind.__module__.startswith("torch.nn.modules.")
                if not is_torchs and (own := set(methods) & set(vars(kind))):
                    raise NotSaved(
                        f"that needs {kind.__name__}.{own.pop()}, which is the job's code; `info` lists them"
                    )

    def state_dict(self, root: Any) -> dict[str, Any]:
        self.check(root, "state_dict", "_save_to_state_dict", "get_extra_state")
        state = collections.OrderedDict[str, Any]()
        for path, module in self.walk(root, repeats=True):
            roles = self.roles_of(module)
            if roles.get("state_hooks", ["unknown"]):
                raise NotSaved("hooks may change what `state_dict` gives; use dict(model.named_parameters())")
            for name, tensor in {**self.members(module, "parameters"), **self.members(module, "buffers")}.items():
                if name not in roles.get("transient", ()):
                    state[_joined(path, name)] = tensor.detach()
        return state


def _of_module(modules: Modules) -> Methods:
    def missing(module: Any, name: str) -> Any:
        raise AttributeError(f"'{type(module).__name__}' object has no attribute '{name}'")

    def named(role: str) -> Any:
        def method(module: Any, *arguments: object, **options: object) -> Named:
            if arguments or options:
                raise NotSaved("a snapshot has this method only with no arguments")
            if role == "children":
                return _once(iter(modules.members(module, "modules").items()))
            modules.check(module, "named_modules", "_named_members")
            return modules.walk(module) if role == "modules" else modules.tensors(module, role)

        return method

    def unnamed(role: str) -> Any:
        def method(module: Any, *arguments: object, **options: object) -> Iterator[Any]:
            return (member for _, member in getattr(module, f"named_{role}")(*arguments, **options))

        return method

    methods = {"__getattr__": missing, "state_dict": lambda module: modules.state_dict(module)}
    for role in ("parameters", "buffers", "modules", "children"):
        methods.update({f"named_{role}": named(role), role: unnamed(role)})
    return methods


def _of_module_container(modules: Modules, *, is_dict: bool) -> Methods:
    def children(container: Any) -> dict[str, Any]:
        if modules.roles_of(container).get("empty"):
            raise NotSaved(f"this container also holds None; {SAVED_HINT}")
        return modules.members(container, "modules")

    def item(container: Any, key: Any) -> Any:
        if type(key) is str and is_dict:
            return children(container)[key]
        if type(key) is not int or is_dict or not -len(container) <= key < len(container):
            raise NotSaved("a snapshot gives only one module that is there, by its place or its name")
        return list(children(container).values())[key]

    methods: Methods = {"__len__": lambda container: len(children(container)), "__getitem__": item}
    methods["__iter__"] = lambda container: iter(children(container) if is_dict else children(container).values())
    if is_dict:
        methods.update(
            keys=lambda container: children(container).keys(), values=lambda container: children(container).values()
        )
        methods.update(
            items=lambda container: children(container).items(),
            __contains__=lambda container, key: key in children(container),
        )
    return methods


def _of_enum() -> Methods:
    return {
        "name": property(lambda member: member._name_),
        "value": property(lambda member: member._value_),
        "__hash__": lambda member: hash(member._name_),
        "__str__": lambda member: f"{type(member).__name__}.{member._name_}",
        "__repr__": lambda member: f"<{type(member).__name__}.{member._name_}: {member._value_!r}>",
    }


def _of_record(values: Loader, *, has_keys_as_attributes: bool) -> Methods:
    """The methods of a transformers batch or model output. They look up only keys that it has, and refuse others."""

    def item(record: Any, key: Any) -> Any:
        if type(key) is not str or key not in (data := values.data_of(record)):
            raise NotSaved(f"a snapshot gives only the keys that this {type(record).__name__} has; {SAVED_HINT}")
        return data[key]

    def attribute(record: Any, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return item(record, name)

    methods: Methods = {"__getitem__": item, "get": lambda record, key, default=None: item(record, key)}
    methods["__contains__"] = lambda record, key: item(record, key) is not NotImplemented
    if has_keys_as_attributes:
        methods.update(__getattr__=attribute, keys=lambda record: values.data_of(record).keys())
        methods["values"] = lambda record: values.data_of(record).values()
        methods["items"] = lambda record: values.data_of(record).items()
    return methods


def _of_config(values: Loader) -> Methods:
    def item(config: Any, key: Any) -> Any:
        data = values.data_of(config)
        is_there = (type(key) is str and key in data) if type(data) is dict else type(key) is int
        if not is_there:
            raise NotSaved(f"a snapshot gives only the keys that this config has; {SAVED_HINT}")
        if type(value := data[key]) is str and ("${" in value or value == "???"):
            raise NotSaved(f"OmegaConf works that value out from {value!r}")
        return value

    def attribute(config: Any, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return item(config, name)

    def items(config: Any) -> Iterator[Any]:
        data = values.data_of(config)
        return iter(data) if type(data) is dict else (item(config, index) for index in range(len(data)))

    return {
        "__getitem__": item,
        "__getattr__": attribute,
        "__iter__": items,
        "__len__": lambda config: len(values.data_of(config)),
        "keys": lambda config: values.data_of(config).keys(),
    }


def _once(named: Named) -> Named:
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
