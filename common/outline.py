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
        return self._by_line.get(min((start for start in self._by_line if start >= line), default=0))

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
        if any(isinstance(part, _COMPREHENSIONS) for part in _nodes_of_head(node)):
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
    """The outline of source text, or None if it is not Python. This may give the warnings that compiling does."""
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
    """The outline of a file whose text is lost. It knows only line numbers, and only those of these code objects."""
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
        found += [constant for constant in code.co_consts if type(constant) is CodeType]
    return found


def _nodes_of_head(node: ast.AST) -> list[ast.AST]:
    parts = [
        child for child in ast.iter_child_nodes(node) if isinstance(child, (ast.expr, ast.withitem, ast.arguments))
    ]
    return [child for part in parts for child in ast.walk(part)]


def _head_of(node: ast.stmt | ast.ExceptHandler, scope: str) -> Statement:
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    body = getattr(node, "body", None)
    nodes = _nodes_of_head(node)
    ends = [getattr(part, "end_lineno", None) or 0 for part in nodes]
    last = max([node.lineno, *ends]) if body or hasattr(node, "cases") else node.end_lineno or node.lineno
    kind = ENTRY if isinstance(node, (ast.With, ast.AsyncWith)) else ""
    if isinstance(node, (ast.For, ast.AsyncFor, ast.While)):
        kind = ONE_LINE_LOOP if node.body[0].lineno <= last else LOOP
    has_lambda = any(isinstance(part, ast.Lambda) and part.lineno == first for part in nodes)
    return Statement(first, last, scope, kind, has_lambda)


def instructions(code: CodeType) -> Iterator[tuple[dis.Instruction, int | None]]:
    """The code's instructions, each with its line. Those that only set the frame up are left out: they have no line."""
    starts: dict[int, int | None] = dict(dis.findlinestarts(code))
    if sys.version_info >= (3, 10):
        starts = {start: line for start, _, line in code.co_lines()}
    line = None
    has_begun = sys.version_info < (3, 11)
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset, line)
        if has_begun:
            yield instruction, line
        has_begun = has_begun or instruction.opname == "RESUME"
