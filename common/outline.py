"""Where a file's statements and functions are: in what a job runs, or in an editor's copy of it."""

from __future__ import annotations

import ast
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
# The kinds of statement. Of a `with`, and of the one that stands for a function, only the first instruction counts.
LOOP, ONE_LINE_LOOP, ENTRY = "loop", "loop on one line", "entry"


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
        self.with_comprehensions: list[range] = []  # The lines of each statement that has one.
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
        if any(isinstance(each, _COMPREHENSIONS) for each in _nodes_of_head(node)):
            self.with_comprehensions.append(lines)
        if isinstance(node, ast.While):
            self._while_lines.add(head.line)
        if isinstance(node, _FUNCTIONS):  # Whoever names a `def` line means the function, not its definition.
            entry = inner or head._replace(scope=node.name)
            if inner and inner.line not in self._while_lines:  # Some Pythons begin each turn as they do the first.
                entry = inner._replace(kind=ENTRY)
            self.functions.append(Function(name, head.line, entry))
            self._by_line.update(dict.fromkeys(lines, entry))
        elif with_code.isdisjoint(lines):
            return inner
        else:
            self._by_line[head.line] = head
        return head


def of_text(text: str) -> Outline | None:
    """None if it is not Python. It may give the warnings that compiling does."""
    try:
        tree = ast.parse(text)
        module = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    with_code = {line for code in with_inner([module]) for _, line in instructions(code) if line}
    outline = Outline()
    outline._by_line = {line: Statement(line, line) for line in with_code}  # The later lines of a long statement.
    outline._read(tree, (), with_code)
    return outline


def of_code(codes: Iterable[CodeType]) -> Outline:
    """For a file whose text is lost. It knows only lines, and only of this code."""
    outline = Outline()
    for code in with_inner(codes):
        lines = {line for _, line in instructions(code) if line}
        outline._by_line.update({line: Statement(line, line) for line in lines})
        if lines and code.co_flags & inspect.CO_OPTIMIZED:
            name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "").split(".")
            entry = Statement(min(lines), min(lines), code.co_name, ENTRY)
            outline.functions.append(Function(tuple(name), code.co_firstlineno, entry))
    outline.functions = list(dict.fromkeys(outline.functions))
    return outline


def with_inner(codes: Iterable[CodeType]) -> list[CodeType]:
    found = list(codes)
    for code in found:
        found += [each for each in code.co_consts if type(each) is CodeType]
    return found


def _nodes_of_head(node: ast.AST) -> list[ast.AST]:
    parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, (ast.expr, ast.withitem, ast.arguments))]
    return [each for part in parts for each in ast.walk(part)]


def _head_of(node: ast.stmt | ast.ExceptHandler, scope: str) -> Statement:
    first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
    body = getattr(node, "body", None)
    nodes = _nodes_of_head(node)
    ends = [getattr(each, "end_lineno", None) or 0 for each in nodes]
    last = max([node.lineno, *ends]) if body or hasattr(node, "cases") else node.end_lineno or node.lineno
    kind = ENTRY if isinstance(node, (ast.With, ast.AsyncWith)) else ""
    if isinstance(node, (ast.For, ast.AsyncFor, ast.While)):
        kind = ONE_LINE_LOOP if node.body[0].lineno <= last else LOOP
    has_lambda = any(isinstance(each, ast.Lambda) and each.lineno == first for each in nodes)
    return Statement(first, last, scope, kind, has_lambda)


def instructions(code: CodeType) -> Iterator[tuple[dis.Instruction, int | None]]:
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
