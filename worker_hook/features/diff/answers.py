"""Answers the questions of `raydbg diff`."""

from __future__ import annotations

import contextlib
from functools import partial
from types import FrameType
from typing import Any, Callable, TypeVar

from ....common.errors import RaydbgError
from ....protocol import codec
from ....protocol.features import diff
from ....protocol.features.diff import BlockSums, Leaf, Listing, Question, Summary, TrainingStep
from ...core.inspection import running
from ...integrations.arrays_adapter import Unreadable, held_lightly
from ...runtime.fork import PerProcess
from ...runtime.undisturbed import Undisturbed
from . import leaves, training_steps
from .reading import Reader, digest

T = TypeVar("T")
_UNDISTURBED_SECONDS = 0.1
_last: PerProcess[dict[str, list[Leaf]]] = PerProcess(dict)  # By the question's token. It holds no tensor.


def answer(argument: str, seconds: float, paused_in: FrameType | None) -> str:
    """Raises RaydbgError."""
    question = codec.build(Question, codec.load_object(argument.encode()))
    if question.asks_for == diff.LISTING:
        if question.token not in _last.value:
            raise RaydbgError("another `raydbg diff` has come between; run it again")
        return codec.to_json(Listing(_last.value[question.token]))
    return running.within(seconds, partial(_measure, question, seconds, paused_in))


def _measure(question: Question, seconds: float, paused_in: FrameType | None) -> str:
    with Undisturbed(_UNDISTURBED_SECONDS) if paused_in is None else contextlib.nullcontext():
        parts, moment_now = _find(question.expression, paused_in)
    reader = Reader()

    def at_the_moment(read: Callable[[], T]) -> tuple[TrainingStep, T]:
        if question.updates is None:
            return training_steps.read_now(list(parts.values()), moment_now, read)
        return training_steps.read_after_step(list(parts.values()), question.updates, 0.9 * seconds, read)

    if question.asks_for == diff.BLOCK_SUMS:
        return codec.to_json(BlockSums(*at_the_moment(partial(_sums, reader, parts, question))))
    moment, listed = at_the_moment(lambda: [reader.leaf(*each) for each in parts.items()])
    if listed and all(each.why_unread for each in listed):
        raise RaydbgError(f"nothing in it can be compared: {listed[0].name}: {listed[0].why_unread}")
    _last.value = {question.token: listed}
    return codec.to_json(_summary(moment, listed))


def _find(expression: str, paused_in: FrameType | None) -> tuple[dict[str, Any], TrainingStep]:
    """Once this has returned, no frame is held, and no buffer that the job may want to close."""
    value, frame = running.find(expression, paused_in)
    is_the_jobs = not set(expression) & set("(:") and not expression.endswith((".data", ".T"))
    parts = leaves.of(value, expression).items()
    return {name: held_lightly(part, is_the_jobs=is_the_jobs) for name, part in parts}, training_steps.where(frame)


def _sums(reader: Reader, parts: dict[str, Any], question: Question) -> list[diff.Sums]:
    try:
        return [reader.sums(parts.get(each.name), each) for each in question.ranges]
    except Unreadable:
        return []


def _summary(moment: TrainingStep, listed: list[Leaf]) -> Summary:
    whole = [(it.name,) if it.shard else (it.name, it.kind, it.digest) for it in listed]
    summary, by_shard = Summary(moment, digest(sorted(whole))), dict[str, list[Leaf]]()
    for leaf in sorted(listed, key=lambda leaf: leaf.name):
        if leaf.shard not in ("", diff.UNKNOWN_SHARD):
            by_shard.setdefault(leaf.shard, []).append(leaf)
    for shard, alike in by_shard.items():
        key = f"{shard}|{digest([leaf.name for leaf in alike])}"
        summary.shards[key] = digest([(leaf.kind, leaf.digest) for leaf in alike])
    return summary
