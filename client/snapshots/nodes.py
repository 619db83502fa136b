"""One item of values.json, with its fields checked."""

from dataclasses import dataclass, field
from typing import Any, Optional

from ...protocol.statistics import Statistics

NO_ROOM = "the snapshot had no room for it"


class NotSaved(Exception):
    """The answer needs something that the snapshot does not hold."""


@dataclass
class Node:
    kind: str
    type: str = ""  # The job's class, unless that is the kind itself.
    why: str = ""  # Why it, or a part of it, is not there.
    text: Optional[str] = None
    string: Optional[str] = None  # What `str` gave.
    attributes: Optional[dict[str, Any]] = None
    # A container or a text.
    length: int = 0
    items: Optional[list[Any]] = None
    keys: Optional[list[Any]] = None
    tail: int = 0  # How many of `items` are its last ones.
    fields: list[str] = field(default_factory=list)
    # An array.
    shape: list[int] = field(default_factory=list)
    dtype: str = ""
    device: str = ""
    statistics: Optional[Statistics] = None
    stored_as: str = ""
    data: str = ""
    kept: int = 0
    # Any other object.
    plain: bool = False  # It is equal only to itself, and true.
    roles: Optional[dict[str, list[str]]] = None  # Of a torch module's attributes.
    rows: Optional[int] = None
    entries: Any = None  # The dict in which its `[]` looks.
    module: str = ""
    file: str = ""
    line: int = 0

    @property
    def name(self) -> str:
        return (self.type or self.kind).rpartition(".")[2]
