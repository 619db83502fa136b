"""Where a frame is in its source: in which function, inside which blocks, and at which statement."""

from __future__ import annotations

import ast
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from ....core.inspection import frames, source
from ....core.tracing.places import MOST_CODE_OBJECTS
from ....integrations.cloudpickle import sent_code
from ....runtime import job_warnings
from . import rewriting


class Place(NamedTuple):
    scope: Any  # The module, the class or the function.
    around: list[tuple[Any, bool]]  # The statements that it is inside, innermost first. True if in the first block.
    statement: Any  # None at the `def` line.


_places: dict[tuple[int, int], tuple[CodeType, Place | None]] = {}  # Holding the code keeps its id.


def place_of(code: CodeType, line: int) -> Place | None:
    """None if there is no source."""
    if (id(code), line) not in _places:
        if len(_places) >= MOST_CODE_OBJECTS:
            _places.clear()
        scope = scope_of(code)
        _places[id(code), line] = code, scope and _descend(scope, line)
    return _places[id(code), line][1]


def scope_of(code: CodeType) -> Any:
    if code.co_name.startswith("<") and code.co_name != "<module>":  # A lambda or a comprehension has no blocks.
        return ast.Module([], [])
    file = sent_code.file_of(code)
    is_users = frames.is_users_file(file)
    lines, is_current = source.as_loaded(file, [code] if is_users else [], ask_ray=is_users)
    return scopes_in("".join(lines)).get(_key_of(code)) if is_current else None


@lru_cache(maxsize=64)
def scopes_in(text: str) -> dict[tuple[str, int], Any]:
    try:
        with job_warnings.ignored():
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    definitions = [node for node in ast.walk(tree) if isinstance(node, (*rewriting.FUNCTIONS, ast.ClassDef))]
    return {("<module>", 0): tree, **{(node.name, rewriting.first_line(node)): node for node in definitions}}


def _key_of(code: CodeType) -> tuple[str, int]:
    return code.co_name, 0 if code.co_name == "<module>" else code.co_firstlineno


def _descend(scope: Any, line: int) -> Place:
    around: list[tuple[Any, bool]] = []
    statement, outer = None, scope
    while outer is scope or not isinstance(outer, rewriting.SCOPES):
        found = [
            (inner, owner is outer and field == "body")
            for owner, field in rewriting.blocks_of(outer)
            for inner in getattr(owner, field)
            if inner.lineno <= line <= inner.end_lineno
        ]
        if not found:
            break
        if statement is not None:
            around.insert(0, (statement, found[0][1]))
        statement = outer = found[0][0]
    return Place(scope, around, statement)
