"""Where libraries keep what their objects' `__getattr__` and `[]` give, so that a snapshot need not call those."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

# The repr of these classes shows no other object.
SELF_CONTAINED = (
    "numpy.dtype",
    "numpy.datetime64",
    "numpy.timedelta64",
    "torch.device",
    "torch.dtype",
    "torch.layout",
    "torch.memory_format",
)
# A reader has its own way to rebuild their instances, so it need not know their many names.
REBUILT_CLASSES = ("object", "type", "numpy.ndarray", "numpy.generic", "torch.Tensor", "torch._C.TensorBase")
MODULE = "torch.nn.modules.module.Module"
_CONTENTS = {
    "collections.UserDict": "data",
    "collections.UserList": "data",
    "omegaconf.basecontainer.BaseContainer": "_content",
    "omegaconf.nodes.ValueNode": "_val",
}


def contents_attribute(lineage: Container[str]) -> str | None:
    """For a class that only wraps a value: the attribute that holds it."""
    return next((attribute for name, attribute in _CONTENTS.items() if name in lineage), None)


def flatten_module(attributes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """A torch module's attributes as its users see them, and which are its parameters, buffers and modules."""
    members, roles = {}, {}
    for role in ("parameters", "buffers", "modules"):
        table: Any = attributes.pop(f"_{role}", None)
        pairs = list(dict.items(table)) if issubclass(type(table), dict) else []
        members.update({name: member for name, member in pairs if type(name) is str})
        roles[role] = [name for name, member in pairs if type(name) is str and member is not None]
        roles["empty"] = [name for name, member in pairs if member is None and role == "modules" and type(name) is str]
    transient = attributes.get("_non_persistent_buffers_set")
    roles["transient"] = [name for name in transient if type(name) is str] if type(transient) is set else []
    roles["state_hooks"] = [
        name for name in ("_state_dict_hooks", "_state_dict_pre_hooks") if _has_items(attributes.get(name))
    ]
    internal = [name for name in attributes if name[:1] == "_" and ("hook" in name or "persistent_buffers" in name)]
    return {**members, **{name: value for name, value in attributes.items() if name not in internal}}, roles


def _has_items(table: Any) -> bool:
    return issubclass(type(table), dict) and dict.__len__(table) > 0
