"""Turns the values of format 1 into those of format 2.

Format 1 has only the name of a class. So each name becomes an unknown class, whose operations are
refused. It has no strides either, no index of a table, and no placements.
"""

from __future__ import annotations

import re
from typing import Any

Json = dict[str, Any]
_MODULE = "torch.nn.modules.module.Module"
_NUMPYS_TYPES = r"bool|object|u?int\d+|float\d+|complex\d+"


def upgrade(nodes: list[Any]) -> None:
    """Upgrade the list in place. Nodes keep their indexes, and new nodes come at the end."""
    _Upgrade(nodes).run()


class _Upgrade:
    def __init__(self, nodes: list[Any]) -> None:
        self._nodes = nodes
        self._classes: dict[str, int] = {}

    def run(self) -> None:
        originals = list(enumerate(self._nodes))
        for step in (self._note_class, self._upgrade_series, self._upgrade):
            for number, node in originals:
                try:
                    step(number, node)
                except (TypeError, LookupError, AttributeError):
                    self._nodes[number] = None  # The node is damaged.

    def _note_class(self, number: int, node: Json) -> None:
        if node["kind"] == "object" and (found := re.fullmatch(r"<class '(.*)'>", node.get("text", ""))):
            attributes = node.get("attributes") or {}
            self._nodes[number] = {**_class(found[1]), "attributes": attributes, "others": list(attributes)}
            self._classes.setdefault(found[1], number)
            node["kind"] = "class"

    def _upgrade_series(self, number: int, node: Json) -> None:
        if re.fullmatch(r"pandas\.(core\.series\.)?Series", node.get("type", "")) and "rows" in node:
            old = node.pop("attributes")
            is_unconverted = "values" in old and re.fullmatch(_NUMPYS_TYPES, old["dtype"])
            parts = {"name": old["name"], "values": old.get("values", old.get("first_values"))}
            dtype = old["dtype"] if is_unconverted else f"{old['dtype']}, converted"
            column = self._add({"kind": "column", "dtype": dtype, "attributes": parts})
            node.update(kind="table", shape=[node["rows"]], length=1, items=[column])

    def _upgrade(self, number: int, node: Json) -> None:
        if node["kind"] in ("class", "missing") or not (name := node.get("type")):
            return
        node["of_class"] = self._class_named(name)
        of_class, attributes = self._nodes[node["of_class"]], node.get("attributes") or {}
        of_class["plain"] = bool(node.pop("plain", False))
        # A class that is not known refuses any other name, unless `known_methods.py` has it.
        node["is_whole"] = node["kind"] in ("dict", "list")
        if "roles" in node:
            of_class["bases"] = [] if name == _MODULE else [self._class_named(_MODULE)]
            self._nodes[self._class_named(_MODULE)]["plain"] = True
        if node["kind"] == "array":
            self._upgrade_array(node, attributes)
        elif node["kind"] == "object" and "rows" in node:
            self._upgrade_frame(node, attributes)
        elif node["kind"] == "list" and name in ("numpy.ndarray", "numpy.memmap") and attributes:
            node.update(shape=self._at(attributes.pop("shape"))["items"], dtype=attributes.pop("dtype"))
        elif list(attributes)[:3] == ["shape", "dtype", "data"] or {"dtype", "device", "requires_grad"} <= set(
            attributes
        ):
            # These were not the array's own attributes, but texts and plain data that stood for them.
            for old in {"dtype", "data", "device"} & set(attributes):
                attributes[f"saved_{old}"] = attributes.pop(old)
        elif name == "collections.OrderedDict":
            node["lacks_order"] = any(isinstance(key, list) for key in node.get("keys", ()))
        elif fields := node.pop("fields", None):
            node["attributes"] = {**dict(zip(fields, node.get("items", ()))), **attributes}

    def _upgrade_array(self, node: Json, attributes: Json) -> None:
        if "requires_grad" in attributes:
            node["requires_grad"] = attributes.pop("requires_grad")
            node["grad_fn"] = "NotSaved" if node["requires_grad"] and "grad" not in attributes else ""
        if node["type"].endswith(".DTensor") and "_local_tensor" in attributes:
            local = attributes.pop("_local_tensor")
            node.update(kind="sharded", local=local, shard={"shape": self._at(local)["shape"]})

    def _upgrade_frame(self, node: Json, attributes: Json) -> None:
        node.update(kind="table", shape=self._at(attributes["shape"])["items"], attributes=None)
        node["length"] = node["shape"][1]
        if node.get("entries") and "keys" in (entries := self._at(node["entries"])):
            labels = self._add({"kind": "list", "length": node["length"], "items": entries["keys"]})
            node["labels"] = self._add({"kind": "column", "dtype": "object", "attributes": {"values": labels}})
            node["items"] = [self._at(series).get("items", [series])[0] for series in entries["items"]]

    def _class_named(self, name: str) -> int:
        if name not in self._classes:
            self._classes[name] = self._add(_class(name))[0]
        return self._classes[name]

    def _add(self, node: Json) -> list[int]:
        self._nodes.append(node)
        return [len(self._nodes) - 1]

    def _at(self, value: list[int]) -> Json:
        return self._nodes[value[0]]  # type: ignore[no-any-return]


def _class(name: str) -> Json:
    return {"kind": "class", "type": name, "module": name.rpartition(".")[0] or "builtins"}
