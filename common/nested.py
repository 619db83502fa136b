"""The layout of `info`: one line for each part of a nested value, within bounds."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Callable

Look = Callable[[Any], tuple[str, Iterable[tuple[str, Any]]]]  # Gives a value's line, and its parts with their names.

_MOST_ITEMS = 20
_MOST_LINES = 200
_DEEPEST = 5

MORE = "... and more"


def describe(value: object, look: Look) -> str:
    lines = list(itertools.islice(_lines(value, "", 0, look), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES] = "... (ask for a part of it)"
    return "\n".join(lines)


def _lines(value: Any, label: str, depth: int, look: Look) -> Iterator[str]:
    head, children = look(value)
    yield f"{'  ' * depth}{label}{head}"
    if depth < _DEEPEST:
        for index, (name, child) in enumerate(children):
            if index == _MOST_ITEMS:
                yield f"{'  ' * (depth + 1)}{MORE}"
                break
            yield from _lines(child, f"{name}: ", depth + 1, look)
