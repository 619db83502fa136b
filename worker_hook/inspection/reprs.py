"""Values and errors as text of bounded size, so that printing a huge one does not exhaust the job's memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

from ...protocol.text import clip
from ..support import guard, job
from . import time_limit

_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    dict: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}
_SCALARS = set(map(id, (bool, int, float, complex, str, bytes, bytearray, range, type(None))))


class _MayBlock(Exception):
    pass


def bounded(value: object, limit: int) -> tuple[str, bool]:
    """At most `limit` characters of repr(value), and whether that is all of it. Raises TooSlow."""
    try:
        return _joined(value, limit, _prompt_repr)
    except _MayBlock:
        pass
    return time_limit.run(lambda: _joined(value, limit, repr))


def is_prompt(value: Any) -> bool:
    """Whether this value is shown with none of the job's own code. A tensor is best read on its own thread."""
    kind = type(value)
    is_array = kind is job.peek("numpy", "ndarray") and not value.dtype.hasobject
    return id(kind) in _SCALARS or is_array or kind is job.peek("torch", "Tensor")


def _prompt_repr(value: object) -> str:
    if not is_prompt(value):
        raise _MayBlock
    return repr(value)


def _joined(value: object, limit: int, show: Callable[[object], str]) -> tuple[str, bool]:
    pieces, size = [], 0
    for piece in _pieces(value, limit, show, set()):
        pieces.append(piece[: limit + 1])
        size += len(piece)
        if size > limit:
            break
    return "".join(pieces)[:limit], size <= limit


def _pieces(value: Any, limit: int, show: Callable[[object], str], enclosing: set[int]) -> Iterator[str]:
    kind = type(value)
    if kind in (str, bytes, bytearray):
        yield repr(value[: limit + 1])
    elif kind not in _BRACKETS:
        yield show(value)
    elif not value:
        yield repr(value)
    elif id(value) in enclosing:
        yield "...".join(_BRACKETS[kind])
    else:
        enclosing.add(id(value))
        yield _BRACKETS[kind][0]
        for index, item in enumerate(value):
            if index:
                yield ", "
            yield from _pieces(item, limit, show, enclosing)
            if kind is dict:
                yield ": "
                yield from _pieces(value[item], limit, show, enclosing)
        yield ",)" if kind is tuple and len(value) == 1 else _BRACKETS[kind][1]
        enclosing.remove(id(value))


def describe_error(error: BaseException) -> str:
    try:
        text = time_limit.run(lambda: str(error))
    except BaseException as failure:
        if isinstance(failure, KeyboardInterrupt) or guard.is_the_jobs(failure):
            raise
        text = ""
    return clip(f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__, 300)
