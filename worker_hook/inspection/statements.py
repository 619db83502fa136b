"""Finds a statement in source, and the instructions at which it begins to run.

Python reports a line each time that it comes to it: twice for a call that spans several lines, again as a `with` block
ends, and for each item of a comprehension. A hit of ours is one run of the statement.
"""

from __future__ import annotations

import ast
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from ..frameworks import dynamo_adapter
from ..support import job_warnings
from . import frames

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_ALWAYS_JUMP = ("JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_FORWARD")
_NO_WAY_ON = (*_ALWAYS_JUMP, "RAISE_VARARGS", "RERAISE", "RETURN_CONST", "RETURN_VALUE")
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
# The kinds of statement. Of a `with`, and of the one that stands for a function, only the first instruction counts.
_LOOP, _ONE_LINE_LOOP, _ENTRY = "loop", "loop on one line", "entry"


class Statement(NamedTuple):
    line: int
    last_line: int  # Of a compound statement, only the head counts.
    scope: str | None = None  # The name of its function or class, or "" in a module. None is any code on that line.
    kind: str = ""
    has_lambda: bool = False  # On its first line. A call of that is no run of the statement.


class Function(NamedTuple):
    name: tuple[str, ...]  # With the classes and functions around it.
    line: int  # Of its first decorator, or else of its `def`.
    entry: Statement


