"""Finds the instructions at which a statement begins to run.

Python reports a line each time that it comes to it: twice for a call that spans several lines, again as a `with` block
ends, and for each item of a comprehension. A hit of ours is one run of the statement.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from ...common import outline
from ...common.outline import Outline, Statement
from ..integrations.torch import dynamo_adapter
from ..runtime import job_warnings
from . import code_objects

_ALWAYS_JUMP = ("JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_FORWARD")
_NO_FALL_THROUGH = (*_ALWAYS_JUMP, "RAISE_VARARGS", "RERAISE", "RETURN_CONST", "RETURN_VALUE")
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


@lru_cache(maxsize=32)
def outline_of_text(text: str) -> Outline | None:
    with job_warnings.ignored():
        return outline.of_text(text)


def beginnings(statement: Statement, code: CodeType) -> dict[int, int]:
    """The offsets at which the statement begins in this code, each with its line."""
    span = range(statement.line, statement.last_line + 1)
    if code_objects.lines_of(code).isdisjoint(span) or not _may_hold(code, statement):
        return {}
    instructions = list(outline.instructions(code))
    inside = {instruction.offset: line for instruction, line in instructions if line is not None and line in span}
    edges = list(_edges([instruction for instruction, _ in instructions]))
    if statement.kind in (outline.LOOP, outline.ONE_LINE_LOOP):  # Each turn counts.
        later = {target for start, target in edges if start in inside}
        later -= {target for start, target in edges if start not in inside}
        if statement.kind == outline.ONE_LINE_LOOP:
            later -= {end for start, target in edges if target < start for end in (start, target)}
    else:  # The statement cannot run again without a jump back.
        later = set()
        for start, target in edges:
            if target > start and (start in inside or start in later):
                later.add(target)
    # Python 3.9 gives this instruction a line.
    later.update(instruction.offset for instruction, _ in instructions if instruction.opname == "WITH_EXCEPT_START")
    found = [(offset, line) for offset, line in inside.items() if offset not in later]
    return dict(found[:1] if statement.kind == outline.ENTRY else found)


def _may_hold(code: CodeType, statement: Statement) -> bool:
    name = dynamo_adapter.name_of(code)
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
    if statement.scope is None:  # A comprehension that begins on this line is only a part of it.
        is_comprehension = is_function and name.startswith("<") and name != "<lambda>"
        return not (is_comprehension and code.co_firstlineno == statement.line)
    return name == statement.scope if statement.scope else name.startswith("<") and not is_function


def _edges(instructions: list[dis.Instruction]) -> Iterator[tuple[int, int]]:
    """The pairs of offsets between which the code can go with no exception, in the order of the first offset."""
    for instruction, following in zip(instructions, [*instructions[1:], None]):
        if instruction.opcode in _JUMPS:
            yield instruction.offset, instruction.argval
        if following is not None and not instruction.opname.startswith(_NO_FALL_THROUGH):
            yield instruction.offset, following.offset
