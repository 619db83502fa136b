"""A verdict, as the judgement finds it and as the user gets it."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Protocol

from ....common.formats import format_duration
from ....protocol.ls_entry import Entry
from .seen import Seen


@dataclasses.dataclass
class Verdict:
    verdict: str  # One word, such as deadlock or ended. docs/stuck.md lists them.
    suspects: list[Entry]
    text: str
    next: str = ""  # The command to type, which the text ends with.
    job: str = ""  # What `job=` takes.
    snapshot: str | None = None  # For a job that has ended, the id of the one that shows most.

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "suspects": [entry.to_json() for entry in self.suspects]}


@dataclasses.dataclass
class Diagnosis:
    kind: str
    headline: str  # What follows the job's name.
    sentences: list[str]  # The cause comes first, and then the evidence.
    suspects: list[Seen]
    next: str = ""  # A command's words. Without them, the suspects' stacks.


def straggler(sentences: list[str], late: list[Seen]) -> Diagnosis:
    return Diagnosis("straggler", "is held up by a slow rank.", sentences, late, "profile {job}")


class Growth(Protocol):
    """What `raydbg memory` has found."""

    @property
    def headline(self) -> str: ...

    @property
    def lead(self) -> list[str]:
        """Sentences on the gravest growth. Empty if nothing grows."""

    @property
    def at_fault(self) -> list[Entry]:
        """The processes whose growth will soon reach a limit."""


# Gets all of a job's processes, and those of them that have grown.
LookAtMemory = Callable[[list[Entry], list[Entry]], Growth]


def unchanged(seconds: float) -> str:
    return f"That did not change in {format_duration(seconds)}. If the work may only be slow, give a longer --sample."
