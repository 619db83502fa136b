"""Completes commands, names, attributes and keys. It calls no function that the user has not written out."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
from collections.abc import Iterable

from ...protocol import commands
from ..inspection.evaluate import Scope

_MOST = 500
_PATH = r"""(?<![\w.)\]])([^\W\d]\w*(?:\.\w+|\[(?:-?\d+|'[^'\\]*'|"[^"\\]*")\])*)"""


def complete(text: str, scope: Scope, aliases: list[str]) -> tuple[int, list[str]]:
    """Where in `text` the completions start, and what they are."""
    tail = text[-500:]
    try:
        if found := re.search(_PATH + r"""\[(['"][^'"]*|\w*)$""", tail):
            container, typed = eval(found[1], scope), found[2]
            if hasattr(container, "keys") and (keys := _matching(_keys(container.keys(), typed), typed)):
                return len(text) - len(typed), keys
        if found := re.search(_PATH + r"\.(\w*)$", tail):
            return len(text) - len(found[2]), _matching(dir(eval(found[1], scope)), found[2])
    except Exception:
        return len(text), []
    word = re.split(r"\W", tail)[-1]
    names = [*scope, *scope.globals, *vars(builtins), *keyword.kwlist]
    if text.strip() in (word, f"help {word}".strip()):
        names = [spec.name for spec in commands.COMMANDS] + aliases + names
    return len(text) - len(word), _matching(names, word)


def _keys(keys: Iterable[object], typed: str) -> Iterable[str]:
    for key in itertools.islice(keys, 100_000):
        if isinstance(key, str) and typed.startswith('"') and key.isprintable() and not {'"', "\\"} & set(key):
            yield f'"{key}"]'
        elif isinstance(key, (str, int)):
            yield f"{key!r}]"


def _matching(names: Iterable[str], typed: str) -> list[str]:
    found = (name for name in names if name.startswith(typed) and (typed or not name.startswith("_")))
    return [name for name in dict.fromkeys(found) if len(name) < 200][:_MOST]
