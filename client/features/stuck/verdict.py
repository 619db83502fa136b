"""A verdict, and the wording that all kinds share."""

from __future__ import annotations

import dataclasses
from typing import Any

from ....common.formats import count, format_duration, format_ranks
from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from .seen import Seen

_SENTENCES = 5


@dataclasses.dataclass
class Verdict:
    verdict: str  # collective, deadlock, resources, paused, blocked, straggler, healthy or unknown
    suspects: list[Entry]
    text: str
    next: str = ""  # The command to type, which the text ends with.

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "suspects": [entry.to_json() for entry in self.suspects]}


@dataclasses.dataclass
class Diagnosis:
    kind: str
    headline: str  # What follows the job's name.
    sentences: list[str]
    suspects: list[Seen]
    next: str = ""  # A command's words. Without them, the suspects' stacks.


def sentences_on(processes: list[Seen]) -> list[str]:
    """Sentences on what each process does. Ranks that do the same share a sentence."""
    alike: dict[tuple[str, bool], list[Seen]] = {}
    for process in processes:
        alike.setdefault(
            (process.doing, process.entry.rank is not None and process.role != node_agent.CHILD), []
        ).append(process)
    sentences = []
    for (doing, are_ranks), members in list(alike.items())[:_SENTENCES]:
        ranks = {process.entry.rank or 0 for process in members}
        if len(members) == 1:
            sentences.append(f"{members[0].subject} {doing}.")
        elif are_ranks and len(ranks) == len(members):
            sentences.append(f"Each of ranks {format_ranks(ranks)} {doing}.")
        else:
            sentences.append(f"Each of {count(len(members), 'process')}, such as {members[0].name}, {doing}.")
    if rest := sum(map(len, list(alike.values())[_SENTENCES:])):
        sentences.append(f"`raydbg stacks` shows {count(rest, 'more process')}.")
    return sentences


def unchanged(seconds: float) -> str:
    return f"That did not change in {format_duration(seconds)}. If the work may only be slow, give a longer --sample."
