"""Completes commands, names, attributes and keys. It changes no value on the way."""

from __future__ import annotations

import itertools
import keyword
import re
from collections import ChainMap
from collections.abc import Iterable

from ...protocol import commands
from ..inspection import looking, time_limit
from ..inspection.evaluate import Scope
from ..support import guard

_MOST = 500
_LONGEST = 500
_PATH = r"""(?<![\w.)\]])([^\W\d]\w*(?:\.\w+|\[(?:-?\d+|'[^'\\]*'|"[^"\\]*")\])*)"""


def complete(text: str, scope: Scope, aliases: list[str]) -> tuple[int, list[str]]:
    """Where in `text` the completions start, and what they are."""
    try:
        if re.search(r"[.\[]", text[-_LONGEST:]) and (found := time_limit.run(lambda: _inside_value(text, scope))):
            return found
    except Exception as error:
        if guard.is_the_jobs(error):
            raise
        return len(text), []
    word = re.split(r"\W", text[-_LONGEST:])[-1]
    names = [*scope, *scope.globals, *scope.builtins, *keyword.kwlist]
    if text.strip() in (word, f"help {word}".strip()):
        names = [spec.name for spec in commands.COMMANDS] + aliases + names
    return len(text) - len(word), _matching(names, word)


def _inside_value(text: str, scope: Scope) -> tuple[int, list[str]] | None:
    names = ChainMap(scope, scope.builtins)
    if found := re.search(_PATH + r"""\[(['"][^'"]*|\w*)$""", text[-_LONGEST:]):
        container, typed = looking.follow(found[1], names), found[2]
        if hasattr(type(container), "keys") and (keys := _matching(_keys(container.keys(), typed), typed)):
            return len(text) - len(typed), keys
    if found := re.search(_PATH + r"\.(\w*)$", text[-_LONGEST:]):
        return len(text) - len(found[2]), _matching(dir(looking.follow(found[1], names)), found[2])
    return None


def _keys(keys: Iterable[object], typed: str) -> Iterable[str]:
    for key in itertools.islice(keys, 100_000):
        if isinstance(key, str) and typed.startswith('"') and key.isprintable() and not {'"', "\\"} & set(key):
            yield f'"{key}"]'
        elif isinstance(key, (str, int)):
            yield f"{key!r}]"


def _matching(names: Iterable[str], typed: str) -> list[str]:
    found = (name for name in names if name.startswith(typed) and (typed or not name.startswith("_")))
    return [name for name in dict.fromkeys(found) if len(name) < 200][:_MOST]
