"""Values and errors as text of bounded size, so that printing a huge one does not exhaust the job's memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...protocol.text import clip

_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    dict: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}


def bounded(value: object, limit: int) -> tuple[str, bool]:
    """At most `limit` characters of repr(value), and whether that is all of it."""
    pieces, size = [], 0
    for piece in _pieces(value, limit, set()):
        pieces.append(piece[: limit + 1])
        size += len(piece)
        if size > limit:
            break
    return "".join(pieces)[:limit], size <= limit


def _pieces(value: Any, limit: int, enclosing: set[int]) -> Iterator[str]:
    kind = type(value)
    if kind in (str, bytes, bytearray):
        yield repr(value[: limit + 1])
    elif kind not in _BRACKETS or not value:
        yield repr(value)
    elif id(value) in enclosing:
        yield "...".join(_BRACKETS[kind])
    else:
        enclosing.add(id(value))
        yield _BRACKETS[kind][0]
        for index, item in enumerate(value):
            if index:
                yield ", "
            yield from _pieces(item, limit, enclosing)
            if kind is dict:
                yield ": "
                yield from _pieces(value[item], limit, enclosing)
        yield ",)" if kind is tuple and len(value) == 1 else _BRACKETS[kind][1]
        enclosing.remove(id(value))


def describe_error(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return clip(f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__, 300)
