"""Reads what has been typed before Tab. The prompt that uses it says what the names and values are."""

from __future__ import annotations

import itertools
import keyword
import re
from collections.abc import Iterable
from typing import Any, Callable

Found = tuple[int, list[str]]  # Where in the text the completions start, and what they are.

_MOST = 500
_LONGEST = 500
_PATH = r"""(?<![\w.)\]])([^\W\d]\w*(?:\.\w+|\[(?:-?\d+|'[^'\\]*'|"[^"\\]*")\])*)"""


def may_be_inside_value(text: str) -> bool:
    return bool(re.search(r"[.\[]", text[-_LONGEST:]))


def inside_value(text: str, follow: Callable[[str], Any], keys_of: Callable[[Any], Iterable[object]]) -> Found | None:
    """Complete a key or an attribute. `follow` gives the value of a name with attributes and constant subscripts."""
    if found := re.search(_PATH + r"""\[(['"][^'"]*|\w*)$""", text[-_LONGEST:]):
        container, typed = follow(found[1]), found[2]
        if keys := _matching(_keys(keys_of(container), typed), typed):
            return len(text) - len(typed), keys
    if found := re.search(_PATH + r"\.(\w*)$", text[-_LONGEST:]):
        return len(text) - len(found[2]), _matching(dir(follow(found[1])), found[2])
    return None


def last_word(text: str, names: list[str], commands: list[str]) -> Found:
    word = re.split(r"\W", text[-_LONGEST:])[-1]
    is_first = text.strip() in (word, f"help {word}".strip())
    candidates = [*commands, *names] if is_first else names
    return len(text) - len(word), _matching([*candidates, *keyword.kwlist], word)


def _keys(keys: Iterable[object], typed: str) -> Iterable[str]:
    for key in itertools.islice(keys, 100_000):
        if isinstance(key, str) and typed.startswith('"') and key.isprintable() and not {'"', "\\"} & set(key):
            yield f'"{key}"]'
        elif isinstance(key, (str, int)):
            yield f"{key!r}]"


def _matching(names: Iterable[str], typed: str) -> list[str]:
    found = (name for name in names if name.startswith(typed) and (typed or not name.startswith("_")))
    return [name for name in dict.fromkeys(found) if len(name) < 200][:_MOST]
