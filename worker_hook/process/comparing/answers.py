"""Answers the questions of `raydbg diff`."""

from __future__ import annotations

from functools import partial
from types import FrameType
from typing import Any, Callable, TypeVar

from ....protocol import codec, fingerprints
from ....protocol.errors import RaydbgError
from ....protocol.fingerprints import Closeup, Leaf, Listing, Moment, Question, Summary
from ...frameworks.arrays_adapter import Unreadable
from ...inspection import running
from ...support.fork import PerProcess
from . import leaves, moments
from .reading import Reader, digest

T = TypeVar("T")
_last: PerProcess[dict[str, list[Leaf]]] = PerProcess(dict)  # By the question's token. It holds no tensor.


def answer(argument: str, seconds: float, paused_in: FrameType | None) -> str:
    """Raises RaydbgError."""
    question = codec.build(Question, codec.load_object(argument.encode()))
    if question.asks_for == fingerprints.LISTING:
        if question.token not in _last.value:
            raise RaydbgError("another `raydbg diff` has come between; run it again")
        return codec.to_json(Listing(_last.value[question.token]))
    return running.within(seconds, partial(_measure, question, seconds, paused_in))


def _measure(question: Question, seconds: float, paused_in: FrameType | None) -> str:
    value, frame = running.find(question.expression, paused_in)
    parts, reader = leaves.of(value, question.expression), Reader()

    def at_the_moment(read: Callable[[], T]) -> tuple[Moment, T]:
        if question.updates is None:
            return moments.read_now(list(parts.values()), frame, read)
        return moments.read_after_step(list(parts.values()), question.updates, 0.9 * seconds, read)

    if question.asks_for == fingerprints.CLOSEUP:
        return codec.to_json(Closeup(*at_the_moment(partial(_sums, reader, parts, question))))
    moment, listed = at_the_moment(lambda: [reader.leaf(*each) for each in parts.items()])
    if listed and all(each.why_unread for each in listed):
        raise RaydbgError(f"nothing in it can be compared: {listed[0].name}: {listed[0].why_unread}")
    _last.value = {question.token: listed}
    return codec.to_json(_summary(moment, listed))


def _sums(reader: Reader, parts: dict[str, Any], question: Question) -> list[fingerprints.Sums]:
    try:
        return [reader.sums(parts.get(each.name), each) for each in question.stretches]
    except Unreadable:
        return []


def _summary(moment: Moment, listed: list[Leaf]) -> Summary:
    whole = [(it.name,) if it.shard else (it.name, it.kind, it.digest) for it in listed]
    shards = sorted((it for it in listed if it.shard not in ("", fingerprints.UNKNOWN_SHARD)), key=lambda it: it.name)
    summary = Summary(moment, digest(sorted(whole)))
    if shards:
        summary.shards = digest([(it.name, it.shard) for it in shards])
        summary.of_shards = digest([(it.kind, it.digest) for it in shards])
    return summary
