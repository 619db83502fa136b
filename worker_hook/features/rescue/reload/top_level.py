"""Names what has changed outside the bodies of a file's functions, none of which a reload applies.

It compares compiled code, since the old text is gone once the file has been edited in place.
"""

from __future__ import annotations

import difflib
import dis
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from .....common import outline
from . import pairing

GLOBAL, CLASS_BODY, CODE, DECORATORS, HEADER = "global", "class body", "code", "decorators", "header"

_NO_EFFECT = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "RESUME", "RETURN_CONST", "RETURN_VALUE", "SETUP_ANNOTATIONS")
_NO_EFFECT += ("COPY_FREE_VARS", "MAKE_CELL")  # type: ignore[assignment]
_STORES = ("STORE_GLOBAL", "STORE_NAME")
_ENDS = (*_STORES, "DELETE_NAME", "POP_TOP", "STORE_ATTR", "STORE_DEREF", "STORE_SUBSCR")
_PYTHONS_OWN = ("classcell", "classdict", "classdictcell", "doc", "firstlineno", "static_attributes")
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))

_Step = tuple[dis.Instruction, int]  # With its line.


class Part(NamedTuple):
    """One statement, or a part of one."""

    kind: str
    name: str  # What it binds or belongs to, qualified by its class.
    line: int
    content: tuple[object, ...]

    def describe(self) -> str:
        what = {
            GLOBAL: f"the global {self.name}",
            CLASS_BODY: f"{self.name}, in the body of its class",
            CODE: "top-level code",
            DECORATORS: f"the decorators of {self.name}",
            HEADER: f"the defaults or annotations of {self.name}",
        }
        return what[self.kind]


def differences(old: CodeType, new: CodeType) -> tuple[list[Part], list[Part]]:
    """The parts that only the new module has, and those that are gone. Whole functions that come or go are neither."""
    old_parts, new_parts = list(_parts(old, "")), list(_parts(new, ""))
    old_heads = {(part.kind, part.name, part.content) for part in old_parts if _is_of_function(part)}
    old_functions = {name for _, name, _ in old_heads}
    changed = [
        part
        for part in filter(_is_of_function, new_parts)
        if part.name in old_functions and (part.kind, part.name, part.content) not in old_heads
    ]
    olds, news = ([part for part in parts if not _is_of_function(part)] for parts in (old_parts, new_parts))
    unchanged = _globals_set_once(olds) & _globals_set_once(news)  # They may have moved.
    olds, news = ([part for part in parts if part.content not in unchanged] for parts in (olds, news))
    matcher = difflib.SequenceMatcher(None, [part.content for part in olds], [part.content for part in news], False)
    gone = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "delete":
            gone += olds[old_start:old_end]
        elif tag != "equal":
            changed += news[new_start:new_end]
    return _one_for_each_line(changed), _one_for_each_line(gone)


def _globals_set_once(parts: list[Part]) -> set[tuple[object, ...]]:
    counts = Counter(part.name for part in parts)
    return {part.content for part in parts if part.kind == GLOBAL and counts[part.name] == 1}


def _is_of_function(part: Part) -> bool:
    return part.kind in (DECORATORS, HEADER)


def _one_for_each_line(parts: list[Part]) -> list[Part]:
    named_lines = {part.line for part in parts if part.kind != CODE}
    kept = {(part.line, part.describe()): part for part in parts if part.kind != CODE or part.line not in named_lines}
    return sorted(kept.values(), key=lambda part: part.line)


def _parts(code: CodeType, owner: str) -> Iterator[Part]:
    steps: list[_Step] = []
    for instruction, line in outline.instructions(code):
        if instruction.opname.startswith("RETURN_") and steps and steps[-1][0].opname == "LOAD_CONST":
            steps.pop()
        if instruction.opname not in _NO_EFFECT:
            steps.append((instruction, line or (steps[-1][1] if steps else 0)))
        if instruction.opname in _ENDS:
            yield from _parts_of_statement(steps, owner)
            steps = []


def _parts_of_statement(steps: list[_Step], owner: str) -> Iterator[Part]:
    last, line = steps[-1]
    name = last.argval if last.opname in _STORES else ""
    if str(last.argval).strip("_") in _PYTHONS_OWN and str(last.argval).startswith("__"):
        return
    qualified = ".".join(filter(None, (owner, name)))
    for index, (instruction, def_line) in enumerate(steps):
        inner = instruction.argval
        if isinstance(inner, CodeType) and inner.co_name == name:
            if not pairing.is_function(inner):
                yield from _parts(inner, qualified)
                break
            before = [step for step in steps[:index] if step[1] < def_line]
            yield Part(DECORATORS, qualified, inner.co_firstlineno, _content(before))
            yield Part(HEADER, qualified, def_line, _content(steps[len(before) : index]))
            return
    kind = GLOBAL if name else CODE
    yield Part(CLASS_BODY if owner else kind, qualified, line, (owner, *_content(steps)))


def _content(steps: list[_Step]) -> tuple[object, ...]:
    return tuple((instruction.opname, _argument(instruction)) for instruction, _ in steps)


def _argument(instruction: dis.Instruction) -> object:
    if instruction.opcode in _JUMPS:
        return None
    if isinstance(instruction.argval, CodeType) and instruction.argval.co_name == "<lambda>":
        return "<lambda>"  # It is a function like any other, whose code is swapped.
    return pairing.of_constant(instruction.argval)
