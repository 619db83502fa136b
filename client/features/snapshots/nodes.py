"""The items of values.json, each with its fields checked when it is first asked for."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any, Optional

from ....common.errors import ProtocolError
from ....common.shards import Shard
from ....common.statistics import Statistics
from ....protocol.codec import build
from ....protocol.features import snapshots
from ....storage.snapshot_file import SnapshotFile
from . import format_1

NO_ROOM = "the snapshot had no room for it"
_MOST_AXES = 64


@dataclass
class Node:
    """One item of values.json. docs/protocol.md says what each field means."""

    kind: str
    type: str = ""
    of_class: Optional[int] = None
    why: str = ""
    text: Optional[str] = None
    string: Optional[str] = None
    attributes: Optional[dict[str, Any]] = None
    is_whole: bool = False
    # A container or a text.
    length: int = 0
    items: Optional[list[Any]] = None
    keys: Optional[list[Any]] = None
    tail: int = 0
    lacks_order: bool = False
    # An array.
    shape: list[int] = field(default_factory=list)
    strides: Optional[list[int]] = None
    dtype: str = ""
    device: str = ""
    requires_grad: Optional[bool] = None
    grad_fn: str = ""
    statistics: Optional[Statistics] = None
    stored_as: str = ""
    data: str = ""
    kept: int = 0
    shard: Optional[Shard] = None
    local: Any = None
    # A table.
    index: Any = None
    labels: Any = None
    # A class.
    bases: Optional[list[int]] = None
    methods: Optional[list[str]] = None
    properties: list[str] = field(default_factory=list)
    slots: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    fields: Optional[list[str]] = None
    plain: bool = False
    # Any other object.
    roles: Optional[dict[str, list[str]]] = None
    module: str = ""
    file: str = ""
    line: int = 0

    @property
    def name(self) -> str:
        return (self.type or self.kind).rpartition(".")[2]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


DAMAGED = Node("missing", why="it is damaged in the file")


class Nodes:
    """The nodes of one snapshot. The constructor raises Unusable for a bad file."""

    def __init__(self, file: SnapshotFile) -> None:
        self._file = file
        self._raw = file.read_json(snapshots.VALUES)
        if not isinstance(self._raw, list):
            raise file.damaged()
        if file.header.format == 1:
            format_1.upgrade(self._raw)
        self._nodes: dict[int, Node] = {}
        self._data: dict[str, bytes] = {}

    def __len__(self) -> int:
        return len(self._raw)

    def of(self, saved: Any) -> Optional[Node]:
        """The node that a value in the file refers to. None for a value that JSON holds as it is."""
        if not isinstance(saved, (list, dict)):
            return None
        return self.at(saved[0]) if isinstance(saved, list) and len(saved) == 1 else DAMAGED

    def at(self, number: Any) -> Node:
        if type(number) is not int or not 0 <= number < len(self._raw):
            return DAMAGED
        if number not in self._nodes:
            try:
                node = build(Node, self._raw[number])
                self._nodes[number] = node if _is_sound(node) else DAMAGED
            except ProtocolError:
                self._nodes[number] = DAMAGED
        return self._nodes[number]

    def class_named(self, name: str) -> Optional[int]:
        for number, raw in enumerate(self._raw):
            if isinstance(raw, dict) and raw.get("type") == name and raw.get("kind") == "class":
                return number
        return None

    def data_of(self, array: Node) -> memoryview:
        """The bytes of an array's saved elements. Raises Unusable."""
        if array.kept and array.data not in self._data:
            self._data[array.data] = self._file.read(array.data, snapshots.DATA_BYTES)
        data = self._data[array.data] if array.kept else b""
        if len(data) != array.kept * int(array.stored_as[2:] or 0):
            raise self._file.damaged()
        return memoryview(data)


def _is_sound(node: Node) -> bool:
    """Whether the node's numbers are consistent with each other."""
    sizes = [node.length, node.kept, *node.shape]
    extent = () if node.statistics is None else (node.statistics.min, node.statistics.max)
    has_sound_extent = extent in ((), (None, None)) or all(
        isinstance(end, (int, float)) and abs(end) <= sys.float_info.max for end in extent
    )
    return (
        len(node.shape) <= _MOST_AXES
        and all(0 <= size < 2**63 for size in sizes)
        and 0 <= node.tail <= len(node.items or ()) <= node.length
        and node.kept <= node.size <= math.prod(size or 1 for size in node.shape) < 2**63
        and (node.stored_as in snapshots.ELEMENTS or not (node.stored_as or node.kept))
        and (node.strides is None or len(node.strides) == len(node.shape))
        and (node.kind != "sharded" or node.shard is not None)
        and (node.kind != "table" or len(node.shape) in (1, 2))
        and has_sound_extent
    )
