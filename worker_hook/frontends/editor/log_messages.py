"""Reads an editor's log message as debugpy does. Unlike an f-string, it may have braces that do not pair."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator


def source_of(message: str) -> str:
    """An expression that gives the message with its fields filled in."""
    parts = (_as_source(text) if is_field else repr(text) for text, is_field in _parts_of(message))
    return f"''.join([{', '.join(parts)}])"


def _as_source(field: str) -> str:
    """Source for one field, which is an expression, as for debugpy, or what an f-string takes, such as `loss:.2f`."""
    try:
        ast.parse(field, mode="eval")
    except SyntaxError:
        return f"f'''{{{field}}}'''"
    return f"'%s' % (({field}\n),)"


def _parts_of(message: str) -> Iterator[tuple[str, bool]]:
    """The message's text and its {expressions}, in order. An expression may hold braces and strings of its own."""
    start = position = 0
    while (opening := message.find("{", position)) >= 0:
        depth = 0
        position = opening + 1
        for token in re.finditer(r"""[{}]|"[^"]*"|'[^']*'""", message[opening:]):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if not depth:
                position = opening + token.end()
                if expression := message[opening + 1 : position - 1].strip():
                    yield from [(message[start:opening], False), (expression, True)]
                    start = position
                break
    yield message[start:], False
