"""Where libraries keep what their objects' `__getattr__` and `[]` give, so that a snapshot need not call those."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from ..support import job

# The repr of each shows no other object.
SELF_CONTAINED = ("numpy.dtype", "numpy.datetime64", "numpy.timedelta64", "torch.device", "torch.dtype")
MODULE = "torch.nn.modules.module.Module"
_CONTENTS = {
    "collections.UserDict": "data",
    "collections.UserList": "data",
    "omegaconf.basecontainer.BaseContainer": "_content",
    "omegaconf.nodes.ValueNode": "_val",
}
_MOST_COLUMNS, _MOST_CONVERTED = 1000, 10_000


def contents_attribute(lineage: Container[str]) -> str | None:
    """For a class that only wraps a value: the attribute that holds it."""
    return next((attribute for name, attribute in _CONTENTS.items() if name in lineage), None)


def flatten_module(attributes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """A torch module's attributes as its users see them, and which are its parameters, buffers and modules."""
    members, roles = {}, {}
    for role in ("parameters", "buffers", "modules"):
        table: Any = attributes.pop(f"_{role}", None)
        pairs = list(dict.items(table)) if issubclass(type(table), dict) else []
        members.update({name: each for name, each in pairs if type(name) is str})
        roles[role] = [name for name, each in pairs if type(name) is str and each is not None]
    transient = attributes.get("_non_persistent_buffers_set")
    roles["transient"] = [each for each in transient if type(each) is str] if type(transient) is set else []
    internal = [name for name in attributes if name[:1] == "_" and ("hook" in name or "persistent_buffers" in name)]
    return {**members, **{name: each for name, each in attributes.items() if name not in internal}}, roles


def table_parts(value: Any) -> tuple[dict[str, Any], dict[Any, Any] | None] | None:
    """For one of pandas' own tables or columns: its attributes, and what its `[]` gives."""
    if type(value) is job.peek("pandas", "DataFrame"):
        is_narrow = value.shape[1] <= _MOST_COLUMNS and value.columns.is_unique
        columns = {name: value.iloc[:, place] for place, name in enumerate(value.columns)} if is_narrow else None
        return {"shape": value.shape, **({"columns": list(columns)} if columns else {})}, columns
    if type(value) is job.peek("pandas", "Series"):
        is_cheap = issubclass(type(value.dtype), job.peek("numpy", "dtype")) or len(value) <= _MOST_CONVERTED
        data = {"values": value.to_numpy()} if is_cheap else {"first_values": value.iloc[:_MOST_CONVERTED].to_numpy()}
        return {"name": value.name, "shape": value.shape, "dtype": str(value.dtype), **data}, None
    return None
