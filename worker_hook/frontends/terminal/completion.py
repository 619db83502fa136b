"""Completes commands, names, attributes and keys. It changes no value on the way."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from typing import Any

from ....common import commands, completion
from ...core.inspection import looking, time_limit
from ...core.inspection.evaluate import Scope
from ...runtime import guard


def complete(text: str, scope: Scope, aliases: list[str]) -> tuple[int, list[str]]:
    """Where in `text` the completions start, and what they are."""

    def inside_value() -> tuple[int, list[str]] | None:
        names = ChainMap(scope, scope.builtins)
        return completion.inside_value(text, lambda path: looking.follow(path, names), _keys_of)

    try:
        if completion.may_be_inside_value(text) and (found := time_limit.run(inside_value)):
            return found
    except Exception as error:
        if guard.is_the_jobs(error):
            raise
        return len(text), []
    words = [spec.name for spec in commands.COMMANDS] + aliases
    return completion.last_word(text, [*scope, *scope.globals, *scope.builtins], words)


def _keys_of(container: Any) -> Iterable[object]:
    return container.keys() if hasattr(type(container), "keys") else ()
