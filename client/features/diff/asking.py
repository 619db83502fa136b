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
        """The ranks' summaries, and the token under which the listings behind them are kept."""
        question = self._question()
        first = self._ask(diff.SUMMARY, question, entries)
        steps = [summary.training_step for summary, _ in first.given]
        heard = [entry for _, members in first.given for entry in members]
        is_mixed = len({step.updates for step in steps}) > 1 or any(step.is_torn for step in steps)
        if not is_mixed or _agree(first) or any(entry.stopped for entry in heard):
            return first, question.token
        self._clock = _Clock(max(step.updates for step in steps), _FIRST_LEAD)
        question = self._question()
        if (in_step := self._ask_in_step(diff.SUMMARY, question, heard)) is not None:
            return Answers(in_step.given, first.failures), question.token
        self._clock = None
        return self._ask(diff.SUMMARY, question, entries), question.token

    def listings(self, token: str, entries: list[Entry]) -> Answers[Listing]:
        return self._ask(diff.LISTING, Question(self._expression, token), entries)

    def all_block_sums(self, ranges: list[ElementRange], pair: list[Entry]) -> list[BlockSums]:
        """The block sums of each of the two processes, in their order. Empty if they cannot be compared."""
        question = dataclasses.replace(self._question(), ranges=ranges)
        if self._clock:
            answers = self._ask_in_step(diff.BLOCK_SUMS, question, pair)
        else:
            answers = self._ask(diff.BLOCK_SUMS, question, pair)
        if answers is None:
            return []
        by_id = {entry.id: sums for sums, entries in answers.given for entry in entries}
        found = [by_id[entry.id] for entry in pair if entry.id in by_id]
        is_sound = len(found) == 2 and all(
            len(sums.parts) == len(ranges) and not sums.training_step.is_torn for sums in found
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
    summaries = [summary for summary, _ in answers.given]
    shards = {pair for summary in summaries for pair in summary.shards.items()}
    return len({summary.whole for summary in summaries}) == 1 and len(shards) == len(dict(shards))
