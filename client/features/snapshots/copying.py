"""`raydbg export`: a copy of a snapshot, whole or without its values."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import shutil
import zipfile
from typing import Any

from ....common.errors import BadInput
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Stack
from ....storage import sharing
from ....storage.atomic import replacing
from ....storage.snapshot_file import SnapshotFile, Unusable
from .contents import Contents
from .nodes import Node
from .summary import Summary

_WHY = "it was exported without data"
_NOTE = "This copy has no values: only stacks, source, types, shapes and statistics."
_SCALARS = ("bytearray", "bytes", "complex", "float", "int", "str")
_FEWEST_FOR_EXTENT = 3  # The least and the greatest of fewer elements would be the data itself.


@dataclasses.dataclass
class Exported:
    id: str
    path: str
    bytes: int
    has_data: bool


def export(contents: Contents, file: str, *, with_data: bool) -> Exported:
    path = _checked(file, contents)
    with replacing(path) as temporary, open(temporary, "xb") as out:
        sharing.set_permissions(temporary)
        if with_data:
            with open(contents.local_path, "rb") as original:
                shutil.copyfileobj(original, out)
        else:
            with zipfile.ZipFile(out, "w") as archive:
                for member, fields in _WithoutData(contents).members().items():
                    archive.writestr(member, json.dumps(fields, default=vars))
    return Exported(contents.header.entry.id, path, os.path.getsize(path), with_data)


def _checked(file: str, contents: Contents) -> str:
    path = os.path.abspath(os.path.expanduser(file))
    if os.path.isdir(path):
        path = os.path.join(path, re.sub(r"\W", "", contents.header.entry.id) + snapshots.SUFFIX)
    if (file.endswith(("/", os.sep)) and not os.path.isdir(os.path.expanduser(file))) or not os.path.isdir(
        os.path.dirname(path)
    ):
        raise BadInput(f"there is no folder for {file}; make it, or name another file")
    if os.path.lexists(path):
        if os.path.exists(path) and os.path.samefile(path, contents.local_path):
            raise BadInput(f"{path} is the snapshot itself; name another file")
        try:
            SnapshotFile(path).close()
        except Unusable:
            raise BadInput(f"{path} exists, and is no snapshot; name another file") from None
    return path


class _WithoutData:
    """Builds each node anew from the fields that hold no value. A text stays only if the source has it too."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._summary = contents, Summary(contents.values)
        self._source = "\n".join(source.text for source in contents.state.sources)
        self._literals = set(re.findall(r"""(?=["']([^"'\n]{1,200})["'])""", self._source))
        self._words = set(re.findall(r"\w+", self._source))
        self._nodes: list[dict[str, Any]] = [{}] * len(contents.nodes)
        self._stand_ins: dict[str, list[int]] = {}  # By the name of a type.

    def members(self) -> dict[str, Any]:
        header, state = self._contents.header, self._contents.state
        for number in range(len(self._contents.nodes)):
            fields = vars(self._node(number))
            self._nodes[number] = {name: value for name, value in fields.items() if value != vars(_EMPTY)[name]}
        errors = list(map(self._error, state.exceptions))
        error_type = header.entry.exception and header.entry.exception.partition(":")[0]
        entry = dataclasses.replace(header.entry, exception=error_type, busy=None)
        scopes = [dataclasses.replace(scope, names=self._by_name(scope.names)) for scope in state.scopes]
        facts = {**state.facts, "command": state.facts.get("command", "").partition(" ")[0]}
        state = dataclasses.replace(state, exceptions=errors, scopes=scopes, facts=facts, finding="", explanation="")
        state.notes = [*state.notes, _NOTE]
        header = dataclasses.replace(header, format=snapshots.FORMAT, entry=entry, summary="")
        return {snapshots.HEADER: header, snapshots.STATE: state, snapshots.VALUES: self._nodes}

    def _error(self, error: Stack) -> Stack:
        return error if error.message in self._literals else dataclasses.replace(error, message="")

    def _node(self, number: int) -> Node:
        node = self._contents.nodes.at(number)
        if node.kind in _SCALARS:
            return Node("missing", node.type or node.kind, why=_WHY)
        is_code = bool(node.file or node.module) and node.kind == "object"
        new = dataclasses.replace(node, text=node.text if is_code else None, string=None, data="", kept=0)
        new.attributes = node.attributes and self._by_name(self._without_data_in_names(node))
        new.items = node.items and list(map(self._value, node.items))
        if node.keys:
            new.keys = [
                key if type(key) is str and key in self._literals else self._value(key, True) for key in node.keys
            ]
        if node.kind == "array":
            known = self._summary.statistics_of(self._contents.values([number]))
            if known is not None and (known.seen < _FEWEST_FOR_EXTENT or known.min == known.max != 0):
                known = dataclasses.replace(known, min=None, max=None)
            new.statistics, new.why = known, _WHY
        return new

    def _without_data_in_names(self, node: Node) -> dict[str, Any]:
        """A dict or a namespace may have its keys for attributes. Of those, only what the source has stays."""
        attributes = node.attributes or {}
        if node.keys is None and not (node.type or "").endswith("Namespace"):
            return {name: saved for name, saved in attributes.items() if name.isidentifier()}
        return {name: saved for name, saved in attributes.items() if name in self._words}

    def _by_name(self, names: dict[str, Any]) -> dict[str, Any]:
        return {name: self._value(saved) for name, saved in names.items()}

    def _value(self, saved: Any, is_distinct: bool = False) -> Any:
        """None stays, since it is its own type. Each key of a dict needs a node of its own."""
        if saved is None or self._contents.nodes.of(saved) is not None:
            return saved
        kind = type(saved).__name__
        if is_distinct or kind not in self._stand_ins:
            self._stand_ins[kind] = [len(self._nodes)]
            self._nodes.append({"kind": "missing", "type": kind, "why": _WHY})
        return self._stand_ins[kind]


_EMPTY = Node("")
