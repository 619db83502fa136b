"""A repr that stops at a limit, without first building the whole text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    dict: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}


def joined(value: object, limit: int, show: Callable[[object], str] = repr) -> tuple[str, bool]:
    """At most `limit` characters of the repr, and whether that is all. `show` formats all but built-in containers."""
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
