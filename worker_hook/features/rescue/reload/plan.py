"""What one reload does to this process, worked out before anything changes."""

from __future__ import annotations

import dataclasses
from types import CodeType
from typing import Any, NamedTuple

from .....protocol.features.rescue import Changes
from ....core.inspection.reloaded import Successor
from .signatures import Defaults

ABSENT = object()


class Swap(NamedTuple):
    function: Any
    code: CodeType
    defaults: Defaults

    def apply(self) -> None:
        function = self.function
        function.__code__ = self.code
        function.__defaults__, function.__kwdefaults__ = self.defaults.positional, self.defaults.by_keyword


class Binding(NamedTuple):
    owner: dict[str, Any] | type  # A module's globals, or a class.
    name: str
    value: Any  # Or ABSENT.

    def apply(self) -> Binding:
        """Gives the binding that takes this one back."""
        if isinstance(self.owner, dict):
            before = self.owner.pop(self.name, ABSENT) if self.value is ABSENT else self.owner.get(self.name, ABSENT)
            if self.value is not ABSENT:
                self.owner[self.name] = self.value
        else:
            before = vars(self.owner).get(self.name, ABSENT)
            if self.value is not ABSENT:
                type.__setattr__(self.owner, self.name, self.value)
            elif before is not ABSENT:
                type.__delattr__(self.owner, self.name)
        return self._replace(value=before)


@dataclasses.dataclass
class Plan:
    changes: Changes = dataclasses.field(default_factory=Changes)
    swaps: list[Swap] = dataclasses.field(default_factory=list)
    bindings: list[Binding] = dataclasses.field(default_factory=list)
    successors: list[Successor] = dataclasses.field(default_factory=list)
    copies: dict[str, str] = dataclasses.field(default_factory=dict)  # By the path of the job's own file.
    texts: dict[str, str] = dataclasses.field(default_factory=dict)  # By the name of the copy.
    not_imported: list[str] = dataclasses.field(default_factory=list)  # The job's own files.
