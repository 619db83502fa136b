"""Ranks that hold numpy arrays and plain values, and an `Asker` that reads them in this process.

The fingerprints and sums come from the code that makes them in a job.
"""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

from raydbg.client.features.diff import comparing
from raydbg.client.features.diff.asking import Answers
from raydbg.protocol import fold
from raydbg.protocol.features.diff import BlockSums, Listing, TrainingStep
from raydbg.protocol.ls_entry import Entry
from raydbg.worker_hook.features.diff import answers, leaves
from raydbg.worker_hook.features.diff.reading import Reader


class Shard(NamedTuple):
    """One rank's part of a sharded tensor. Ranks that hold the same part give it the same name."""

    name: str
    array: Any


@dataclasses.dataclass
class Rank:
    value: Any = None
    training_step: TrainingStep = dataclasses.field(default_factory=TrainingStep)
    error: str | None = None
    listing_error: str | None = None  # The rank gives its summary, and then fails to list its tensors.
    unread: dict[str, str] = dataclasses.field(default_factory=dict)  # By part: why the rank cannot read it.


class LocalAsker:
    def __init__(self, ranks, expression="state", *, rounds_of_sums=100):
        """The ranks stop answering after `rounds_of_sums` rounds of block sums."""
        self.entries = [Entry(f"p{number}", rank=number, pid=number, job="4711") for number in range(len(ranks))]
        self._ranks, self._expression, self._rounds_left = ranks, expression, rounds_of_sums

    def summaries(self, entries):
        found = Answers([], [])
        for entry in entries:
            rank = self._ranks[entry.rank]
            if rank.error:
                found.failures.append(fold.answer([entry], fold.failure(rank.error)))
            else:
                found.given.append((answers._summary(rank.training_step, self.leaves_of(entry)), [entry]))
        return Answers(found.given, fold.fold(found.failures)), "token"

    def listings(self, token, entries):
        found = Answers([], [])
        for entry in entries:
            if error := self._ranks[entry.rank].listing_error:
                found.failures.append(fold.answer([entry], fold.failure(error)))
            else:
                found.given.append((Listing(self.leaves_of(entry)), [entry]))
        return Answers(found.given, fold.fold(found.failures))

    def all_block_sums(self, ranges, pair):
        self._rounds_left -= 1
        return [self._block_sums(entry, ranges) for entry in pair] if self._rounds_left >= 0 else []

    def leaves_of(self, entry):
        parts = self._parts_of(entry).items()
        listed = [dataclasses.replace(Reader().leaf(name, part.array), shard=part.name) for name, part in parts]
        for leaf in listed:
            if why := self._ranks[entry.rank].unread.get(leaf.name):
                leaf.digest, leaf.size, leaf.text, leaf.why_unread = "", 0, "", why
        return listed

    def _block_sums(self, entry, ranges):
        parts = self._parts_of(entry)
        return BlockSums(TrainingStep(), [Reader().sums(parts[wanted.name].array, wanted) for wanted in ranges])

    def _parts_of(self, entry):
        value = self._ranks[entry.rank].value
        if isinstance(value, dict) and any(isinstance(part, Shard) for part in value.values()):
            parts = value
        else:
            parts = leaves.of(value, self._expression)
        return {name: part if isinstance(part, Shard) else Shard("", part) for name, part in parts.items()}


def diff(values, expression="state"):
    """What `raydbg diff` finds. There is one value, or one `Rank`, for each rank."""
    asker = LocalAsker([value if isinstance(value, Rank) else Rank(value) for value in values], expression)
    process_list = SimpleNamespace(selector=SimpleNamespace(text="all"))
    with mock.patch.object(comparing, "Asker", return_value=asker):
        return comparing.compare(process_list, asker.entries, expression)
