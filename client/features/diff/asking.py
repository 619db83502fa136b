"""Puts one question to several ranks, and has those that are training answer at the same step."""

from __future__ import annotations

import dataclasses
import os
from typing import Generic, NamedTuple, TypeVar

from ....protocol import codec
from ....protocol.features import diff
from ....protocol.features.diff import BlockSums, ElementRange, Listing, Question, Summary
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ...core.processes import values
from ...core.processes.process_list import ProcessList

T = TypeVar("T", Summary, Listing, BlockSums)
_TRIES = 4
_FIRST_LEAD = 2  # In changes to a tensor, of which a step makes one or two.
_REFUSAL = "the other side does not know this request"
_OLD_JOB = "its raydbg has no `diff`; upgrade raydbg in the job"


@dataclasses.dataclass
class Answers(Generic[T]):
    given: list[tuple[T, list[Entry]]]
    failures: list[Group]


class _Clock(NamedTuple):
    updates: int
    lead: int  # How far ahead of the fastest rank a step must lie, for the question to reach all ranks before it.


class Asker:
    def __init__(self, process_list: ProcessList, expression: str) -> None:
        self._process_list, self._expression = process_list, expression
        self._clock: _Clock | None = None  # Once the ranks have been read at one step.

    def summaries(self, entries: list[Entry]) -> tuple[Answers[Summary], str]:
        """With the token under which the listings behind them are kept."""
        question = self._question(diff.SUMMARY)
        first = self._ask(Summary, question, entries)
        moments, heard = [each.moment for each, _ in first.given], [it for _, each in first.given for it in each]
        is_mixed = len({each.updates for each in moments}) > 1 or any(each.is_torn for each in moments)
        if not is_mixed or _agree(first) or any(each.stopped for each in heard):
            return first, question.token
        self._clock = _Clock(max(each.updates for each in moments), _FIRST_LEAD)
        question = self._question(diff.SUMMARY)
        if (in_step := self._ask_in_step(Summary, question, heard)) is not None:
            return Answers(in_step.given, first.failures), question.token
        self._clock = None
        return self._ask(Summary, question, entries), question.token

    def listings(self, token: str, entries: list[Entry]) -> Answers[Listing]:
        return self._ask(Listing, Question(diff.LISTING, self._expression, token), entries)

    def all_block_sums(self, ranges: list[ElementRange], pair: list[Entry]) -> list[BlockSums]:
        """One of each process, in their order. None at all if they cannot be compared."""
        question = dataclasses.replace(self._question(diff.BLOCK_SUMS), ranges=ranges)
        answers = self._ask_in_step(BlockSums, question, pair) if self._clock else self._ask(BlockSums, question, pair)
        by_id = {entry.id: each for each, entries in (answers.given if answers else ()) for entry in entries}
        found = [by_id[each.id] for each in pair if each.id in by_id]
        is_sound = len(found) == 2 and all(len(it.parts) == len(ranges) and not it.moment.is_torn for it in found)
        return found if is_sound else []

    def _question(self, asks_for: str) -> Question:
        return Question(asks_for, self._expression, os.urandom(8).hex())

    def _ask_in_step(self, kind: type[T], question: Question, entries: list[Entry]) -> Answers[T] | None:
        assert self._clock is not None
        for _ in range(_TRIES):
            clock = self._clock
            target = clock.updates + clock.lead
            answers = self._ask(kind, dataclasses.replace(question, updates=target), entries)
            if not answers.failures:
                self._clock = _Clock(target, clock.lead)
                return answers
            passed = [(each.error or "").removeprefix(f"{diff.TOO_LATE}: ") for each in answers.failures]
            if not all(map(str.isdecimal, passed)):
                break
            now = max(map(int, passed))
            self._clock = _Clock(now, 2 * (now - clock.updates))
        return None

    def _ask(self, kind: type[T], question: Question, entries: list[Entry]) -> Answers[T]:
        known, answers = {each.id: each for each in entries}, Answers[T]([], [])
        for group in self._process_list.ask(diff.OP, codec.to_json(question), entries):
            if (answer := values.one(kind, group.value)) is not None:
                answers.given.append((answer, [known[each] for each in group.ids]))
            else:
                error = _OLD_JOB if _REFUSAL in (group.error or "") else group.error or "its answer cannot be read"
                answers.failures.append(dataclasses.replace(group, value=None, error=error))
        return answers


def _agree(answers: Answers[Summary]) -> bool:
    summaries = [each for each, _ in answers.given]
    shards = {pair for each in summaries for pair in each.shards.items()}
    return len({each.whole for each in summaries}) == 1 and len(shards) == len(dict(shards))
