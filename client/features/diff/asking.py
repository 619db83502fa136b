"""Puts one question to several ranks, and has those that are training answer at the same step."""

from __future__ import annotations

import dataclasses
import os
from typing import Generic, NamedTuple, TypeVar

from ....protocol.features import diff
from ....protocol.features.diff import BlockSums, ElementRange, Listing, Question, Summary
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ....protocol.operations import Op
from ...core.processes.process_list import ProcessList

T = TypeVar("T")
Timed = TypeVar("Timed", Summary, BlockSums)
_TRIES = 4
_FIRST_LEAD = 2  # In changes to a tensor, of which a step makes one or two.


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
        question = self._question()
        first = self._ask(diff.SUMMARY, question, entries)
        moments, heard = [each.training_step for each, _ in first.given], [it for _, each in first.given for it in each]
        is_mixed = len({each.updates for each in moments}) > 1 or any(each.is_torn for each in moments)
        if not is_mixed or _agree(first) or any(each.stopped for each in heard):
            return first, question.token
        self._clock = _Clock(max(each.updates for each in moments), _FIRST_LEAD)
        question = self._question()
        if (in_step := self._ask_in_step(diff.SUMMARY, question, heard)) is not None:
            return Answers(in_step.given, first.failures), question.token
        self._clock = None
        return self._ask(diff.SUMMARY, question, entries), question.token

    def listings(self, token: str, entries: list[Entry]) -> Answers[Listing]:
        return self._ask(diff.LISTING, Question(self._expression, token), entries)

    def all_block_sums(self, ranges: list[ElementRange], pair: list[Entry]) -> list[BlockSums]:
        """One of each process, in their order. None at all if they cannot be compared."""
        question = dataclasses.replace(self._question(), ranges=ranges)
        if self._clock:
            answers = self._ask_in_step(diff.BLOCK_SUMS, question, pair)
        else:
            answers = self._ask(diff.BLOCK_SUMS, question, pair)
        by_id = {entry.id: each for each, entries in (answers.given if answers else ()) for entry in entries}
        found = [by_id[each.id] for each in pair if each.id in by_id]
        is_sound = len(found) == 2 and all(
            len(it.parts) == len(ranges) and not it.training_step.is_torn for it in found
        )
        return found if is_sound else []

    def _question(self) -> Question:
        return Question(self._expression, os.urandom(8).hex())

    def _ask_in_step(self, op: Op[Question, Timed], question: Question, entries: list[Entry]) -> Answers[Timed] | None:
        assert self._clock is not None
        for _ in range(_TRIES):
            clock = self._clock
            target = clock.updates + clock.lead
            answers = self._ask(op, dataclasses.replace(question, updates=target), entries)
            if answers.failures:
                break
            passed = [result.training_step.updates for result, _ in answers.given if result.training_step.was_too_late]
            if not passed:
                self._clock = _Clock(target, clock.lead)
                return answers
            self._clock = _Clock(max(passed), 2 * (max(passed) - clock.updates))
        return None

    def _ask(self, op: Op[Question, T], question: Question, entries: list[Entry]) -> Answers[T]:
        known = {entry.id: entry for entry in entries}
        answers = Answers[T]([], [])
        for group in self._process_list.ask(op, question, entries):
            if (result := op.result_of(group)) is not None:
                answers.given.append((result, [known[entry_id] for entry_id in group.ids]))
            else:
                error = group.error or "its answer cannot be read"
                answers.failures.append(dataclasses.replace(group, value=None, error=error))
        return answers


def _agree(answers: Answers[Summary]) -> bool:
    summaries = [each for each, _ in answers.given]
    shards = {pair for each in summaries for pair in each.shards.items()}
    return len({each.whole for each in summaries}) == 1 and len(shards) == len(dict(shards))
