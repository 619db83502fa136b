"""Runs the user's code in a paused frame."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import sys
import textwrap
import typing
from types import CodeType, FrameType
from typing import Any

from ...cpython import variables
from ...cpython.interrupts import Interrupted
from ...runtime import guard
from . import reprs

FILE = "<stdin>"
_NESTED = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.GeneratorExp)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
_DOLLAR = "_raydbg_dollar_"  # Stands for `$` while source is parsed.
_DOLLARS = "$"  # The name under which code finds the prompt's `$` variables. No user can type it.
_PROMPT_NAMES = (_DOLLARS, "__return__", "__exception__", "ray")


class Scope(dict[str, Any]):
    """A copy of a frame's locals. Other names are looked up in its live globals, and in the prompt's `$` variables."""

    def __init__(self, frame: FrameType, dollars: dict[str, Any] | None = None) -> None:
        self.globals = frame.f_globals
        own = variables.read(frame)
        self.is_module = own is self.globals
        super().__init__({} if self.is_module else own)
        self.builtins = frame.f_builtins
        self._dollars = {} if dollars is None else dollars

    def as_globals(self) -> Scope:
        self["__builtins__"] = self.builtins  # Or `eval` would supply ours, and an import would get our copy.
        return self

    def as_a_copy(self) -> Scope:
        """Make assignments stay in this scope, at module level too."""
        if self.is_module:
            self.is_module = False
            self.update(self.globals)
        return self

    def supplies(self, name: str) -> bool:
        """Whether the name has a value here, though not in the job."""
        return name not in self.globals and (
            name == _DOLLARS or name in (sys.modules if name == "ray" else self._dollars)
        )

    def __missing__(self, name: str) -> Any:
        if name in self.globals:
            return self.globals[name]
        if name == _DOLLARS:
            return self._dollars
        if name in ("__return__", "__exception__"):
            return self._dollars[name]
        if name == "ray":  # A pickled function carries only the globals that it uses.
            return sys.modules[name]
        raise KeyError(name)


class Snippet:
    """Source that was typed, compiled once so that it can run any number of times. Raises SyntaxError."""

    def __init__(self, source: str, *, expression: bool = False) -> None:
        tree = _parse(source, expression)
        kinds = set(map(type, ast.walk(tree)))
        self._prompt_names = {
            node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in _PROMPT_NAMES
        }
        self._has_nested_scope = not kinds.isdisjoint(_NESTED + _COMPREHENSIONS)
        self._has_global = ast.Global in kinds
        self._declared_global = {name for node in tree.body if isinstance(node, ast.Global) for name in node.names}
        self._statements: CodeType | None = None
        self._last_expression: CodeType | None = None
        statements = list(tree.body)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if statements and isinstance(last := statements[-1], ast.Expr):
            statements.pop()
            self._last_expression = compile(ast.Expression(last.value), FILE, "eval", flags, dont_inherit=True)
        if statements:
            self._statements = compile(ast.Module(statements, []), FILE, "exec", flags, dont_inherit=True)

    def run(self, frame: FrameType, dollars: dict[str, Any] | None = None) -> Any:
        """Run in the frame, and give the value of the last statement if that is an expression."""
        scope = Scope(frame, dollars)
        for name in self._declared_global:
            scope.pop(name, None)
        before = dict(scope)
        try:
            return self.run_in(scope)
        finally:
            changed = {name: value for name, value in scope.items() if before.get(name, scope) is not value}
            changed.pop("__builtins__", None)
            for name in self._declared_global & changed.keys():
                frame.f_globals[name] = changed.pop(name)
            deleted = [name for name in before if name not in scope]
            if changed or deleted:
                variables.assign(frame, changed, deleted)

    def run_in(self, scope: Scope) -> Any:
        """Run in the scope. Assignments stay there, unless the scope is a module's."""
        # A lambda or a comprehension sees only the globals that it is run with, so those must be the whole scope.
        outer = scope.as_globals() if self._has_nested_scope and not self._has_global else scope.globals
        inner: dict[str, Any] = scope
        if scope.is_module and not any(map(scope.supplies, self._prompt_names)):
            outer = inner = scope.globals
        if self._statements is not None:
            _run_code(self._statements, outer, inner)
        return None if self._last_expression is None else _run_code(self._last_expression, outer, inner)


def run(frame: FrameType, source: str, dollars: dict[str, Any] | None = None, *, expression: bool = False) -> Any:
    return Snippet(source, expression=expression).run(frame, dollars)


def run_in(scope: Scope, source: str) -> Any:
    """Run a line of `interact`, which works on a copy of the frame's names, also at module level."""
    return Snippet(source).run_in(scope.as_a_copy())


def show(frame: FrameType, source: str, limit: int, dollars: dict[str, Any] | None = None) -> str:
    return cut_repr(run(frame, source, dollars), limit)


def cut_repr(value: object, limit: int) -> str:
    text, whole = reprs.bounded(value, limit)
    return text if whole else f"{text}... (cut at {limit} characters)"


def must_propagate(error: BaseException) -> bool:
    """Whether the error is meant for the job, as from a signal or ray.cancel, and not caused by the user's code."""
    if isinstance(error, Interrupted):
        return False
    if isinstance(error, KeyboardInterrupt):
        traceback = error.__traceback__
        while traceback is not None and traceback.tb_next is not None:
            traceback = traceback.tb_next
        if traceback is None or dis.opname[traceback.tb_frame.f_code.co_code[traceback.tb_lasti]] != "RAISE_VARARGS":
            return True
    return guard.is_the_jobs(error)


def _parse(source: str, expression: bool) -> ast.Module:
    source, dollars = re.subn(r"\$(?=[A-Za-z_])", _DOLLAR, textwrap.dedent(source).strip())
    tree = ast.Module([ast.Expr(ast.parse(source, FILE, "eval").body)], []) if expression else ast.parse(source, FILE)
    return ast.fix_missing_locations(_Dollars().visit(tree)) if dollars else tree


class _Dollars(ast.NodeTransformer):
    """Makes each `$name` an item of the prompt's variables, and gives strings their `$` back."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not node.id.startswith(_DOLLAR):
            return typing.cast(ast.expr, self.generic_visit(node))
        return ast.Subscript(ast.Name(_DOLLARS, ast.Load()), ast.Constant(node.id.removeprefix(_DOLLAR)), node.ctx)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, str):
            node.value = node.value.replace(_DOLLAR, "$")
        elif isinstance(node.value, bytes):
            node.value = node.value.replace(_DOLLAR.encode(), b"$")
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if any(isinstance(value, str) and _DOLLAR in value for _, value in ast.iter_fields(node)):  # As in `a.$b`.
            raise SyntaxError("invalid syntax")
        return super().generic_visit(node)


def _run_code(code: CodeType, outer: dict[str, Any], inner: dict[str, Any]) -> Any:
    result = eval(code, outer, inner)
    if not code.co_flags & inspect.CO_COROUTINE:
        return result
    from . import awaiting

    return awaiting.run(result)