class Outline:
    """A file's statements and functions."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self._by_line: dict[int, Statement] = {}
        self._while_lines: set[int] = set()

    def at_or_after(self, line: int) -> Statement | None:
        return self._by_line.get(min((each for each in self._by_line if each >= line), default=0))

    def _read(self, node: ast.AST, names: tuple[str, ...], with_code: set[int]) -> Statement | None:
        """Takes in what lies beneath the node, and gives the first statement there that has code."""
        found = []
        for child in ast.iter_child_nodes(node):
            if isinstance(child, (ast.stmt, ast.ExceptHandler)):
                found.append(self._read_statement(child, names, with_code))
            elif not isinstance(child, ast.expr):  # Such as a case of a `match`.
                found.append(self._read(child, names, with_code))
        return next(filter(None, found), None)

    def _read_statement(
        self, node: ast.stmt | ast.ExceptHandler, names: tuple[str, ...], with_code: set[int]
    ) -> Statement | None:
        head = _head_of(node, names[-1] if names else "")
        lines = range(head.line, head.last_line + 1)
        name = (*names, node.name) if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) else names
        inner = self._read(node, name, with_code)
        if isinstance(node, ast.While):
            self._while_lines.add(head.line)
        if isinstance(node, _FUNCTIONS):  # Whoever names a `def` line means the function, not its definition.
            entry = inner or head._replace(scope=node.name)
            if inner and inner.line not in self._while_lines:  # Some Pythons begin each turn as they do the first.
                entry = inner._replace(kind=_ENTRY)
            self.functions.append(Function(name, head.line, entry))
            self._by_line.update(dict.fromkeys(lines, entry))
        elif with_code.isdisjoint(lines):
            return inner
        else:
            self._by_line[head.line] = head
        return head


@lru_cache(maxsize=32)
def outline_of_text(text: str) -> Outline | None:
    """None if it is not Python."""
    try:
        with job_warnings.ignored():
            tree = ast.parse(text)
            module = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    with_code = {line for code in with_inner([module]) for _, line in _instructions(code) if line}
    outline = Outline()
    outline._by_line = {line: Statement(line, line) for line in with_code}  # The later lines of a long statement.
    outline._read(tree, (), with_code)
    return outline


def outline_of_code(codes: Iterable[CodeType]) -> Outline:
    """For a file whose text is lost. It knows only lines, and only of this code."""
    outline = Outline()
    for code in with_inner(codes):
        lines = {line for _, line in _instructions(code) if line}
        outline._by_line.update({line: Statement(line, line) for line in lines})
        if lines and code.co_flags & inspect.CO_OPTIMIZED:
            name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "").split(".")
            entry = Statement(min(lines), min(lines), code.co_name, _ENTRY)
            outline.functions.append(Function(tuple(name), code.co_firstlineno, entry))
    outline.functions = list(dict.fromkeys(outline.functions))
    return outline


def with_inner(codes: Iterable[CodeType]) -> list[CodeType]:
    found = list(codes)
    for code in found:
        found += [each for each in code.co_consts if type(each) is CodeType]
    return found


def beginnings(statement: Statement, code: CodeType) -> dict[int, int]:
    """The offsets at which the statement begins in this code, each with its line."""
    span = range(statement.line, statement.last_line + 1)
    if frames.lines_of(code).isdisjoint(span) or not _may_hold(code, statement):
        return {}
    instructions = list(_instructions(code))
    inside = {each.offset: line for each, line in instructions if line is not None and line in span}
    steps = list(_steps([each for each, _ in instructions]))
    if statement.kind in (_LOOP, _ONE_LINE_LOOP):  # Each turn counts.
        later = {to for start, to in steps if start in inside} - {to for start, to in steps if start not in inside}
        if statement.kind == _ONE_LINE_LOOP:
            later -= {end for start, to in steps if to < start for end in (start, to)}
    else:  # It cannot run again without a jump back.
        later = set()
        for start, to in steps:
            if to > start and (start in inside or start in later):
                later.add(to)
    later.update(each.offset for each, _ in instructions if each.opname == "WITH_EXCEPT_START")  # 3.9 gives it a line.
    found = [(offset, line) for offset, line in inside.items() if offset not in later]
    return dict(found[:1] if statement.kind == _ENTRY else found)


def _head_of(node: ast.stmt | ast.ExceptHandler, scope: str) -> Statement:
    first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
    body = getattr(node, "body", None)
    parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, (ast.expr, ast.withitem, ast.arguments))]
    nodes = [each for part in parts for each in ast.walk(part)]
    ends = [getattr(each, "end_lineno", None) or 0 for each in nodes]
    last = max([node.lineno, *ends]) if body or hasattr(node, "cases") else node.end_lineno or node.lineno
    kind = _ENTRY if isinstance(node, (ast.With, ast.AsyncWith)) else ""
    if isinstance(node, (ast.For, ast.AsyncFor, ast.While)):
        kind = _ONE_LINE_LOOP if node.body[0].lineno <= last else _LOOP
    has_lambda = any(isinstance(each, ast.Lambda) and each.lineno == first for each in nodes)
    return Statement(first, last, scope, kind, has_lambda)


def _may_hold(code: CodeType, statement: Statement) -> bool:
    name = dynamo_adapter.name_of(code)
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
    if statement.scope is None:  # A comprehension that begins on this line is only a part of it.
        is_comprehension = is_function and name.startswith("<") and name != "<lambda>"
        return not (is_comprehension and code.co_firstlineno == statement.line)
    return name == statement.scope if statement.scope else name.startswith("<") and not is_function


def _instructions(code: CodeType) -> Iterator[tuple[dis.Instruction, int | None]]:
    """Each with its line. Those that only set the frame up are left out, since Python reports no line for them."""
    starts: dict[int, int | None] = dict(dis.findlinestarts(code))
    if sys.version_info >= (3, 10):
        starts = {start: line for start, _, line in code.co_lines()}
    line, has_begun = None, sys.version_info < (3, 11)
    for each in dis.get_instructions(code):
        line = starts.get(each.offset, line)
        if has_begun:
            yield each, line
        has_begun = has_begun or each.opname == "RESUME"


def _steps(instructions: list[dis.Instruction]) -> Iterator[tuple[int, int]]:
    """From which offset to which the code can go with no exception, in the order of the first."""
    for each, following in zip(instructions, [*instructions[1:], None]):
        if each.opcode in _JUMPS:
            yield each.offset, each.argval
        if following is not None and not each.opname.startswith(_NO_WAY_ON):
            yield each.offset, following.offset
