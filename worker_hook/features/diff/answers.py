"""Answers the questions of `raydbg diff`."""

from __future__ import annotations

import contextlib
from functools import partial
from types import FrameType
from typing import Any, Callable, TypeVar

from ....common.errors import RaydbgError
from ....common.shards import UNKNOWN_SHARD
from ....protocol.features import diff
from ....protocol.features.diff import BlockSums, Leaf, Listing, Question, Summary, TrainingStep
from ...core.inspection import running
from ...core.process.handler import Context, Handler
from ...integrations.arrays_adapter import Unreadable, held_lightly
from ...runtime.fork import PerProcess
from ...runtime.undisturbed import Undisturbed
from . import leaves, training_steps
from .reading import Reader, digest

T = TypeVar("T")
_UNDISTURBED_SECONDS = 0.1
_last_listing: PerProcess[dict[str, list[Leaf]]] = PerProcess(dict)  # By token. It holds no tensor.


def _summarize(question: Question, context: Context) -> Summary:
    def read(reader: Reader, parts: dict[str, Any]) -> list[Leaf]:
        return [reader.leaf(name, part) for name, part in parts.items()]

    step, listed = _measure(question, context, read)
    if listed is None:
        return Summary(step, "")
    if listed and all(leaf.why_unread for leaf in listed):
        raise RaydbgError(f"nothing in it can be compared: {listed[0].name}: {listed[0].why_unread}")
    _last_listing.value = {question.token: listed}
    return _summary(step, listed)


def _list(question: Question, context: Context) -> Listing:
    if question.token not in _last_listing.value:
        raise RaydbgError("another `raydbg diff` has come between; run it again")
    return Listing(_last_listing.value[question.token])


def _sum_blocks(question: Question, context: Context) -> BlockSums:
    step, sums = _measure(question, context, lambda reader, parts: _sums(reader, parts, question))
    return BlockSums(step, sums or [])


def _measure(
    question: Question, context: Context, read: Callable[[Reader, dict[str, Any]], T]
) -> tuple[TrainingStep, T | None]:
    """Find the expression's tensors, and read them at the step that is asked for. None if that has passed."""
    paused_in = next((stack[-1][0] for stack in context.stopped_stacks().values()), None)

    def measure() -> tuple[TrainingStep, T | None]:
        with Undisturbed(_UNDISTURBED_SECONDS) if paused_in is None else contextlib.nullcontext():
            parts, step_now = _find(question.expression, paused_in)
        tensors = list(parts.values())
        read_parts = partial(read, Reader(), parts)
        if question.updates is None:
            return training_steps.read_now(tensors, step_now, read_parts)
        return training_steps.read_after_step(tensors, question.updates, 0.9 * context.seconds, read_parts)

    return running.within(context.seconds, measure)


def _find(expression: str, paused_in: FrameType | None) -> tuple[dict[str, Any], TrainingStep]:
    """Find the expression's parts. Afterwards no frame is held, and no buffer that the job may want to close."""
    value, frame = running.find(expression, paused_in)
    is_the_jobs = not set(expression) & set("(:") and not expression.endswith((".data", ".T"))
    parts = leaves.of(value, expression).items()
    return {name: held_lightly(part, is_the_jobs=is_the_jobs) for name, part in parts}, training_steps.where(frame)


def _sums(reader: Reader, parts: dict[str, Any], question: Question) -> list[diff.Sums]:
    try:
        return [reader.sums(parts.get(element_range.name), element_range) for element_range in question.ranges]
    except Unreadable:
        return []


def _summary(training_step: TrainingStep, listed: list[Leaf]) -> Summary:
    whole = [(leaf.name,) if leaf.shard else (leaf.name, leaf.kind, leaf.digest) for leaf in listed]
    summary = Summary(training_step, digest(sorted(whole)))
    by_shard: dict[str, list[Leaf]] = {}
    for leaf in sorted(listed, key=lambda leaf: leaf.name):
        if leaf.shard not in ("", UNKNOWN_SHARD):
            by_shard.setdefault(leaf.shard, []).append(leaf)
    for shard, shard_leaves in by_shard.items():
        key = f"{shard}|{digest([leaf.name for leaf in shard_leaves])}"
        summary.shards[key] = digest([(leaf.kind, leaf.digest) for leaf in shard_leaves])
    return summary


HANDLERS = [Handler(diff.BLOCK_SUMS, _sum_blocks), Handler(diff.LISTING, _list), Handler(diff.SUMMARY, _summarize)]
